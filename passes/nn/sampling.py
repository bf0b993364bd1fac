"""Ops that sample an image at given points, and the grid of such points."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.infer.windows import windows
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import along, taps
from onnx_rewrite.passes.parts.interpolation import (
    sample,
)
from onnx_rewrite.passes.parts.precision import real_dtype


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
    x, grid = (b.cast(each, real_dtype(node.x)) for each in node.operands)
    mode, corners = node.arg("mode").removeprefix("bi"), node.arg("align_corners")
    grid = b.reshape(grid, [grid.dims[0], dims.product(grid.dims[1:-1]), x.rank - 2])
    positions = []
    for axis, size in enumerate(x.dims[2:]):
        shifted = b.Gather(grid, x.rank - 3 - axis, axis=2) + 1
        positions.append(shifted / 2 * (size - 1) if corners else (shifted * size - 1) / 2)
    borders = {"zeros": "zeros", "border": "edge", "reflection": "reflect" if corners else "mirror"}
    if mode not in ("nearest", "linear", "cubic") or node.arg("padding_mode") not in borders:
        raise Unknown("it has a mode that ONNX does not define")
    y = sample(b, x, positions, mode, borders[node.arg("padding_mode")])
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
    theta, sizes = b.cast(node.x, real_dtype(node.x)), node.input(1).elements()[2:]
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
        each and b.cast(each, real_dtype(node.x)) for each in map(node.optional, range(5))
    )
    assert x and weight and offset
    # The offsets have the dims of the output, and say them more plainly.
    axes = [w._replace(out=out) for w, out in zip(windows(node), offset.dims[2:], strict=True)]
    parts = node.arg("offset_group")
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
    samples = b.transpose(sample(b, x, positions, "linear", "zeros"), [0, 2, 1])
    if mask:
        samples = samples * b.reshape(mask, [images, 1, reads * points])
    samples = b.reshape(samples, [batch, channels * reads, outs[0], dims.product(outs[1:])])
    weight = b.reshape(weight, [weight.dims[0], weight.dims[1] * reads, 1, 1])
    y = b.Conv(samples, weight, bias, group=node.arg("group"))
    return b.cast(b.reshape(y, [batch, weight.dims[0], *outs]), node.x.dtype)
