"""Ops that read an image between its pixels: GridSample, DeformConv and RoiAlign."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.infer.nn import windows
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.nn.padding import along, clamp, folded_back, pad, taps
from onnx_rewrite.passes.nn.resize import cubic_weight

_FAR = float(1 << 30)  # a coordinate beyond this would overflow an index


class _Neighbours(NamedTuple):
    """The pixels around some points along one axis, and their weights, on a new last axis."""

    pixel: Value
    weight: Value


def _neighbours(b: Site, position: Value, mode: str) -> _Neighbours:
    position = b.Unsqueeze(clamp(b, position, -_FAR, _FAR), [position.rank])
    if mode == "nearest":
        return _Neighbours(b.cast(b.Round(position), "int64"), b.const([1], position.dtype))
    places = b.Floor(position) + ([-1, 0, 1, 2] if mode == "cubic" else [0, 1])
    distance = b.Abs(places - position)
    weight = cubic_weight(b, distance, -0.75) if mode == "cubic" else 1 - distance
    return _Neighbours(b.cast(places, "int64"), weight)


def _weighted(b: Site, x: Value, image: Value, axes: Sequence[_Neighbours]) -> Value:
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


def _sample(b: Site, x: Value, positions: Sequence[Value], mode: str, border: str) -> Value:
    """`x` at positions of shape [batch, ...], one for each spatial axis, with the channels last."""
    sizes, axes = x.dims[2:], []
    if border == "zeros":
        x = pad(b, x, dict.fromkeys(range(2, x.rank), (1, 1)))
    for size, position in zip(sizes, positions, strict=True):
        index, weight = _neighbours(b, position, mode)
        if border == "zeros":
            index = folded_back(b, index + 1, size + 2, "edge")
        else:
            index = folded_back(b, index, size, border)
        axes.append(_Neighbours(index, weight))
    rank = positions[0].rank
    pixels = _weighted(b, x, along(b, b.ramp(x.dims[0]), 0, rank), axes)
    return b.ReduceSum(pixels, axes=list(range(rank, rank + len(axes))), keepdims=0)


def _working(b: Site, x: Value, like: Value) -> Value:
    return b.cast(x, "float64" if like.dtype == "float64" else "float32")


@node_pass(
    "GridSample",
    "legalise",
    "close",
    fires=[
        "opset 20 (float[1,2,3,4] x, float[1,2,2,2] g) => (y) "
        '{ y = GridSample<mode = "cubic", padding_mode = "reflection">(x, g) }',
    ],
)
def grid_sample_by_gather(b: Site, node: Node) -> Value:
    """For the ranks, modes and dtypes that an importer lacks: gather and weigh the pixels around
    each point."""
    if not dtypes.is_float(node.x.dtype):
        raise Unknown("ONNX does not say how to round the samples of integers")
    x, grid = (_working(b, each, node.x) for each in node.operands)
    mode, corners = node.arg("mode").removeprefix("bi"), node.arg("align_corners")
    grid = b.reshape(grid, [grid.dims[0], dims.product(grid.dims[1:-1]), x.rank - 2])
    positions = []
    for axis, size in enumerate(x.dims[2:]):
        shifted = b.Gather(grid, x.rank - 3 - axis, axis=2) + 1
        positions.append(shifted / 2 * (size - 1) if corners else (shifted * size - 1) / 2)
    borders = {"zeros": "zeros", "border": "edge", "reflection": "reflect" if corners else "mirror"}
    if mode not in ("nearest", "linear", "cubic") or node.arg("padding_mode") not in borders:
        raise Unknown("it has a mode that ONNX does not define")
    y = _sample(b, x, positions, mode, borders[node.arg("padding_mode")])
    y = b.reshape(b.transpose(y, [0, 2, 1]), [*x.dims[:2], *node.input(1).dims[1:-1]])
    return b.cast(y, node.x.dtype)


@node_pass(
    "AffineGrid",
    "legalise",
    "close",
    fires=["opset 20 (float[1,2,3] t) => (y) <int64[4] s = {1, 1, 2, 3}> { y = AffineGrid(t, s) }"],
)
def affine_grid_by_sum(b: Site, node: Node) -> Value:
    """Relay has no AffineGrid. Add each column of theta times the coordinates along its axis."""
    theta, sizes = _working(b, node.x, node.x), node.input(1).elements()[2:]
    count = len(sizes)
    theta = b.Unsqueeze(theta, list(range(1, count + 1)))
    grid = b.Gather(theta, count, axis=count + 2)
    for axis, size in enumerate(sizes):
        doubled = b.cast(b.ramp(size), theta.dtype) * 2
        if node.arg("align_corners"):
            places = doubled / dims.maximum(size - 1, 1) - 1
        else:
            places = (doubled + 1) / size - 1
        column = b.Gather(theta, count - 1 - axis, axis=count + 2)
        grid = grid + column * along(b, places, axis + 1, count + 2)
    return b.cast(grid, node.x.dtype)


@node_pass(
    "DeformConv",
    "legalise",
    "close",
    fires=[
        "opset 19 (float[1,1,3,3] x, float[2,1,2,2] w, float[1,8,2,2] o) => (y) "
        "{ y = DeformConv(x, w, o) }",
    ],
)
def deform_conv_by_gather(b: Site, node: Node) -> Value:
    """Neither importer has DeformConv. Sample the input under each moved tap, and mix the samples
    by a convolution with a kernel of one."""
    x, weight, offset, bias, mask = (
        each and _working(b, each, node.x) for each in map(node.optional, range(5))
    )
    assert x and weight and offset
    axes, parts = windows(node), node.arg("offset_group")
    kernel, outs, count = [w.kernel for w in axes], [w.out for w in axes], len(axes)
    batch, channels = x.dims[0], weight.size(1) * node.arg("group")
    images, reads, points = batch * parts, dims.product(kernel), dims.product(outs)
    offset, positions = b.reshape(offset, [images, reads, count, *outs]), []
    for axis, w in enumerate(axes):
        tap_along = np.indices(kernel)[axis].ravel()
        start = b.Gather(taps(b, w.out, w.stride, w.kernel, w.dilation), tap_along, axis=1)
        start = b.cast(b.transpose(start, [1, 0]) - w.before, x.dtype)
        start = b.reshape(start, [reads, *(w.out if i == axis else 1 for i in range(count))])
        moved = b.Gather(offset, axis, axis=2) + start
        positions.append(b.reshape(moved, [images, reads * points]))
    x = b.reshape(x, [images, channels // parts, *x.dims[2:]])
    samples = b.transpose(_sample(b, x, positions, "linear", "zeros"), [0, 2, 1])
    if mask:
        samples = samples * b.reshape(mask, [images, 1, reads * points])
    samples = b.reshape(samples, [batch, channels * reads, outs[0], dims.product(outs[1:])])
    weight = b.reshape(weight, [weight.dims[0], weight.dims[1] * reads, 1, 1])
    y = b.Conv(samples, weight, bias, group=node.arg("group"))
    return b.cast(b.reshape(y, [batch, weight.dims[0], *outs]), node.x.dtype)


class _Bins(NamedTuple):
    """The bins of the regions along one axis."""

    start: Value  # [regions, bins]
    size: Value  # [regions, 1]


def _is_centred(node: Node) -> bool:
    return bool(node.arg("coordinate_transformation_mode") == "half_pixel")


def _bins(b: Site, node: Node) -> list[_Bins]:
    """Down the image, then across it."""
    corners = _working(b, node.input(1), node.x) * node.arg("spatial_scale")
    corners = corners - 0.5 if _is_centred(node) else corners
    found = []
    for first, count in ((1, node.arg("output_height")), (0, node.arg("output_width"))):
        start, end = (b.Gather(corners, [first + side], axis=1) for side in (0, 2))
        size = (end - start if _is_centred(node) else b.Max(end - start, 1)) / count
        found.append(_Bins(start + size * np.arange(count), size))
    return found


@node_pass(
    "RoiAlign",
    "legalise",
    "close",
    fires=[
        "(float[3,1,4,4] x, float[2,4] r, int64[2] i) => (y) "
        '{ y = RoiAlign<mode = "max", sampling_ratio = 2, output_width = 2>(x, r, i) }',
    ],
)
def roi_align_by_gather(b: Site, node: Node) -> Value | None:
    """The importers misplace half_pixel regions, and take another maximum than onnxruntime, which
    compares the weighted pixels. With a fixed sampling_ratio, gather the samples."""
    ratio, x = node.arg("sampling_ratio"), _working(b, node.x, node.x)
    if ratio <= 0:
        return None
    axes = []
    for axis, (start, size) in enumerate(_bins(b, node)):
        within = b.Unsqueeze(size * (np.arange(ratio) + 0.5) / ratio, [1])
        # Points are [regions, bins down, samples down, bins across, samples across].
        position = b.Unsqueeze(b.Unsqueeze(start, [2]) + within, [1, 2] if axis else [3, 4])
        last = x.dims[2 + axis] - 1
        index, weight = _neighbours(b, clamp(b, position, 0, last), "linear")
        outside = b.Unsqueeze((position < -1) | (position > last + 1), [5])
        axes.append(_Neighbours(b.Min(index, last), b.Where(outside, 0, weight)))
    pixels = _weighted(b, x, along(b, node.input(2), 0, 5), axes)
    if node.arg("mode") == "max":
        y = b.ReduceMax(pixels, axes=[2, 4, 5, 6], keepdims=0)
    else:
        y = b.ReduceSum(pixels, axes=[2, 4, 5, 6], keepdims=0) / ratio**2
    return b.cast(b.transpose(y, [0, 3, 1, 2]), node.x.dtype)


@node_pass(
    "RoiAlign",
    "legalise",
    "close",
    fires=[
        "(float[3,1,4,4] x, int64[2] i) => (y) <float[2,4] r = {0, 0, 2, 1, 1, 0.5, 1.25, 2}> "
        "{ y = RoiAlign<output_width = 2, spatial_scale = 2.0>(x, r, i) }",
    ],
)
def align_each_bin(b: Site, node: Node) -> Value | None:
    """Relay has no half_pixel regions, and widens those below one pixel. Where the number of
    samples follows the region, make each bin a region of its own, with the same samples."""
    if node.arg("mode") != "avg" or not _is_centred(node):
        return None
    x, regions = _working(b, node.x, node.x), node.input(1).dims[0]
    shape: list[Any] = [regions, node.arg("output_height"), node.arg("output_width")]
    ends, are_empty = [], []
    for axis, (start, size) in enumerate(_bins(b, node)):
        # Keep clear of whole numbers, so that rounding cannot change the number of samples.
        samples, slack = b.Ceil(size), (b.Abs(start) + size) * 2**-22
        width = b.Max(clamp(b, size, samples - 1 + slack, samples - slack), 1)
        first = start + (size - width) / 2
        last = first + b.Where(samples < 2, 0.5, width)  # which the op widens to one pixel
        spread = [2 - axis, 3]
        ends.append([b.Expand(b.Unsqueeze(end, spread), [*shape, 1]) for end in (first, last)])
        are_empty.append(b.Unsqueeze(samples < 1, [2, 3]))
    (top, bottom), (left, right), count = *ends, dims.product(shape)
    y = b.RoiAlign(
        x,
        b.reshape(b.Concat(left, top, right, bottom, axis=3), [count, 4]),
        b.reshape(b.Expand(along(b, node.input(2), 0, 3), shape), [count]),
        coordinate_transformation_mode="output_half_pixel",
    )
    y = b.transpose(b.reshape(y, [*shape, x.dims[1]]), [0, 3, 1, 2])
    return b.cast(b.Where(are_empty[0] | are_empty[1], 0, y), node.x.dtype)
