"""Rows of a table that is quantised, or that a product reads too. Both take them from panels."""

from __future__ import annotations

from typing import Any

from tvm import relax, te, tirx

from ....dims import dims_of, dtype_of, has_known_dims, product
from ....importing.kernel_ops import BlockTake
from ..marks import INJECTIVE
from ..microkernels import MICROKERNELS
from ..products import formats, rounded, sharing
from ..products.blocks import Blocks
from ..views import Graph, View
from . import layout

_SHARED_VECTORS = 4  # in a panel that suits one row as well as many


def _columns(
    graph: Graph, weight: formats.Format, width: int, indices: relax.Expr, call: relax.Call
) -> View:
    """An index may count from the end. One that is out of range gives zeros."""
    packed = sharing.packed(graph, weight, MICROKERNELS["float32"], lambda: width)
    view, count, dims = graph.view(indices), weight.columns, dims_of(call)

    def compute(places: te.Tensor, *tensors: te.Tensor) -> te.Tensor:
        def element(row: Any, k: Any) -> Any:
            given = places[row].astype("int64")
            column = tirx.min(tirx.max(tirx.Select(given < 0, given + count, given), 0), count - 1)
            value = weight.element(column // packed.width, k, column % packed.width, *tensors)
            is_valid = tirx.And(given >= -count, given < count)
            return tirx.Select(is_valid, value, tirx.const(0, "float32")).astype(dtype_of(call))

        return te.compute([places.shape[0], dims[-1]], element, "rows")

    flat = graph.stored(view, range(view.rank), [product(view.dims)])
    rows = graph.kernel("take_packed", compute, flat, *packed.tensors, pattern=INJECTIVE)
    return View(rows, dims, range(len(dims)))


def block_take(graph: Graph, op: BlockTake, call: relax.Call) -> View:
    weight = Blocks(op.codes, op.scales, op.zero_points, op.bits, op.block_size)
    return _columns(graph, weight, rounded.panel_width(graph.cpu, weight.columns), op.indices, call)


def take(graph: Graph, call: relax.Call) -> View | None:
    """A language model's last layer is often its table of embeddings, transposed."""
    table, indices = call.args
    is_table = table in graph.constants and table.ty.ndim == 2 and call.attrs.axis in (0, -2)
    is_tied = is_table and tuple(dims_of(table)[::-1]) in graph.constants.matrices
    is_tied = is_tied and dtype_of(table) in ("float16", "float32") and call.attrs.mode == "fast"
    if not is_tied or not has_known_dims(indices.ty):
        return layout.take(graph, call)
    width = graph.cpu.lanes * min(_SHARED_VECTORS, graph.cpu.registers // 8)
    return _columns(graph, formats.Floats.of(graph, table, [1, 0]), width, indices, call)
