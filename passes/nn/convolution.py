"""Convolutions that an importer gets wrong, as ones that it gets right."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.infer.windows import Window, windows
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import along, taps
from onnx_rewrite.passes.parts.shaping import Widths, pad


def pads_of(axes: Sequence[Window]) -> list[Any]:
    return [w.before for w in axes] + [w.after for w in axes]


def widths_of(axes: Sequence[Window]) -> Widths:
    return {axis: (w.before, w.after) for axis, w in enumerate(axes, 2)}


def fits_attribute(pads: Sequence[Any]) -> bool:
    return dims.is_static(pads) and min(pads, default=0) >= 0


@node_pass(
    "Conv",
    "legalise",
    "close",
    fires=["(float[1,1,3,2,2,2] x, float[2,1,2,1,1,2] w) => (y) { y = Conv(x, w) }"],
)
def convolve_fewer_axes(b: Site, node: Node) -> Value | None:
    """TVM has up to three spatial axes. Move the windows along the first into the batch, and the
    elements under each into the channels."""
    x, weight = node.x, node.input(1)
    if x.rank <= 5:
        return None
    first, *axes = windows(node)
    if dims.bounds(first.out)[0] < 0:
        raise Unknown("without the Conv, nothing shows that the number of windows is not negative")
    batch, channels, _, *sizes = x.dims
    index = taps(b, first.out, first.stride, first.kernel, first.dilation)
    x = b.Gather(pad(b, x, widths_of([first])), index, axis=2)
    x = b.transpose(x, [0, 2, 1, *range(3, x.rank)])
    y = b.Conv(
        b.reshape(x, [batch * first.out, channels * first.kernel, *sizes]),
        b.reshape(weight, [weight.dims[0], weight.dims[1] * first.kernel, *weight.dims[3:]]),
        node.optional(2),
        group=node.arg("group"),
        strides=[w.stride for w in axes],
        dilations=[w.dilation for w in axes],
        pads=pads_of(axes),
    )
    y = b.reshape(y, [batch, first.out, *y.dims[1:]])
    return b.transpose(y, [0, 2, 1, *range(3, y.rank)])


def _output_padding(node: Node) -> list[int]:
    return node.arg("output_padding") or [0] * (node.x.rank - 2)


@node_pass(
    "ConvTranspose",
    "legalise",
    fires=[
        "(float[1,1,2,3] x, float[1,1,3,3] w) => (y) "
        "{ y = ConvTranspose<strides = [2, 2], output_shape = [4, 8]>(x, w) }",
    ],
)
def spell_out_transposed_padding(b: Site, node: Node) -> list[Value] | None:
    """The importers ignore output_shape or put SAME padding on the wrong side: state the pads."""
    axes, extras = windows(node), _output_padding(node)
    is_implied = node.arg("output_shape") or node.arg("auto_pad").startswith("SAME")
    if not is_implied and all(extra < w.stride for extra, w in zip(extras, axes, strict=True)):
        return None
    # The padding at the end and output_padding pull against each other.
    growth = [extra - w.after for extra, w in zip(extras, axes, strict=True)]
    pads = [w.before for w in axes] + [dims.maximum(-amount, 0) for amount in growth]
    left = [dims.maximum(amount, 0) for amount in growth]
    if not fits_attribute([*pads, *(w.stride - 1 - n for w, n in zip(axes, left, strict=True))]):
        return None
    changes = {"auto_pad": None, "output_shape": None, "output_padding": None}
    return b.remake(node, pads=pads, **changes | ({"output_padding": left} if any(left) else {}))


def _spaced(b: Site, x: Value, axis: int, stride: int) -> Value:
    """With stride - 1 zeros after each element."""
    if stride == 1:
        return x
    # Not by a Reshape, which Relay cannot fuse between two Pads with a dynamic batch.
    places = b.ramp(x.dims[axis] * stride)
    source = places / stride
    index = b.Where(b.Equal(source * stride, places), source + 1, 0)
    return b.Gather(pad(b, x, {axis: (1, 0)}), index, axis=axis)


@node_pass(
    "ConvTranspose",
    "legalise",
    "close",
    fires=[
        "(float[1,2,2,3] x, float[2,1,2,2] w) => (y) "
        "{ y = ConvTranspose<strides = [2, 1], dilations = [2, 3], group = 2>(x, w) }",
    ],
)
def conv_transpose_as_conv(b: Site, node: Node) -> Value:
    """For dilations, groups and paddings that TVM lacks: space the input out with zeros, and
    convolve it with the mirrored kernel."""
    x, weight, groups, axes = node.x, node.input(1), node.arg("group"), windows(node)
    widths = {}
    for axis, w in enumerate(axes, 2):
        x = _spaced(b, x, axis, w.stride)
        before = w.reach - 1 - w.before
        widths[axis] = before, w.out + w.reach - 1 - before - w.size * w.stride
    taken, made, *kernel = weight.sizes
    # Mirroring every axis of the kernel reverses its flat order.
    weight = b.reshape(weight, [groups, taken // groups, made, dims.product(kernel)])
    weight = b.Gather(b.transpose(weight, [0, 2, 1, 3]), np.arange(weight.size(3))[::-1], axis=3)
    return b.Conv(
        pad(b, x, widths),
        b.reshape(weight, [groups * made, taken // groups, *kernel]),
        node.optional(2),
        group=groups,
        dilations=[w.dilation for w in axes],
    )


@node_pass(
    "Col2Im",
    "legalise",
    "close",
    fires=[
        "(float[1,4,6] x) => (y) <int64[2] image = {3, 5}, int64[2] block = {2, 2}> "
        "{ y = Col2Im<strides = [1, 2], pads = [0, 1, 0, 0]>(x, image, block) }",
    ],
)
def col2im_by_gather(b: Site, node: Node) -> Value:
    """Neither importer has Col2Im. Along each axis, gather and add what lands on each pixel."""
    x, axes = node.x, windows(node)
    batch, channels, count = *node.y.dims[:2], len(axes)
    x = b.reshape(x, [batch, channels, *(w.kernel for w in axes), *(w.out for w in axes)])
    x = b.transpose(x, [0, 1, *(2 + i + side for i in range(count) for side in (0, count))])
    x = b.reshape(x, [batch, channels, *(w.kernel * w.out for w in axes)])
    for axis, w in enumerate(axes, 2):
        tap = np.arange(w.kernel)
        start = along(b, b.ramp(w.size) + w.before, 0, 2) - tap * w.dilation
        block = start / w.stride
        lands = (start > -1) & (block < w.out) & b.Equal(block * w.stride, start)
        index = b.Where(lands, block + b.Mul(tap, w.out) + 1, 0)
        x = b.Gather(pad(b, x, {axis: (1, 0)}), index, axis=axis)
        x = b.ReduceSum(x, axes=[axis + 1], keepdims=0)
    return x
