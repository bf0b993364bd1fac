"""Upsampling of images whose size is dynamic, in the layout that the kernels around it have."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.infer.resize import Stretch, stretches
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.select import levels


def _repeats(axis: Stretch) -> bool:
    is_floor = (axis.coordinates, axis.rounding) == ("asymmetric", "floor")
    is_centred = axis.coordinates.endswith("half_pixel") and axis.rounding.startswith("round")
    is_whole = axis.scale is not None and axis.scale >= 1 and axis.scale == int(axis.scale)
    return axis.mode == "nearest" and is_whole and (is_floor or is_centred)


@node_pass(
    "Resize Upsample",
    fires=[
        """target relax-fast (float[1,2,n,3] x) => (y) <float[4] s = {1, 1, 2, 3}> {
          y = Resize(x, , s) }"""
    ],
    stays=[
        """target relax-fast (float[1,2,4,3] x) => (y) <float[4] s = {1, 1, 2, 3}> {
          y = Resize(x, , s) }"""
    ],
)
def repeat_pixels_channels_last(b: Site, node: Node) -> Value | None:
    """A Resize that repeats each pixel of an image of dynamic size is a Tile between the
    pixels and their channels. The transposes around it cost nothing next to a convolution."""
    levels.require_our_kernels(b)
    x, axes = node.x, stretches(node)
    if x.rank < 3 or dims.is_static(x.dims[2:]) or not (axes[0].is_idle and axes[1].is_idle):
        return None
    if not all(map(_repeats, axes[2:])):
        return None
    batch, channels, *sizes = x.dims
    pairs = [(size, int(axis.scale or 1)) for size, axis in zip(sizes, axes[2:], strict=True)]
    y = b.transpose(x, [0, *range(2, x.rank), 1])
    y = b.Unsqueeze(y, list(range(2, 2 * len(pairs) + 1, 2)))
    y = b.Tile(y, [1, *(n for _, count in pairs for n in (1, count)), 1])
    y = b.reshape(y, [batch, *(size * count for size, count in pairs), channels])
    return b.transpose(y, [0, x.rank - 1, *range(1, x.rank - 1)])
