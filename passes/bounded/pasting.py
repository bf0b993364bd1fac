"""A Loop that resizes a mask to each box and pastes it into an image, as Mask R-CNN ends.

Nothing bounds the size of a box, so the resized masks cannot be padded. But resizing, cropping and
framing in zeros each act on rows and on columns apart. So follow the body for all boxes at once,
without making any mask, and then multiply each by a matrix for its rows and one for its columns.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from onnx_rewrite.graph import dims, flow
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer.common import ints
from onnx_rewrite.graph.infer.tensors import shape_span, slice_specs
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import clamp
from onnx_rewrite.passes.parts.padded import Padded, Padder

_COPIES = ("Cast", "Expand", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_MODES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")

# The elements of an integer scalar or vector. Each is a scalar, or [boxes, 1, 1].
Numbers = list[Value]


class _Axis(NamedTuple):
    """Of `size` pixels, those from `low` up to `high` show the mask; the others are zero."""

    size: Value
    low: Value
    high: Value
    origin: Value  # the pixel at which the resized mask starts
    length: Value  # of the resized mask


class _Picture(NamedTuple):
    masks: Value | None  # [boxes, height, width]; None if all is zero
    axes: dict[int, _Axis]  # -2 and -1; the dims before them are 1
    mode: str = ""  # of the Resize, once there has been one


def pasted(p: Padder, loop: Node) -> list[Padded] | None:
    """The images of all steps, if the Loop does nothing else."""
    body = loop.attrs["body"]
    if len(loop.inputs) != 3 or len(loop.outputs) != 1 or flow.trip_count(loop) is None:
        return None
    empty, joined = loop.input(2), body.outputs[1].made_by("Concat")
    if not joined or joined.arg("axis") != 0 or joined.operands[:-1] != body.inputs[2:]:
        return None
    if len(empty.shape or ()) != 3 or empty.dims[0] != 0 or empty.dtype != "float32":
        return None
    follower = _Follower(p, loop)
    try:
        picture = follower.picture(joined.input(1))
    except Unknown:
        return None
    if picture.masks is None or not picture.mode:
        return None
    down, across = (_weights(p, picture, axis, empty.dims[axis]) for axis in (-2, -1))
    images = down @ picture.masks @ p.b.Transpose(across, perm=[0, 2, 1])
    return [Padded(images, [follower.count, None, None])]


def _weights(p: Padder, picture: _Picture, axis: int, size: Dim) -> Value:
    """How much each pixel of a mask gives to each of the image: [boxes, size, mask's size]."""
    b, line = p.b, picture.axes[axis]
    held = picture.masks.size(axis) if picture.masks else 0
    pixels = b.Unsqueeze(b.ramp(size), [0, 2])
    place, length = b.cast(pixels - line.origin, "float32"), b.cast(line.length, "float32")
    if picture.mode == "align_corners":
        source = place * (held - 1) / b.Max(length - 1, 1)
    elif picture.mode == "asymmetric":
        source = place / (length / held)
    else:
        source = (place + 0.5) / (length / held) - 0.5
    if picture.mode == "pytorch_half_pixel":
        source = b.Where(length > 1, source, 0)
    distance = b.Abs(clamp(b, source, 0, held - 1) - b.cast(b.ramp(held), "float32"))
    return b.Where((pixels >= line.low) & (pixels < line.high), b.Relu(1 - distance), 0)


class _Follower:
    """What the values of the body are, in all steps at once."""

    def __init__(self, p: Padder, loop: Node) -> None:
        self.p, self.b, self.body = p, p.b, loop.attrs["body"]
        self.trips = flow.trip_count(loop)
        self.count: Value | None = None
        self.first: Padded | None = None
        self.numbers = functools.cache(self._numbers)
        self.picture = functools.cache(self._picture)

    def _node(self, value: Value) -> Node:
        if value.producer is None or value.graph is not self.body:
            raise Unknown("the body reads its state")
        return value.producer

    def _stacked(self, node: Node) -> Value | None:
        """The tensor of which the node takes the slice of this step."""
        if node.kind != "Gather" or node.input(1) is not self.body.inputs[0]:
            return None
        x = self.p[node.x]
        is_outer = node.x.graph is not self.body and node.input(1).rank == 0
        if not is_outer or node.arg("axis") != 0 or node.x.dims[0] != self.trips or any(x.axes):
            raise Unknown("the steps do not go through a tensor")
        self.first = self.first or x
        self.count = self.first.counts[0]
        return self.p.resized(x.tensor, 0, self.first.tensor.dims[0])

    def _numbers(self, value: Value) -> Numbers:
        b = self.b
        if value.dtype != "int64" or value.rank > 1 or self.p[value].axes:
            raise Unknown("it is no size or place")
        size = value.size(0) if value.rank else 1
        if value.const is not None:
            return [b.const(item) for item in value.numpy().ravel()]
        if value.graph is not self.body:
            return [b.Gather(b.reshape(self.p[value].tensor, [size]), i) for i in range(size)]
        node = self._node(value)
        if whole := self._stacked(node):
            rows = b.reshape(whole, [whole.dims[0], size, 1])
            return [b.Gather(rows, [i], axis=1) for i in range(size)]
        if node.kind == "Shape" and node.x.graph is not self.body:
            outer = self.p[node.x]
            return [self.p.size(outer, axis) for axis in range(node.x.rank)[shape_span(node)]]
        if node.kind == "Shape":
            sizes = [axis.size for axis in self.picture(node.x).axes.values()]
            return [*[b.const(1)] * (node.x.rank - 2), *sizes][shape_span(node)]
        items = self.numbers(node.x)
        match node.kind:
            case "Add" | "Sub" | "Mul" | "Min" | "Max":
                operands = [each * (size // len(each)) for each in map(self.numbers, node.operands)]
                return [b.op(node.op, *each) for each in zip(*operands, strict=True)]
            case "Concat":
                return [item for operand in node.operands for item in self.numbers(operand)]
            case "Gather":
                return [items[i] for i in ints(node, "indices") or ()]
            case "ReduceMax" | "ReduceMin" if size == 1:
                return [functools.reduce(getattr(b, node.op.removeprefix("Reduce")), items)]
            case kind if kind in _COPIES and len(items) == size:
                return items
        raise Unknown(f"{node.kind} is no arithmetic on places")

    def _plain(self, masks: Value | None, sizes: Numbers, mode: str = "") -> _Picture:
        zero = self.b.const(0)
        axes = {axis: _Axis(sizes[axis], zero, sizes[axis], zero, sizes[axis]) for axis in (-2, -1)}
        return _Picture(masks, axes, mode)

    def _picture(self, value: Value) -> _Picture:
        b, node = self.b, self._node(value)
        if value.dtype != "float32" or value.rank < 2 or dims.product(value.dims[:-2]) != 1:
            raise Unknown("it is no picture")
        if whole := self._stacked(node):
            sizes = value.sizes[-2:]
            return self._plain(b.reshape(whole, [whole.dims[0], *sizes]), [*map(b.const, sizes)])
        if node.kind == "ConstantOfShape":
            if "value" in node.attrs and node.attrs["value"].numpy().any():
                raise Unknown("the frame is not zero")
            return self._plain(None, self.numbers(node.x))
        if node.kind == "Concat":
            return self._framed(node)
        picture = self.picture(node.x)
        if node.kind == "Resize":
            mode = node.arg("coordinate_transformation_mode")
            is_plain = not node.arg("antialias") and "axes" not in node.attrs and not picture.mode
            is_plain &= node.arg("keep_aspect_ratio_policy", "stretch") == "stretch"
            if is_plain and node.arg("mode") == "linear" and mode in _MODES:
                return self._plain(picture.masks, self.numbers(node.input(3)), mode)
        elif node.kind == "Slice" and picture.mode:
            return self._cropped(node, picture)
        elif value.dims[-2:] == node.x.dims[-2:] and _is_copy(node):
            return picture
        raise Unknown(f"{node.kind} does not resize, crop or frame")

    def _cropped(self, node: Node, picture: _Picture) -> _Picture:
        b, axes = self.b, dict(picture.axes)
        bounds = zip(self.numbers(node.input(1)), self.numbers(node.input(2)), strict=True)
        for (axis, _, _, step), ends in zip(slice_specs(node), bounds, strict=True):
            if step != 1 or (line := axes.get(axis - node.x.rank)) is None:
                raise Unknown("the Slice is no crop")
            first, last = (
                clamp(b, b.Where(end < 0, end + line.size, end), 0, line.size) for end in ends
            )
            shown = line._replace(low=b.Max(line.low, first), high=b.Min(line.high, last))
            axes[axis - node.x.rank] = _moved(shown, -first, b.Max(last - first, 0))
        return picture._replace(axes=axes)

    def _framed(self, node: Node) -> _Picture:
        parts, axis = [*map(self.picture, node.operands)], node.y.axis(node.arg("axis"))
        shown = [i for i, part in enumerate(parts) if part.masks is not None]
        axis -= node.y.rank
        if len(shown) != 1 or axis < -2 or not (picture := parts[shown[0]]).mode:
            raise Unknown("the Concat is no frame")
        sizes: list[Any] = [part.axes[axis].size for part in parts]
        ahead, total = (sum(each, self.b.const(0)) for each in (sizes[: shown[0]], sizes))
        return picture._replace(
            axes=picture.axes | {axis: _moved(picture.axes[axis], ahead, total)}
        )


def _is_copy(node: Node) -> bool:
    if node.kind == "Gather":
        return node.x.axis(node.arg("axis")) < node.x.rank - 2
    return node.kind in _COPIES


def _moved(line: _Axis, by: Value, size: Value) -> _Axis:
    return _Axis(size, line.low + by, line.high + by, line.origin + by, line.length)
