"""Convert a node of an old opset to a later one, with its meaning kept."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_rewrite.graph import schema
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import product
from onnx_rewrite.graph.model import Node, Unknown, Value

# The opsets at which an op changed in a way that its operands' names do not show.
_TURNS = {
    "Softmax": [13], "LogSoftmax": [13], "Hardmax": [13], "Upsample": [10], "Resize": [11, 13],
    "Scatter": [11], "RoiAlign": [16], "GridSample": [20], "DFT": [20], "GroupNormalization": [21],
    "Scan": [9], "Split": [18], "PRelu": [7], "BatchNormalization": [14], "Dropout": [10, 12],
}  # fmt: skip


def has_same_signature(node: Node, formal: schema.Schema) -> bool:
    """Whether the node, as it stands, means the same under that version of its op."""
    if any(node.version < turn <= formal.version for turn in _TURNS.get(node.op, ())):
        return False
    return formal is node.schema or all(name in formal.attribute_types for name in node.attrs)


def upgraded(
    b: Builder, node: Node, inputs: list[Any], attrs: dict[str, Any], count: int
) -> list[Value]:
    op, x, version = node.op, inputs[0], node.version
    if op in schema.SOFTMAX_OPS:
        return [flattened_softmax(b, op, x, node.arg("axis"))]
    if op == "Upsample" or (op == "Resize" and version < 11):
        return [
            _old_resize(b, x, inputs[1] if len(inputs) > 1 else attrs["scales"], node.arg("mode"))
        ]
    if op == "Dropout" and count > 1 and attrs.get("is_test", 1):
        # The old mask is not defined outside training, and onnxruntime clears it.
        return [x, b.full(x.dims, 0, node.outputs[1].dtype)]
    if op == "Resize":
        if attrs.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
            raise Unknown("tf_half_pixel_for_nn is gone from opset 13")
        inputs = [None if value and value.shape == (0,) else value for value in inputs]
    elif op == "RoiAlign" and version < 16:
        attrs["coordinate_transformation_mode"] = "output_half_pixel"
        return b.add("", op, inputs, attrs, schema.find("", op, b.model.opset)).outputs
    elif op == "GridSample":
        attrs["mode"] = node.arg("mode").removeprefix("bi")
    elif op == "DFT":
        attrs["axis"] = node.arg("axis")
    elif op == "GroupNormalization":
        group_of = np.arange(x.size(1)) // (x.size(1) // attrs["num_groups"])
        inputs[1:] = [b.Gather(value, group_of) for value in inputs[1:]]
    elif op == "Scan" or op == "PRelu" or (op == "BatchNormalization" and count > 1):
        raise Unknown(f"this {op} has no like in later opsets")
    # What old opsets said with these is how every later one behaves.
    for name, modern in (("spatial", 1), ("is_test", 1), ("broadcast", attrs.get("broadcast"))):
        if (name in attrs and attrs.pop(name) != modern) or (
            name == "broadcast" and modern and "axis" in attrs
        ):
            raise Unknown(f"{name} of this {op} has no like in later opsets")
    attrs.pop("consumed_inputs", None)
    if node.schema is not None:
        attrs = {node.schema.current_name(name): content for name, content in attrs.items()}
    if op == "TopK" and len(inputs) == 1:
        attrs["K"] = [attrs["K"]]
    if op == "Dropout" and "ratio" in attrs:
        del attrs["ratio"]  # only matters in training, which these versions cannot ask for
    kind = "ScatterElements" if op == "Scatter" else node.kind
    return b.multi(kind, count, *inputs, **attrs)


def flattened_softmax(b: Builder, op: str, x: Value, axis: int) -> Value:
    """Softmax, LogSoftmax or Hardmax as before opset 13: over `axis` and all axes after it."""
    axis = x.axis(axis) if x.shape is not None or axis != -1 else axis
    if axis == -1 or axis == x.rank - 1:
        return b.op(op, x, axis=-1)
    flat = b.reshape(x, [*x.dims[:axis], product(x.dims[axis:])])
    return b.reshape(b.op(op, flat, axis=-1), x.dims)


def _old_resize(b: Builder, x: Value, scales: Any, mode: str) -> Value:
    rounding = None
    if mode == "nearest":
        factors = scales.numpy() if isinstance(scales, Value) else np.array(scales)
        if factors.min() < 1 < factors.max():  # onnxruntime rounds up on the axes that shrink
            shrunk = _old_resize(b, x, np.minimum(factors, 1), mode)
            return _old_resize(b, shrunk, np.maximum(factors, 1), mode)
        rounding = "ceil" if factors.min() < 1 else "floor"
    return b.Resize(
        x,
        scales=scales,
        mode="linear" if "linear" in mode else mode,
        nearest_mode=rounding,
        coordinate_transformation_mode="asymmetric",
    )
