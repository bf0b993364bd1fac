"""Convolutions of any rank, with the channels of the result last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm import relax, te, tirx

from ....dims import Dim, ceil_div, dims_of, dtype_of, is_static, round_up
from ..marks import TAKES_EPILOGUE, WINDOW_TILE
from ..products import formats, readers
from ..products.product import multiply
from ..products.readers import Window
from ..views import Graph, View, channels_last
from .winograd import winograd


def is_supported(call: relax.Call) -> bool:
    attrs = call.attrs
    is_plain = attrs.data_layout == attrs.out_layout and attrs.data_layout.startswith("NC")
    dtypes = {dtype_of(expr) for expr in (call, *call.args)}
    is_known = is_static(*dims_of(call.args[1]), dims_of(call.args[0])[1])
    return bool(is_plain and is_known and dtypes == {"float32"} and min(attrs.padding) >= 0)


def convolution(graph: Graph, call: relax.Call) -> View | None:
    if not is_supported(call) or not call.attrs.kernel_layout.startswith("OI"):
        return None
    x, dims, groups = graph.view(call.args[0]), dims_of(call), int(call.attrs.groups)
    order = channels_last(x.rank)
    pixels = [dims[axis] for axis in order[:-1]]
    if groups > 1 and groups == x.dims[1] == dims[1]:
        window, weight = Window.of(call), graph.weight(call.args[1])
        filters = graph.stored(weight, [*range(1, x.rank), 0], [*window.sizes, groups])
        result = depthwise(graph, x, filters, window, pixels)
    else:
        name = call.op.name.rpartition(".")[2]
        weight = graph.tensor(graph.weight(call.args[1]))
        result = winograd(graph, x, weight, Window.of(call), pixels) if groups == 1 else None
        if result is None:
            result = dense(graph, name, x, weight, Window.of(call), pixels, groups)
    return View(result, dims, order)


def dense(
    graph: Graph, name: str, x: View, weight: relax.Expr, window: Window, pixels: list[Dim],
    groups: int,
) -> relax.Expr:  # fmt: skip
    """[pixels, filters], for a weight of [filters, depth, taps...]."""
    reader = readers.windows(
        graph, x, window, pixels, groups, x.dims[1] // groups, relax.const(0.0)
    )
    return multiply(
        graph, name, reader, formats.Floats.of(graph, weight, [*range(2, x.rank), 1, 0])
    )


def _pixels_in_tile(graph: Graph, width: Dim, window: Window) -> int:
    """The sums of a tile, one row of the filter and an input all stay in registers."""
    most = max(4, min(12, graph.cpu.registers - 2 - window.sizes[-1]))
    if not is_static(width):
        return min(most, 8)
    return min(range(1, most + 1), key=lambda n: ceil_div(width, n) * (n + window.sizes[-1]))


def depthwise(
    graph: Graph, x: View, filters: relax.Expr, window: Window, pixels: list[Dim],
    zero_point: relax.Expr | None = None,
) -> relax.Expr:  # fmt: skip
    """`filters` is [taps..., channels]. With a zero point, `x` is of bytes, the sums are in the
    zero point's type, and the result is int32."""
    channels, count = x.dims[1], _pixels_in_tile(graph, pixels[-1], window)

    def compute(
        image: te.Tensor, filters: te.Tensor, pixels: Sequence[Dim], *zero: te.Tensor
    ) -> te.Tensor:
        whole = [*pixels[:-1], round_up(pixels[-1], count)]
        tap = [te.reduce_axis((0, size), f"k{i}") for i, size in enumerate(window.sizes)]

        summed = zero[0].dtype if zero else filters.dtype

        def total(*index: Any) -> Any:
            place = window.position(index[1:-1], [axis.var for axis in tap])
            place = [i - amount for i, amount in zip(place, window.before, strict=True)]
            tests = [i >= 0 for i, amount in zip(place, window.before, strict=True) if amount]
            tests += [i < size for i, size in zip(place, image.shape[1:-1], strict=True)]
            value = image[(index[0], *place, index[-1])]
            value = value.astype(summed) - zero[0]() if zero else value
            value = tirx.if_then_else(tirx.all(*tests), value, tirx.const(0, summed))
            return te.sum(value * filters[(*tap, index[-1])].astype(summed), axis=tap)

        attrs = {WINDOW_TILE: [count, min(graph.cpu.lanes, 1 << (channels - 1).bit_length())]}
        tiles = te.compute([*whole, channels], total, "window_sum", attrs=attrs)
        dtype = "int32" if zero else filters.dtype
        return te.compute([*pixels, channels], lambda *i: tiles[i].astype(dtype), "cropped")

    operands = [graph.stored(x, channels_last(x.rank)), filters, pixels]
    operands += [] if zero_point is None else [zero_point]
    return graph.kernel("depthwise_conv", compute, *operands, pattern=TAKES_EPILOGUE)
