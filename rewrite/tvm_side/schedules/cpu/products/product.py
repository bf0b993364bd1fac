"""The kernel that a reader, a weight format and a microkernel make together."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from tvm import relax, te, tirx

from ....dims import Dim, ceil_div, dims_of, dtype_of, equal, product, ravel, round_up
from ..marks import DOT_PRODUCT, INJECTIVE, TAKES_EPILOGUE
from ..microkernels import MICROKERNELS, Microkernel
from ..views import Graph, View
from . import sharing
from .formats import Format
from .readers import Reader
from .tiles import choose_tile, tiled_product


def multiply(graph: Graph, name: str, reader: Reader, weight: Format) -> relax.Expr:
    """[rows, columns]. For a weight of bytes, the reader's data comes from `for_microkernel`."""
    chosen = graph.cpu.microkernel(weight.operands)
    kernel, columns, groups = MICROKERNELS[chosen], weight.columns, reader.groups
    cpu = graph.cpu.running(kernel)
    # An intrinsic takes whole vectors.
    step = cpu.lanes if kernel.intrinsic else 1
    wanted = round_up(columns // groups, step)
    limits = {"spare": kernel.spare, "step": step, "most_vectors": weight.most_vectors(cpu)}
    best = functools.partial(choose_tile, cpu, reader.rows, wanted, exact=groups > 1, **limits)
    packed = sharing.packed(graph, weight, kernel, lambda: best().columns, groups)
    tile = best(width=packed.width)
    depths = [*reader.taps, ceil_div(reader.depth, kernel.terms)]

    def compute(x: te.Tensor, *others: Any) -> te.Tensor:
        pixels: Sequence[Dim] = others[-1] if reader.pixels else []
        panels = weight.panels(product(depths), *others[: len(packed.tensors)])

        def term(_: Any, row: Any, panel: Any, column: Any, steps: Any) -> Any:
            tap, channel = steps[:-1], steps[-1] * kernel.terms
            if groups > 1:
                channel += panel // (columns // groups // tile.columns) * reader.depth
            terms = [
                x[reader.index(row, pixels, tap, channel + i)].astype(kernel.total)
                * panels(panel, ravel(steps, depths), column * kernel.terms + i).astype(
                    kernel.total
                )
                for i in range(kernel.terms)
            ]
            return functools.reduce(operator.add, terms)

        def is_needed(row: Any, steps: Any) -> Any:
            assert reader.is_inside is not None
            return reader.is_inside(row, pixels, steps[:-1])

        rows = product(pixels) if pixels else x.shape[0]
        marks = {DOT_PRODUCT: chosen} if kernel.intrinsic else {}
        return tiled_product(
            [rows, columns], depths, tile, term, marks, reader.is_inside and is_needed
        )

    operands = reader.data, *packed.tensors, *([list(reader.pixels)] if reader.pixels else [])
    return graph.kernel(name + weight.suffix, compute, *operands, pattern=TAKES_EPILOGUE)


def for_microkernel(
    graph: Graph, x: View, order: Sequence[int], channels: int, kernel: Microkernel
) -> tuple[View, int]:
    """In the microkernel's type, and filled up to so many channels, which are last in `order`.
    Also gives what was added to each element, to move one type of byte onto the other's range."""
    given, depth = dtype_of(x.data), x.dims[order[-1]]
    offset = {("uint8", "int8"): -128, ("int8", "uint8"): 128}.get((given, kernel.left), 0)
    if given == kernel.left and depth == channels:
        return x, 0

    def convert(bytes_: te.Tensor) -> te.Tensor:
        def element(*index: Any) -> Any:
            value = (bytes_[index].astype(kernel.total) + offset).astype(kernel.left)
            if depth == channels:
                return value
            return tirx.if_then_else(index[-1] < depth, value, tirx.const(0, kernel.left))

        return te.compute([*bytes_.shape[:-1], channels], element, "converted")

    is_matrix = x.lies_in(order) and x.data.ty.ndim == 2 and equal(dims_of(x.data)[1], depth)
    source = x.data if is_matrix else graph.stored(x, order)
    data = graph.kernel("convert", convert, source, pattern=INJECTIVE)
    dims = [channels if axis == order[-1] else dim for axis, dim in enumerate(x.dims)]
    return View(data, dims, order), offset
