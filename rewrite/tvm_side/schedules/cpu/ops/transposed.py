"""Transposed convolutions: each input pixel times each tap, then a sum over the overlaps.

TOPI spreads the input among zeros, and so does stride squared times the work.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm import relax, te, tirx

from ....dims import Dim, ceil_div, dims_of, product, ravel
from ..marks import INJECTIVE, TAKES_EPILOGUE
from ..products.readers import Window
from ..views import Graph, View, channels_last
from .convolution import dense, is_supported


def transposed_convolution(graph: Graph, call: relax.Call) -> View | None:
    if not is_supported(call) or not call.attrs.kernel_layout.startswith("IO"):
        return None
    x, window, groups = graph.view(call.args[0]), Window.of(call), int(call.attrs.groups)
    depth, filters, taps = x.dims[1] // groups, dims_of(call.args[1])[1], product(window.sizes)
    order, ones = channels_last(x.rank), [1] * (x.rank - 2)
    source = graph.tensor(graph.weight(call.args[1]))
    by_group = View(source, [groups, depth, filters, taps], range(4))
    matrix = graph.stored(by_group, [0, 3, 2, 1], [groups * taps * filters, depth, *ones])
    pointwise = Window(ones, ones, ones, [0] * len(ones), [0] * len(ones))
    pixels = [x.dims[axis] for axis in order[:-1]]
    name = call.op.name.rpartition(".")[2]
    products = dense(graph, name, x, matrix, pointwise, pixels, groups)
    products = graph.reshape(products, [*pixels, groups * taps * filters])
    # How many taps of each axis can reach one pixel of the result.
    overlaps = [
        ceil_div(size, stride) if dilation == 1 else size
        for size, stride, dilation in zip(
            window.sizes, window.strides, window.dilations, strict=True
        )
    ]

    def overlap_add(parts: te.Tensor, dims: Sequence[Dim]) -> te.Tensor:
        def part(index: Sequence[Any], steps: Sequence[Any]) -> Any:
            pixel, tap, tests = _source(window, index[1:-1], steps, parts.shape[1:-1])
            group, channel = (
                (index[-1] // filters, index[-1] % filters) if groups > 1 else (0, index[-1])
            )
            column = (group * taps + ravel(tap, window.sizes)) * filters + channel
            value = parts[(index[0], *pixel, column)]
            return tirx.if_then_else(tirx.all(*tests), value, tirx.const(0, "float32"))

        if product(overlaps) == 1:
            return te.compute(dims, lambda *index: part(index, [0] * len(ones)), "interleaved")
        axes = [te.reduce_axis((0, count), f"k{i}") for i, count in enumerate(overlaps)]
        steps = [axis.var for axis in axes]
        return te.compute(dims, lambda *index: te.sum(part(index, steps), axis=axes), "overlaps")

    dims = dims_of(call)
    pattern = INJECTIVE if product(overlaps) == 1 else TAKES_EPILOGUE
    stored = [dims[axis] for axis in order]
    return View(
        graph.kernel("overlap_add", overlap_add, products, stored, pattern=pattern), dims, order
    )


def _source(
    window: Window, index: Sequence[Any], steps: Sequence[Any], sizes: Sequence[Dim]
) -> tuple[list[Any], list[Any], list[Any]]:
    """The input pixel and the tap of one term of a result, and the tests that there is one."""
    pixel, tap, tests = [], [], []
    for axis, step in enumerate(steps):
        stride, dilation = window.strides[axis], window.dilations[axis]
        place = index[axis] + window.before[axis]
        if dilation == 1:
            pixel.append(place // stride - step)
            tap.append(place % stride + step * stride)
            tests.append(tap[-1] < window.sizes[axis])
        else:
            pixel.append((place - step * dilation) // stride)
            tap.append(step)
            tests.append((place - step * dilation) % stride == 0)
        tests += [pixel[-1] >= 0, pixel[-1] < sizes[axis]]
    return pixel, tap, tests
