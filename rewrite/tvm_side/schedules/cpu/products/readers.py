"""How a product reads its left operand: as the rows of a matrix, or as the windows of an image."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tvm import relax, te, tirx

from ....dims import Dim, dims_of, dtype_of, equal, is_static, product, unravel
from ..marks import INJECTIVE
from ..views import Graph, View, channels_last

_LEAST_DEPTH_TO_SKIP = 32  # a shorter sum costs less than the test
_TYPICAL_SIDE = 32  # of an image whose size is dynamic


@dataclass(frozen=True)
class Reader:
    """A row is `depth` channels at each of the taps. They lie along the last axis of `data`,
    unless they are the planes of a float image."""

    data: relax.Expr
    pixels: Sequence[Dim]  # the rows, where they are not the first axis of `data`
    taps: Sequence[int]
    depth: int  # in one group
    # The index into `data` of a row, the kernel's own `pixels`, a tap and a channel.
    index: Callable[[Any, Sequence[Dim], Sequence[Any], Any], tuple[Any, ...]]
    groups: int = 1  # each with its own channels and its own columns
    # Where much is padding: whether a row, given the `pixels`, reads the input itself at a tap.
    is_inside: Callable[[Any, Sequence[Dim], Sequence[Any]], Any] | None = None

    @property
    def rows(self) -> Dim:
        return product(self.pixels) if self.pixels else dims_of(self.data)[0]


def matrix(
    graph: Graph, x: View, order: Sequence[int], depth: int, groups: int = 1,
    stored: int | None = None,
) -> Reader:  # fmt: skip
    """The last axis in `order` has the channels, and the others count the rows. `depth` is the
    weight's, which is static even where that axis is not. A row may be `stored` with more."""
    rows = product(x.dims[axis] for axis in order[:-1])
    data = graph.stored(x, order, [rows, stored or depth * groups])
    return Reader(data, [], [], depth, lambda row, _, __, k: (row, k), groups)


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


def windows(
    graph: Graph, x: View, window: Window, pixels: Sequence[Dim], groups: int, depth: int,
    fill: relax.Expr,
) -> Reader:  # fmt: skip
    """A row for each of the result's pixels, read straight from the input, padded with `fill`."""
    # The few channels of an image are read from their planes, which saves a transpose.
    is_planar = x.dims[1] <= 4 and not x.is_permuted and dtype_of(x.data) == "float32"
    order = list(range(x.rank)) if is_planar else channels_last(x.rank)
    before, after = ([[0, 0, *side][a] for a in order] for side in (window.before, window.after))
    if {*window.sizes, *window.strides} == {1} and not any(before + after) and not is_planar:
        return matrix(graph, x, order, depth, groups, x.dims[1])

    def index(row: Any, pixels: Sequence[Dim], tap: Sequence[Any], channel: Any) -> tuple[Any, ...]:
        batch, *pixel = unravel(row, pixels)
        place = [batch, channel, *window.position(pixel, tap)]
        return tuple(place[axis] for axis in order)

    data = _padded(graph, graph.stored(x, order), before, after, fill)
    reader = Reader(data, pixels, window.sizes, depth, index, groups)
    # Integers are corrected for their zero point as if every tap were there.
    if (
        dtype_of(data) != "float32"
        or depth < _LEAST_DEPTH_TO_SKIP
        or not _is_much_padded(window, pixels)
    ):
        return reader
    return replace(reader, is_inside=functools.partial(_is_inside, window, x.dims[2:]))


def _is_much_padded(window: Window, pixels: Sequence[Dim]) -> bool:
    sides = zip(window.before, window.after, window.strides, pixels[1:], strict=True)
    return any(
        (before + after) * 4 >= stride * (int(count) if is_static(count) else _TYPICAL_SIDE)
        for before, after, stride, count in sides
    )


def _is_inside(
    window: Window, sizes: Sequence[Dim], row: Any, pixels: Sequence[Dim], tap: Sequence[Any]
) -> Any:
    tests = []
    for axis, place in enumerate(window.position(unravel(row, pixels)[1:], tap)):
        if is_static(sizes[axis]):
            past = window.before[axis] + sizes[axis]
        else:  # at most, as the kernel knows only the size of its result
            reach = (window.sizes[axis] - 1) * window.dilations[axis] + 1
            past = pixels[axis + 1] * window.strides[axis] + reach - 1 - window.after[axis]
        tests += [place >= window.before[axis], place < past]
    return tirx.all(*tests)


def _padded(
    graph: Graph, data: relax.Expr, before: list[int], after: list[int], fill: relax.Expr
) -> relax.Expr:
    def pad(x: te.Tensor, filling: te.Tensor) -> te.Tensor:
        dims = [size + a + b for size, a, b in zip(x.shape, before, after, strict=True)]

        def element(*index: Any) -> Any:
            inner = [i - amount for i, amount in zip(index, before, strict=True)]
            tests = [i >= amount for i, amount in zip(index, before, strict=True) if amount]
            tests += [
                i < size + amount
                for i, size, amount, dim in zip(index, x.shape, before, dims, strict=True)
                if not equal(size + amount, dim)
            ]
            value = x[tuple(inner)]
            return tirx.if_then_else(tirx.all(*tests), value, filling())

        return te.compute(dims, element, "padded")

    return graph.kernel("pad", pad, data, fill, pattern=INJECTIVE) if any(before + after) else data
