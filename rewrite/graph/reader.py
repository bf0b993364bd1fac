"""Turn protos into the working graph, refusing what is not a valid model."""

from __future__ import annotations

import heapq
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from onnx_rewrite import limits
from onnx_rewrite.errors import ModelError
from onnx_rewrite.graph import schema, tensor
from onnx_rewrite.graph.model import Graph, Model, Node, Value
from onnx_rewrite.graph.protos import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
)
from onnx_rewrite.graph.tensor import Locate, Tensor

Scope = MutableMapping[str, Value]


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def function_key(node: Node) -> tuple[str, str, str]:
    return node.domain, node.op, node.proto.overload if node.proto else ""


def read_model(proto: ModelProto, locate: Locate = tensor.inline_bytes) -> Model:
    if not proto.HasField("graph") or not proto.graph.output:
        raise ModelError("the model is incomplete: it has no graph, or a graph without outputs")
    model = Model(proto)
    model.opsets = {domain_of(entry.domain): entry.version for entry in proto.opset_import}
    if not model.opsets and proto.ir_version >= 3:
        raise ModelError("the model is incomplete: it does not say which opset it uses")
    model.functions = {(domain_of(f.domain), f.name, f.overload): f for f in proto.functions}
    # A model of custom ops alone may not import the standard domain; its functions will.
    wanted = [o.version for f in proto.functions for o in f.opset_import if not domain_of(o.domain)]
    model.opsets.setdefault("", max(wanted, default=13 if model.opsets else 1))
    _Reader(model, model.opsets, locate).fill(model.graph, proto.graph, {}, 0)
    for node in model.graph.walk():
        node.id = next(model.node_ids)
        model.names.add(node.name)
        for value in node.inputs:
            if value is not None:
                value.uses[node] = None
    return model


def read_function(model: Model, function: FunctionProto, attrs: Mapping[str, Any]) -> Graph:
    """The body with the caller's attributes filled in, as a graph to copy from."""
    opsets = model.opsets | {domain_of(o.domain): o.version for o in function.opset_import}
    reader = _Reader(model, opsets, tensor.inline_bytes, reserve_names=False)
    defaults = {a.name: reader.attribute(a, {}, 0) for a in function.attribute_proto}
    reader.references = defaults | dict(attrs)
    graph = Graph(model)
    scope: dict[str, Value] = {}
    graph.inputs = [reader.define(name, graph, scope) for name in function.input]
    reader.read_nodes(graph, function.node, scope, 0)
    graph.outputs = [reader.output(name, graph, scope) for name in function.output]
    return graph


class _Reader:
    def __init__(
        self, model: Model, opsets: Mapping[str, int], locate: Locate, reserve_names: bool = True
    ) -> None:
        self.model = model
        self.opsets = opsets
        self.locate = locate
        self.names = model.names if reserve_names else set()
        self.references: Mapping[str, Any] = {}

    def fill(self, graph: Graph, proto: GraphProto, outer: Scope, depth: int) -> Graph:
        if depth > limits.NESTING:
            raise ModelError(f"subgraphs are nested deeper than the limit of {limits.NESTING}")
        scope: Scope = ChainMap({}, outer) if depth else {}
        for info in proto.input:
            graph.inputs.append(self.define(info.name, graph, scope))
            graph.inputs[-1].info = info
        weights = [(t.name, tensor.from_proto(t, self.locate)) for t in proto.initializer]
        for sparse in proto.sparse_initializer:
            weights.append((sparse.values.name, tensor.from_sparse(sparse, self.locate)))
        inputs = {value.name: value for value in graph.inputs}
        for name, weight in weights:
            if name in inputs:
                inputs[name].default = weight
            else:
                graph.initializers[self.define(name, graph, scope).hold(weight)] = None
        self.read_nodes(graph, proto.node, scope, depth)
        for info in proto.value_info:
            if (value := scope.get(info.name)) and value.graph is graph and value.info is None:
                value.info = info
        for info in proto.output:
            value = self.output(info.name, graph, scope)
            graph.outputs.append(value)
            if info.name not in inputs:
                value.info = info
        return graph

    def define(self, name: str, graph: Graph, scope: Scope, producer: Node | None = None) -> Value:
        value = Value(name, graph, producer)
        if not isinstance(name, str):
            raise ModelError(f"the model is corrupt: the name {name!r} is not UTF-8 text")
        if name:
            if name in scope:
                if scope[name].graph is graph:
                    by = f", the second time by node {producer.label!r}" if producer else ""
                    raise ModelError(f"the value {name!r} is defined twice{by}")
                # It hides an outer value, which a rewrite may come to need in here.
                value.name = self.model.fresh_name(name)
            scope[name] = value
            self.names.add(name)
        return value

    def output(self, name: str, graph: Graph, scope: Scope) -> Value:
        if name not in scope:
            raise ModelError(f"nothing defines the output {name!r}")
        value = scope[name]
        if value.graph is not graph:  # a subgraph has to produce its own outputs
            node = Node("", "Identity", [value], {}, self.schema("", "Identity"), graph)
            value = Value(self.model.fresh_name(name), graph, node)
            node.outputs.append(value)
            graph.link(node)
        value.is_output = True
        return value

    def schema(self, domain: str, op: str) -> schema.Schema | None:
        return schema.find(domain, op, self.opsets.get(domain, 1))

    def read_nodes(
        self, graph: Graph, protos: Sequence[NodeProto], scope: Scope, depth: int
    ) -> None:
        todo = list(protos)
        for done, proto in enumerate(todo):
            if not all(name in scope for name in _reads(proto)):
                todo[done:] = _sorted(todo[done:], scope)
            graph.link(self.node(graph, todo[done], scope, depth))

    def node(self, graph: Graph, proto: NodeProto, scope: Scope, depth: int) -> Node:
        domain, op, name = domain_of(proto.domain), proto.op_type, proto.name
        if not (isinstance(domain, str) and isinstance(op, str) and isinstance(name, str)):
            raise ModelError(f"the model is corrupt: node {name!r} has a name that is not UTF-8")
        inputs = [scope[read] if read else None for read in proto.input]
        attrs = {}
        for attribute in proto.attribute:
            if not attribute.ref_attr_name:
                attrs[attribute.name] = self.attribute(attribute, scope, depth)
            elif attribute.ref_attr_name in self.references:
                attrs[attribute.name] = self.references[attribute.ref_attr_name]
        is_call = (domain, op, proto.overload) in self.model.functions
        found = self.schema(domain, op)
        node = Node(domain, op, inputs, attrs, None if is_call and domain else found, graph)
        node.name, node.proto = name, proto
        node.outputs = [self.define(output, graph, scope, node) for output in proto.output]
        if node.schema is not None:
            _check_signature(node, node.schema)
            if node.kind == "Constant":
                node.y.hold(constant_of(node))
        return node

    def attribute(self, proto: AttributeProto, scope: Scope, depth: int) -> Any:
        kind = proto.type or _untyped_kind(proto)
        if kind in schema.PLAIN_ATTRIBUTES:
            return schema.PLAIN_ATTRIBUTES[kind](proto)
        if kind == AttributeProto.TENSOR:
            return tensor.from_proto(proto.t, self.locate)
        if kind == AttributeProto.SPARSE_TENSOR:
            return tensor.from_sparse(proto.sparse_tensor, self.locate)
        if kind == AttributeProto.TENSORS:
            return [tensor.from_proto(item, self.locate) for item in proto.tensors]
        if kind == AttributeProto.GRAPH:
            return self.fill(Graph(self.model, proto.g), proto.g, scope, depth + 1)
        if kind == AttributeProto.GRAPHS:
            return [self.fill(Graph(self.model, g), g, scope, depth + 1) for g in proto.graphs]
        return proto  # types and the like pass through as they are


def _untyped_kind(proto: AttributeProto) -> int:
    """The first IR versions left the type out."""
    kinds = {"f": 1, "i": 2, "s": 3, "t": 4, "g": 5, "floats": 6, "ints": 7, "strings": 8}
    return next((kinds[field.name] for field, _ in proto.ListFields() if field.name in kinds), 0)


def _check_signature(node: Node, formal: schema.Schema) -> None:
    problem = ""
    if not formal.min_inputs <= len(node.inputs) <= formal.max_inputs:
        problem = f"cannot take {len(node.inputs)} inputs"
    elif not 1 <= len(node.outputs) <= formal.max_outputs:
        problem = f"cannot have {len(node.outputs)} outputs"
    for name in formal.required_attributes:
        if name not in node.attrs:
            problem = f"lacks the attribute {name!r}"
    if problem:
        raise ModelError(f"node {node.label!r} is not valid: {node.kind}-{node.version} {problem}")


def constant_of(node: Node) -> Tensor:
    """The value of a Constant node, whichever way it is spelled."""
    for name, content in node.attrs.items():
        if isinstance(content, Tensor):
            return content
        if name.startswith("value_string"):
            many = isinstance(content, list)
            proto = TensorProto(data_type=TensorProto.STRING, dims=[len(content)] if many else [])
            texts = content if many else [content]
            proto.string_data.extend(text.encode("utf-8", "surrogateescape") for text in texts)
            return tensor.from_proto(proto)
        if name.startswith(("value_int", "value_float")):
            return Tensor.of(np.array(content, np.int64 if "int" in name else np.float32))
    raise ModelError(f"node {node.label!r} is not valid: a Constant needs a value")


def _reads(node: NodeProto) -> Iterator[str]:
    """The names that a node needs from around it, also for its subgraphs."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        if attribute.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS, 0):
            for graph in (attribute.g, *attribute.graphs):
                own = {item.name for item in graph.input} | {t.name for t in graph.initializer}
                own |= {sparse.values.name for sparse in graph.sparse_initializer}
                own |= {name for inner in graph.node for name in inner.output}
                needed = [name for inner in graph.node for name in _reads(inner)]
                needed += [output.name for output in graph.output]
                yield from (name for name in needed if name not in own)


def _sorted(nodes: list[NodeProto], scope: Scope) -> list[NodeProto]:
    """An order that can run, as near to the given one as possible."""
    writers = {name: i for i, node in enumerate(nodes) for name in node.output}
    readers: list[list[int]] = [[] for _ in nodes]
    needs: list[set[int]] = [set() for _ in nodes]
    for i, node in enumerate(nodes):
        for name in _reads(node):
            if name in scope:
                continue
            if name not in writers:
                label = node.name or node.op_type
                raise ModelError(f"node {label!r} reads {name!r}, which nothing defines")
            if writers[name] not in needs[i]:
                needs[i].add(writers[name])
                readers[writers[name]].append(i)
    ready, order = [i for i, waits in enumerate(needs) if not waits], []
    while ready:
        order.append(i := heapq.heappop(ready))
        for reader in readers[i]:
            needs[reader].remove(i)
            if not needs[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        i, seen = next(i for i, waits in enumerate(needs) if waits), set()
        while i not in seen:
            seen.add(i)
            i = min(needs[i])
        label = nodes[i].name or nodes[i].output[0]
        raise ModelError(f"the graph has a cycle through node {label!r}")
    return [nodes[i] for i in order]
