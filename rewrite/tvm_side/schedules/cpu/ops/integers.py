"""Matmuls of 8-bit integers, which the importer emits as int32(x) - zero point, times a weight."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import relax, te, tirx

from ...dims import Dim, dims_of, dtype_of, is_one, product, round_up
from ..dot_products import INSTRUCTIONS, WIDENING, DotProduct
from ..marks import DOT_PRODUCT, INJECTIVE, TAKES_EPILOGUE
from .constants import Array, as_constant
from .products import Tile, choose_tile, panels_of, tiled_product
from .views import Graph, View


def _bytes_and_zero_point(graph: Graph, centred: relax.Expr) -> tuple[View, relax.Expr] | None:
    difference = graph.call_of(centred, "relax.subtract")
    wide, zero = (centred, relax.const(0)) if difference is None else difference.args
    cast = graph.call_of(wide, "relax.astype")
    if cast is None or dtype_of(cast.args[0]) not in ("uint8", "int8"):
        return None
    if not is_one(product(dims_of(zero))):
        return None
    x, zero = graph.view(cast.args[0]), graph.view(zero)
    return x.with_rank(centred.ty.ndim), graph.stored(zero, zero.order, [])


def _offset(given: str, wanted: str) -> int:
    """What moves the range of one type of byte onto that of the other."""
    return {("uint8", "int8"): -128, ("int8", "uint8"): 128}.get((given, wanted), 0)


def _left_operand(graph: Graph, rows: relax.Expr, how: DotProduct) -> relax.Expr:
    """In the instruction's type, and filled up to whole words."""
    depth, offset = dims_of(rows)[1], _offset(dtype_of(rows), how.left)
    if dtype_of(rows) == how.left and depth % how.terms == 0:
        return rows

    def convert(x: te.Tensor) -> te.Tensor:
        def element(row: Any, k: Any) -> Any:
            value = (x[row, k].astype("int32") + offset).astype(how.left)
            if depth % how.terms == 0:
                return value
            return tirx.if_then_else(k < depth, value, tirx.const(0, how.left))

        return te.compute([x.shape[0], round_up(depth, how.terms)], element, "converted")

    return graph.kernel("convert", convert, rows, pattern=INJECTIVE)


def _panels(weight: Array, how: DotProduct, tile: Tile) -> relax.Expr:
    """A row of a panel holds, column by column, the weights of one instruction's steps."""
    rows = np.pad(weight.astype("int8"), [(0, -len(weight) % how.terms), (0, 0)])
    words = np.ascontiguousarray(rows.T).view(f"i{how.terms}").T
    return as_constant(np.ascontiguousarray(panels_of(words, tile.columns)).view("int8"))


def integer_product(
    graph: Graph, left: relax.Expr, right: relax.Expr, dims: Sequence[Dim]
) -> View | None:
    if (found := _bytes_and_zero_point(graph, left)) is None:
        return None
    (x, zero), weight, cpu = found, graph.constants[right], graph.cpu
    how = INSTRUCTIONS.get(cpu.dot_product or "", WIDENING)
    # Each column is shifted into the instruction's range, and the sums are corrected for it.
    limits = np.iinfo("int8")
    low, high = weight.min(axis=0).astype("int64"), weight.max(axis=0).astype("int64")
    if (high - low).max() > 255:
        return None
    shift = (np.maximum(high - limits.max, 0) + np.minimum(low - limits.min, 0)).astype("int32")
    order, (depth, columns) = x.order_ending_in(x.rank - 1), weight.shape
    given = graph.stored(x, order, [product(x.dims[axis] for axis in order[:-1]), depth])
    rows = _left_operand(graph, given, how)
    tile = choose_tile(cpu, dims_of(rows)[0], round_up(columns, cpu.lanes), spare=how.spare)

    def compute(a: te.Tensor, panels: te.Tensor) -> te.Tensor:
        def term(_: Any, row: Any, panel: Any, column: Any, steps: Any) -> Any:
            terms = [
                a[row, steps[0] * how.terms + i].astype("int32")
                * panels[panel, steps[0], column * how.terms + i].astype("int32")
                for i in range(how.terms)
            ]
            return sum(terms[1:], terms[0])

        marks = {DOT_PRODUCT: cpu.dot_product} if cpu.dot_product else {}
        return tiled_product([a.shape[0], columns], [panels.shape[1]], tile, term, marks)

    panels = _panels(weight - shift, how, tile)
    total = graph.kernel("matmul_int8", compute, rows, panels, pattern=TAKES_EPILOGUE)
    if shift.any():
        row_sums = relax.op.sum(relax.op.astype(rows, "int32"), axis=[1], keepdims=True)
        total = graph.emit(total + row_sums * as_constant(shift))
    zero = zero + relax.const(_offset(dtype_of(given), how.left))
    column_sums = as_constant(weight.sum(axis=0, dtype="int32"))
    return View(graph.emit(total - zero * column_sums), dims, order)
