"""RoiAlign."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.parts.indices import along, clamp
from onnx_rewrite.passes.parts.interpolation import (
    Neighbours,
    neighbours,
    weighted,
)
from onnx_rewrite.passes.parts.precision import real_dtype


class _Bins(NamedTuple):
    """The bins of the regions along one axis."""

    start: Value  # [regions, bins]
    size: Value  # [regions, 1]


def _is_centred(node: Node) -> bool:
    return bool(node.arg("coordinate_transformation_mode") == "half_pixel")


def _bins(b: Site, node: Node) -> list[_Bins]:
    """Down the image, then across it."""
    corners = b.cast(node.input(1), real_dtype(node.x)) * node.arg("spatial_scale")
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
    ratio, x = node.arg("sampling_ratio"), b.cast(node.x, real_dtype(node.x))
    if ratio <= 0:
        return None
    axes = []
    for axis, (start, size) in enumerate(_bins(b, node)):
        within = b.Unsqueeze(size * (np.arange(ratio) + 0.5) / ratio, [1])
        # Points are [regions, bins down, samples down, bins across, samples across].
        position = b.Unsqueeze(b.Unsqueeze(start, [2]) + within, [1, 2] if axis else [3, 4])
        last = x.dims[2 + axis] - 1
        index, weight = neighbours(b, clamp(b, position, 0, last), "linear")
        outside = b.Unsqueeze((position < -1) | (position > last + 1), [5])
        axes.append(Neighbours(b.Min(index, last), b.Where(outside, 0, weight)))
    pixels = weighted(b, x, along(b, node.input(2), 0, 5), axes)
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
    x, regions = b.cast(node.x, real_dtype(node.x)), node.input(1).dims[0]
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
