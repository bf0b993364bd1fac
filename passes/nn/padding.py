"""Pad in all its modes."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer.tensors import pad_widths
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import folded_back
from onnx_rewrite.passes.parts.shaping import Widths, pad


def _widths(node: Node) -> dict[int, tuple[Dim, Dim]]:
    found = pad_widths(node)
    if any(None in pair for pair in found):
        raise Unknown("the pads depend on the data")
    return {axis: pair for axis, pair in enumerate(found) if pair != (0, 0)}


def _are_static(widths: Widths) -> bool:
    return all(map(dims.is_static, widths.values()))


def _pad_like(b: Site, node: Node, x: Value, widths: Widths) -> Value:
    return pad(b, x, widths, node.operand("constant_value"), node.arg("mode"))


@node_pass(
    "Pad",
    "legalise",
    fires=["(float[2,3] x) => (y) <int64[2] p = {2, 1}, int64[1] a = {-1}> { y = Pad(x, p, , a) }"],
)
def pad_every_axis(b: Site, node: Node) -> Value | None:
    """Relay ignores the axes of a Pad, so give the pads for all of them."""
    if node.operand("axes") is None:
        return None
    return _pad_like(b, node, node.x, _widths(node))


@node_pass(
    "Pad",
    "legalise",
    fires=['(float[5] x) => (y) <int64[2] p = {-2, 2}> { y = Pad<mode = "reflect">(x, p) }'],
)
def crop_before_padding(b: Site, node: Node) -> Value | None:
    """Negative pads crop first, and the rest is filled from what remains. TVM fills from the
    whole tensor."""
    widths, fill = _widths(node), node.optional(2)
    if node.arg("mode") == "constant" and (fill is None or fill.const is not None):
        return None
    if not _are_static(widths) or _clipped(widths, dims.maximum) == widths:
        return None
    cropped = pad(b, node.x, _clipped(widths, dims.minimum))
    return _pad_like(b, node, cropped, _clipped(widths, dims.maximum))


def _clipped(widths: Widths, limit: Any) -> Widths:
    return {axis: (limit(start, 0), limit(end, 0)) for axis, (start, end) in widths.items()}


@node_pass(
    "Pad",
    "legalise",
    fires=["(float[2,3] x, float v) => (y) <int64[4] p = {1, 0, 0, 2}> { y = Pad(x, p, v) }"],
)
def pad_by_concat(b: Site, node: Node) -> Value | None:
    """Relax needs the value of a Pad to be constant, and both TVMs fail on some Pads of dynamic
    dims. Concatenate blocks of it."""
    widths, fill, x = _widths(node), node.optional(2), node.x
    if node.arg("mode") != "constant" or not _are_static(widths):
        return None
    ids = {defect.id for defect in b.defects(node)}
    if "unsorted-sum" not in ids and (fill is None or (fill.const and "dynamic" not in ids)):
        return None
    fill = b.reshape(fill or b.const(node.attrs.get("value", 0), x.dtype), [1] * x.rank)
    for axis, pair in widths.items():
        before, after = (
            [b.Expand(fill, [*x.dims[:axis], width, *x.dims[axis + 1 :]])] if width else []
            for width in pair
        )
        x = b.Concat(*before, x, *after, axis=axis)
    return x


@node_pass(
    "Pad",
    "legalise",
    fires=[
        "opset 19 (float[2,3] x) => (y) <int64[4] p = {0, 4, 1, 1}> "
        '{ y = Pad<mode = "wrap">(x, p) }',
        "(float[n] x) => (y) { s = Shape(x) p = Concat<axis = 0>(s, s) y = Pad(x, p) }",
    ],
)
def pad_by_gather(b: Site, node: Node) -> Value | None:
    """Gather along each axis, for modes that TVM lacks and for pads that follow dynamic dims."""
    widths, mode, x = _widths(node), node.arg("mode"), node.x
    if mode == "constant":
        moving = {axis: pair for axis, pair in widths.items() if not dims.is_static(pair)}
        if not moving:
            return None
        # A rim of the value, which is then repeated as an edge.
        rims = {axis: (int(start != 0), int(end != 0)) for axis, (start, end) in moving.items()}
        x = _pad_like(b, node, x, widths | rims)
        widths = {i: (p - rims[i][0], q - rims[i][1]) for i, (p, q) in moving.items()}
    for axis, (before, after) in widths.items():
        size: Dim = x.dims[axis]
        if size == 0:
            raise Unknown("there is nothing to fill from")
        places = b.ramp(size + before + after)
        if mode == "constant":
            index = folded_back(b, _shifted(places, -before), size, "edge")
        else:
            first = dims.maximum(-before, 0)
            kept = size - first - dims.maximum(-after, 0)
            index = folded_back(b, _shifted(places, -dims.maximum(before, 0)), kept, mode)
            index = _shifted(index, first)
        x = b.Gather(x, index, axis=axis)
    return x


def _shifted(index: Value, shift: Dim) -> Value:
    return index if shift == 0 else index + shift


@node_pass(
    "Pad",
    "legalise",
    fires=["(float[2] x, int64[2] p) => (y) { y = Pad(x, p) }"],
)
def pad_by_given_widths(b: Site, node: Node) -> Value | None:
    """Neither importer takes pads that the data decides. Gather along each axis that they cover."""
    x, mode, pads = node.x, node.arg("mode"), node.input(1)
    if not any(None in pair for pair in pad_widths(node)):
        return None
    axes = [x.axis(axis) for axis in node.arg("axes", range(x.rank))]
    if mode == "constant":
        x = _pad_like(b, node, x, dict.fromkeys(axes, (1, 1)))
    for place, axis in enumerate(axes):
        before, after = (b.Gather(pads, place + side) for side in (0, len(axes)))
        size = node.x.dims[axis]
        places = b.ramp(b.sizes.of_data(before + after + size))
        if mode == "constant":
            index = folded_back(b, places - before + 1, size + 2, "edge")
        else:
            first = b.Max(-before, 0)
            kept = b.Min(after, 0) - first + size
            index = folded_back(b, places - b.Max(before, 0), kept, mode) + first
        x = b.Gather(x, index, axis=axis)
    return x


@node_pass(
    "CenterCropPad",
    "legalise",
    fires=["(float[5,2] x) => (y) <int64[2] s = {2, 5}> { y = CenterCropPad(x, s) }"],
)
def center_crop_as_pad(b: Site, node: Node) -> Value:
    """Neither importer has CenterCropPad. It is a Pad whose pads are negative where it crops."""
    x, widths = node.x, {}
    axes = node.arg("axes", range(x.rank))
    for axis, size in zip(map(x.axis, axes), node.input(1).elements(), strict=True):
        growth = size - x.dims[axis]
        before = dims.maximum(growth, 0) // 2 - dims.maximum(-growth, 0) // 2
        widths[axis] = before, growth - before
    return pad(b, x, widths)
