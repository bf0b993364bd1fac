"""Read an image between its pixels."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from onnx_rewrite.engine.rule import Site
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.model import Value
from onnx_rewrite.passes.parts.indices import along, clamp, folded_back
from onnx_rewrite.passes.parts.shaping import pad

_FAR = float(1 << 30)  # a coordinate beyond this would overflow an index


class Neighbours(NamedTuple):
    """The pixels around some points along one axis, and their weights, on a new last axis."""

    pixel: Value
    weight: Value


def neighbours(b: Site, position: Value, mode: str) -> Neighbours:
    position = b.Unsqueeze(clamp(b, position, -_FAR, _FAR), [position.rank])
    if mode == "nearest":
        return Neighbours(b.cast(b.Round(position), "int64"), b.const([1], position.dtype))
    places = b.Floor(position) + ([-1, 0, 1, 2] if mode == "cubic" else [0, 1])
    distance = b.Abs(places - position)
    weight = cubic_weight(b, distance, -0.75) if mode == "cubic" else 1 - distance
    return Neighbours(b.cast(places, "int64"), weight)


def weighted(b: Site, x: Value, image: Value, axes: Sequence[Neighbours]) -> Value:
    """The weighted pixels around each point, as [*points, one axis for each of x's, channels].
    `image` says which of the batch each point lies in, and has the rank of the points."""
    rank, count = image.rank, len(axes)
    index, weights = b.Unsqueeze(image, list(range(rank, rank + count))), []
    for axis, (size, near) in enumerate(zip(x.dims[2:], axes, strict=True)):
        others = [rank + other for other in range(count) if other != axis]
        index = index * size + (b.Unsqueeze(near.pixel, others) if others else near.pixel)
        if near.weight.const is None:
            weights.append(b.Unsqueeze(near.weight, [*others, rank + count]))
    rows = [x.dims[0] * dims.product(x.dims[2:]), x.dims[1]]
    pixels = b.Gather(b.reshape(b.transpose(x, [0, *range(2, x.rank), 1]), rows), b.Max(index, 0))
    return pixels * functools.reduce(operator.mul, weights) if weights else pixels


def sample(b: Site, x: Value, positions: Sequence[Value], mode: str, border: str) -> Value:
    """`x` at positions of shape [batch, ...], one for each spatial axis, with the channels last."""
    sizes, axes = x.dims[2:], []
    if border == "zeros":
        x = pad(b, x, dict.fromkeys(range(2, x.rank), (1, 1)))
    for size, position in zip(sizes, positions, strict=True):
        index, weight = neighbours(b, position, mode)
        if border == "zeros":
            index = folded_back(b, index + 1, size + 2, "edge")
        else:
            index = folded_back(b, index, size, border)
        axes.append(Neighbours(index, weight))
    rank = positions[0].rank
    pixels = weighted(b, x, along(b, b.ramp(x.dims[0]), 0, rank), axes)
    return b.ReduceSum(pixels, axes=list(range(rank, rank + len(axes))), keepdims=0)


def cubic_weight(b: Site, distance: Value, a: float) -> Value:
    """Keys' kernel, for a distance that is not negative."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return b.Where(distance < 1, near, b.Where(distance < 2, far, 0))
