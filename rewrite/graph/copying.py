"""Copy nodes into a builder: to inline a branch, a loop or a function, or to raise the opset."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnx_rewrite.graph import schema
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.emit import NeedsOpset
from onnx_rewrite.graph.model import Graph, Node, Value
from onnx_rewrite.graph.upgrading import has_same_signature, upgraded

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
    count = node.output_count
    inputs = list(inputs)
    while inputs and inputs[-1] is None:
        inputs.pop()
    formal = node.schema and schema.find(node.domain, node.op, b.model.opsets.get(node.domain, 1))
    if node.schema is not None and (formal is None or formal.version < node.version):
        raise NeedsOpset(node.version)
    if formal is None or has_same_signature(node, formal):
        made = b.add(node.domain, node.op, inputs, attrs, formal, count)
        made.proto = node.proto
        return made.outputs
    return upgraded(b, node, inputs, attrs, count)


def _copy_attribute(content: Any, mapping: Mapping | None) -> Any:
    if isinstance(content, list) and content and isinstance(content[0], Graph):
        return [copy_graph(graph, mapping) for graph in content]
    return copy_graph(content, mapping) if isinstance(content, Graph) else content
