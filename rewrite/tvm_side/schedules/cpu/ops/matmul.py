"""Matmuls: of a constant matrix, and of two batches that are known only at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm import relax, te

from ....dims import Dim, dims_of, dtype_of, is_one, is_static
from ..marks import TAKES_EPILOGUE
from ..products import formats, readers
from ..products.product import multiply
from ..products.tiles import choose_tile, pack_at_run_time, tiled_product
from ..views import Graph, View


def matmul(graph: Graph, call: relax.Call) -> View | None:
    left, right = call.args
    dtype, dims = dtype_of(call), dims_of(call)
    if dtype not in ("float32", "int32") or {dtype_of(left), dtype_of(right)} != {dtype}:
        return None
    a, b = graph.view(left), graph.view(right)
    if a.rank < 2 or b.rank < 2:
        return None
    if b.rank > 2 or right not in graph.constants:
        return _batched(graph, a, b, dims)
    order = a.order_ending_in(a.rank - 1)
    reader, weight = (
        readers.matrix(graph, a, order, b.dims[0]),
        formats.Floats.of(graph, right, [0, 1]),
    )
    return View(multiply(graph, "matmul", reader, weight), dims, order)


def _reader(tensor: te.Tensor, order: Sequence[int]) -> Any:
    """Reads a tensor that is stored in `order` by the model's indices, and broadcasts it."""

    def read(*index: Any) -> Any:
        pairs = zip(order, tensor.shape, strict=True)
        return tensor[tuple(0 if is_one(dim) else index[axis] for axis, dim in pairs)]

    return read


def _batched(graph: Graph, a: View, b: View, dims: Sequence[Dim]) -> View:
    rank = len(dims)
    a, b = a.with_rank(rank), b.with_rank(rank)
    order = a.order_ending_in(rank - 1)
    left, right = graph.stored(a, order), graph.stored(b, b.order)

    def direct(x: te.Tensor, y: te.Tensor, dims: Sequence[Dim]) -> te.Tensor:
        k = te.reduce_axis((0, x.shape[-1]), "k")
        read_x, read_y = _reader(x, order), _reader(y, b.order)
        return te.compute(
            dims,
            lambda *i: te.sum(read_x(*i[:-1], k) * read_y(*i[:-2], k, i[-1]), axis=k),
            "matmul",
        )

    def tiled(x: te.Tensor, panels: te.Tensor, dims: Sequence[Dim]) -> te.Tensor:
        read_x, read_panels = _reader(x, order), _reader(panels, range(rank + 1))

        def term(batch: Any, row: Any, panel: Any, column: Any, steps: Any) -> Any:
            return read_x(*batch, row, steps[0]) * read_panels(*batch, panel, steps[0], column)

        return tiled_product(dims, [x.shape[-1]], tile, term)

    # With so few rows, packing would cost more than the product.
    if is_static(dims[-2]) and dims[-2] <= 2:
        result = graph.kernel("matmul", direct, left, right, list(dims), pattern=TAKES_EPILOGUE)
        return View.of(result)
    tile = choose_tile(graph.cpu, dims[-2], dims[-1])
    axes = [list(b.order).index(axis) for axis in range(rank)]
    panels = pack_at_run_time(graph, right, axes, rank - 2, tile.columns)
    return View.of(graph.kernel("matmul", tiled, left, panels, list(dims), pattern=TAKES_EPILOGUE))
