"""How a product reads its left operand: as the rows of a matrix, or as the windows of an image."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tvm import relax, te, tirx

from ....dims import Dim, dims_of, dtype_of, equal, product, unravel
from ..marks import INJECTIVE
from ..views import Graph, View, channels_last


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
    return Reader(data, pixels, window.sizes, depth, index, groups)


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
