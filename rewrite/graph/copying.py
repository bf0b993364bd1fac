"""Copy nodes into a builder: to inline a branch, a loop or a function, or to raise the opset."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx_rewrite.graph import schema
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import product
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value
from onnx_rewrite.graph.spelling import NeedsOpset

Mapping = dict[Value, Value | None]


def inline(b: Builder, graph: Graph, inputs: Sequence[Value | None] = ()) -> list[Value | None]:
    """Copy the graph's nodes with `inputs` for its inputs, and give its outputs."""
    padded = [*inputs, *[None] * len(graph.inputs)]
    return _copy_nodes(b, graph, dict(zip(graph.inputs, padded, strict=False)))


def copy_graph(graph: Graph, mapping: Mapping | None = None) -> Graph:
    """A subgraph for a new node. `mapping` stands in for values around it."""
    copy, mapping = Graph(graph.model, graph.proto), dict(mapping or {})
    for value in graph.inputs:
        twin = mapping[value] = Value("", copy)
        twin.info, twin.dtype, twin.shape = value.info, value.dtype, value.shape
        copy.inputs.append(twin)
    b = Builder(copy)
    for original, result in zip(graph.outputs, _copy_nodes(b, graph, mapping), strict=True):
        if (
            result is None
            or result.producer is None
            or result.graph is not copy
            or result.is_output
        ):
            result = b.add(
                "", "Identity", [result], {}, schema.find("", "Identity", b.model.opset)
            ).y
        result.is_output, result.info = True, original.info
        copy.outputs.append(result)
    for node in b.nodes:
        copy.link(node)
    return copy


def _copy_nodes(b: Builder, graph: Graph, mapping: Mapping) -> list[Value | None]:
    for value in graph.initializers:
        mapping[value] = b.const(value.const)
    for node in graph:
        if node.kind == "Constant":
            mapping[node.y] = b.const(node.y.const)
            continue
        inputs = [mapping.get(value, value) if value else None for value in node.inputs]
        start = len(b.nodes)
        mapping.update(zip(node.outputs, copy_node(b, node, inputs, mapping), strict=False))
        for made in b.nodes[start:]:
            made.origin = node.origin or (node if node.id >= 0 else None)
    return [mapping.get(value, value) for value in graph.outputs]


def copy_node(
    b: Builder, node: Node, inputs: list[Value | None], mapping: Mapping | None = None
) -> list[Value]:
    """The node on other inputs, with its meaning kept if the model's opset is not its own."""
    attrs = {name: _copy_attribute(content, mapping) for name, content in node.attrs.items()}
    count = max(
        (i + 1 for i, value in enumerate(node.outputs) if value.name or value.used), default=1
    )
    inputs = list(inputs)
    while inputs and inputs[-1] is None:
        inputs.pop()
    formal = node.schema and schema.find(node.domain, node.op, b.model.opsets.get(node.domain, 1))
    if node.schema is not None and (formal is None or formal.version < node.version):
        raise NeedsOpset(node.version)
    if formal is None or is_spelled_alike(node, formal):
        made = b.add(node.domain, node.op, inputs, attrs, formal, count)
        made.proto = node.proto
        return made.outputs
    return _upgraded(b, node, inputs, attrs, count)


def _copy_attribute(content: Any, mapping: Mapping | None) -> Any:
    if isinstance(content, list) and content and isinstance(content[0], Graph):
        return [copy_graph(graph, mapping) for graph in content]
    return copy_graph(content, mapping) if isinstance(content, Graph) else content


# The opsets at which an op changed in a way that its operands' names do not show.
_TURNS = {
    "Softmax": [13], "LogSoftmax": [13], "Hardmax": [13], "Upsample": [10], "Resize": [11, 13],
    "Scatter": [11], "RoiAlign": [16], "GridSample": [20], "DFT": [20], "GroupNormalization": [21],
    "Scan": [9], "Split": [18], "PRelu": [7], "BatchNormalization": [14],
}  # fmt: skip


def is_spelled_alike(node: Node, formal: schema.Schema) -> bool:
    """Whether the node, as it stands, means the same under that version of its op."""
    if any(node.version < turn <= formal.version for turn in _TURNS.get(node.op, ())):
        return False
    return formal is node.schema or all(name in formal.attribute_types for name in node.attrs)


def _upgraded(
    b: Builder, node: Node, inputs: list[Any], attrs: dict[str, Any], count: int
) -> list[Value]:
    op, x, version = node.op, inputs[0], node.version
    if op in schema.SOFTMAX_OPS:
        return [flattened_softmax(b, op, x, node.arg("axis"))]
    if op == "Upsample" or (op == "Resize" and version < 11):
        return [
            _old_resize(b, x, inputs[1] if len(inputs) > 1 else attrs["scales"], node.arg("mode"))
        ]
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
