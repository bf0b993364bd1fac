"""Convolutions of any rank, with the channels of the result last."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tvm import relax, te, tirx

from ...dims import (
    Dim,
    ceil_div,
    dims_of,
    dtype_of,
    equal,
    is_static,
    product,
    ravel,
    round_up,
    unravel,
)
from ..marks import INJECTIVE, TAKES_EPILOGUE, WINDOW_TILE
from .constants import as_constant
from .layout import channels_last
from .products import Tile, choose_tile, pack_at_run_time, panels_of, tiled_product
from .views import Graph, View


@dataclass(frozen=True)
class Window:
    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]

    @staticmethod
    def of(call: relax.Call) -> Window:
        attrs, sizes = call.attrs, dims_of(call.args[1])[2:]
        padding = [int(amount) for amount in attrs.padding]
        before, after = padding[: len(sizes)], padding[len(sizes) :]
        return Window(sizes, list(attrs.strides), list(attrs.dilation), before, after)

    def position(self, pixel: Sequence[Any], tap: Sequence[Any]) -> list[Any]:
        """In the padded input."""
        axes = zip(pixel, self.strides, tap, self.dilations, strict=True)
        return [index * stride + offset * dilation for index, stride, offset, dilation in axes]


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
        result = _depthwise(graph, x, call.args[1], Window.of(call), pixels)
    else:
        name = call.op.name.rpartition(".")[2]
        weight = graph.view(call.args[1])
        array = graph.weight(call.args[1])
        weight = weight if array is None else View.of(as_constant(array))
        result = dense(graph, name, x, weight, Window.of(call), pixels, groups)
    return View(result, dims, order)


def _padded(x: te.Tensor, before: Sequence[int], dims: Sequence[Dim]) -> te.Tensor:
    """`x` among zeros, in a tensor of `dims`."""

    def element(*index: Any) -> Any:
        inner = [i - amount for i, amount in zip(index, before, strict=True)]
        tests = [i >= amount for i, amount in zip(index, before, strict=True) if amount]
        tests += [
            i < size + amount
            for i, size, amount, dim in zip(index, x.shape, before, dims, strict=True)
            if not equal(size + amount, dim)
        ]
        if not tests:
            return x[tuple(inner)]
        return tirx.if_then_else(tirx.all(*tests), x[tuple(inner)], tirx.const(0, "float32"))

    return te.compute(dims, element, "padded")


def _pad(graph: Graph, data: relax.Expr, before: list[int], after: list[int]) -> relax.Expr:
    def pad(x: te.Tensor) -> te.Tensor:
        dims = [size + a + b for size, a, b in zip(x.shape, before, after, strict=True)]
        return _padded(x, before, dims)

    return graph.kernel("pad", pad, data, pattern=INJECTIVE) if any(before + after) else data


def dense(
    graph: Graph, name: str, x: View, weight: View, window: Window, pixels: list[Dim], groups: int
) -> relax.Expr:
    """[pixels, filters]: a product whose rows read their windows straight from the input."""
    filters, depth = weight.dims[:2]
    # The few channels of an image are read from their planes, which saves a transpose.
    is_planar = x.dims[1] <= 4 and not x.is_permuted
    order = list(range(x.rank)) if is_planar else channels_last(x.rank)
    before, after = ([[0, 0, *side][a] for a in order] for side in (window.before, window.after))
    is_pointwise = {*window.sizes, *window.strides} == {1} and not any(before + after)
    is_flat = is_pointwise and not is_planar
    data = graph.stored(x, order, [product(pixels), x.dims[1]] if is_flat else None)
    tile = choose_tile(graph.cpu, product(pixels), filters // groups, exact=groups > 1)

    def compute(image: te.Tensor, panels: te.Tensor, pixels: Sequence[Dim]) -> te.Tensor:
        def term(_: Any, row: Any, panel: Any, column: Any, steps: Any) -> Any:
            *tap, channel = steps
            if groups > 1:
                channel += panel // (filters // groups // tile.columns) * depth
            factor = panels[panel, ravel(steps, depths), column]
            if is_flat:
                return image[row, channel] * factor
            batch, *pixel = unravel(row, pixels)
            index = [batch, channel, *window.position(pixel, tap)]
            return image[tuple(index[axis] for axis in order)] * factor

        depths = [depth] if is_flat else [*window.sizes, depth]
        return tiled_product([product(pixels), filters], depths, tile, term)

    operands = _pad(graph, data, before, after), _panels(graph, weight, tile), pixels
    return graph.kernel(name, compute, *operands, pattern=TAKES_EPILOGUE)


def _panels(graph: Graph, weight: View, tile: Tile) -> relax.Expr:
    axes = [*range(2, weight.rank), 1, 0]
    data = graph.tensor(weight)
    if (array := graph.weight(data)) is None:
        return pack_at_run_time(graph, data, axes, 0, tile.columns)
    return as_constant(panels_of(array.transpose(axes).reshape(-1, len(array)), tile.columns))


def _pixels_in_tile(graph: Graph, width: Dim, window: Window) -> int:
    """The sums of a tile, one row of the filter and an input all stay in registers."""
    most = max(4, min(12, graph.cpu.registers - 2 - window.sizes[-1]))
    if not is_static(width):
        return min(most, 8)
    return min(range(1, most + 1), key=lambda n: ceil_div(width, n) * (n + window.sizes[-1]))


def _depthwise(
    graph: Graph, x: View, weight: relax.Expr, window: Window, pixels: list[Dim]
) -> relax.Expr:
    channels, count = x.dims[1], _pixels_in_tile(graph, pixels[-1], window)

    def compute(image: te.Tensor, filters: te.Tensor, pixels: Sequence[Dim]) -> te.Tensor:
        whole = [*pixels[:-1], round_up(pixels[-1], count)]
        tap = [te.reduce_axis((0, size), f"k{i}") for i, size in enumerate(window.sizes)]

        def total(*index: Any) -> Any:
            place = window.position(index[1:-1], [axis.var for axis in tap])
            place = [i - amount for i, amount in zip(place, window.before, strict=True)]
            tests = [i >= 0 for i, amount in zip(place, window.before, strict=True) if amount]
            tests += [i < size for i, size in zip(place, image.shape[1:-1], strict=True)]
            value = image[(index[0], *place, index[-1])]
            value = tirx.if_then_else(tirx.all(*tests), value, tirx.const(0, "float32"))
            return te.sum(value * filters[(*tap, index[-1])], axis=tap)

        attrs = {WINDOW_TILE: [count, min(graph.cpu.lanes, 1 << (channels - 1).bit_length())]}
        tiles = te.compute([*whole, channels], total, "window_sum", attrs=attrs)
        return te.compute([*pixels, channels], lambda *index: tiles[index], "cropped")

    array = graph.weight(weight)
    source = graph.view(weight if array is None else as_constant(array))
    filters = graph.stored(source, [*range(1, x.rank), 0], [*window.sizes, channels])
    operands = graph.stored(x, channels_last(x.rank)), filters, pixels
    return graph.kernel("depthwise_conv", compute, *operands, pattern=TAKES_EPILOGUE)
