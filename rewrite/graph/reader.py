"""Turn protos into the working graph, refusing what is not a valid model."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from onnx_rewrite.base import limits
from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.graph import header, ordering, schema, tensor
from onnx_rewrite.graph.flaws import Flaw, Flaws
from onnx_rewrite.graph.header import domain_of
from onnx_rewrite.graph.model import Graph, Model, Node, Value
from onnx_rewrite.graph.protos import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)
from onnx_rewrite.graph.tensor import Locate, Tensor

Scope = MutableMapping[str, Value]
_GRAPH_KINDS = (AttributeProto.GRAPH, AttributeProto.GRAPHS)
_LIST_KINDS = (AttributeProto.FLOATS, AttributeProto.INTS, AttributeProto.STRINGS)
_VARIADIC_OPS = ("Concat", "Einsum", "Max", "Mean", "Min", "SequenceConstruct", "Sum")
_VALUE_FIELDS = {"f": 1, "i": 2, "s": 3, "t": 4, "g": 5, "floats": 6, "ints": 7, "strings": 8}
_WHOLE_FOR_FLOAT = (
    (AttributeProto.INT, AttributeProto.FLOAT),
    (AttributeProto.INTS, AttributeProto.FLOATS),
)


def function_key(node: Node) -> tuple[str, str, str]:
    return node.domain, node.op, node.proto.overload if node.proto else ""


def read_model(proto: ModelProto, locate: Locate = tensor.inline_bytes) -> Model:
    if not proto.HasField("graph") or not proto.graph.output:
        raise ModelError("the model is incomplete: it has no graph, or a graph without outputs")
    model = Model(proto)
    header.read(model)
    model.functions = {(domain_of(f.domain), f.name, f.overload): f for f in proto.functions}
    reader = _Reader(model, model.opsets, locate)
    reader.fill(model.graph, proto.graph, {}, 0)
    has_subgraphs = False
    for node in model.graph.walk():
        node.id = next(model.node_ids)
        model.names.add(node.name)
        has_subgraphs = has_subgraphs or bool(node.subgraphs)
        for value in node.inputs:
            if value is not None:
                value.uses[node] = None
    for value in reader.blank_weights:
        value.name = model.fresh_name("weight")
    if has_subgraphs:
        _rename_shadows(model.graph, ())
    return model


def _rename_shadows(graph: Graph, around: tuple[set[str], ...]) -> None:
    """A value must not hide one of an outer graph, which a rewrite may come to need, or move up."""
    values = [*graph.inputs, *graph.initializers, *(v for node in graph for v in node.outputs)]
    for value in values if around else ():
        if value.name and any(value.name in names for names in around):
            graph.model.flaws.add(Flaw.NAME_SHADOWED, value.name)
            value.name = graph.model.fresh_name(value.name)
    around = (*around, {value.name for value in values})
    for node in graph:
        for subgraph in node.subgraphs:
            _rename_shadows(subgraph, around)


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
        self.flaws = model.flaws if reserve_names else Flaws()  # a function is written as it came
        self.blank_weights: list[Value] = []
        self.references: Mapping[str, Any] = {}
        self.dense_bytes = 0

    def fill(self, graph: Graph, proto: GraphProto, outer: Scope, depth: int) -> Graph:
        ordering.check_depth(depth)
        scope: Scope = ChainMap({}, outer) if depth else {}
        if not proto.name:
            self.flaws.add(Flaw.GRAPH_NAMELESS, "(subgraph)" if depth else "(model)")
        for info in proto.input:
            if not info.name and not depth:
                raise ModelError(f"input {len(graph.inputs)} of the model has no name")
            graph.inputs.append(self.define(info.name, graph, scope))
            graph.inputs[-1].info = info
        inputs = {value.name: value for value in graph.inputs}
        for name, weight in self.weights(proto).items():
            if name in inputs:
                inputs[name].default = weight
                continue
            graph.initializers[new := self.define(name, graph, scope).hold(weight)] = None
            if self.model.proto.ir_version == 3:
                self.flaws.add(Flaw.WEIGHT_NO_INPUT, name)
            if not name.strip() and all(info.name != name for info in proto.output):
                self.flaws.add(Flaw.WEIGHT_NAMELESS, name)
                self.blank_weights.append(new)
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

    def weights(self, proto: GraphProto) -> dict[str, Tensor]:
        listed = [(t.name, tensor.from_proto(t, self.locate)) for t in proto.initializer]
        listed += [(each.values.name, self.sparse(each)) for each in proto.sparse_initializer]
        weights: dict[str, Tensor] = {}
        for name, weight in listed:
            if name in weights:
                is_same = _is_same(weights[name], weight)
                self.flaws.add(Flaw.WEIGHT_REPEATED if is_same else Flaw.WEIGHT_DISPUTED, name)
            if (t := weight.proto) and t.HasField("raw_data") and _has_typed_data(t):
                self.flaws.add(Flaw.DATA_REPEATED, name)
            weights[name] = weight
        return weights

    def sparse(self, proto: SparseTensorProto) -> Tensor:
        weight = tensor.from_sparse(proto, self.locate)
        self.dense_bytes += weight.nbytes
        if self.dense_bytes > limits.DENSE_BYTES:
            raise ModelError(
                f"with {proto.values.name!r}, which is {weight}, the sparse tensors are past the "
                f"limit of {limits.DENSE_BYTES:,} bytes when dense"
            )
        return weight

    def define(self, name: str, graph: Graph, scope: Scope, producer: Node | None = None) -> Value:
        value = Value(name, graph, producer)
        if not isinstance(name, str):
            raise ModelError(f"the model is corrupt: the name {name!r} is not UTF-8 text")
        if name:
            if name in scope and scope[name].graph is graph:
                by = f", the second time by node {producer.label!r}" if producer else ""
                raise ModelError(f"the value {name!r} is defined twice{by}")
            scope[name] = value
            self.names.add(name)
        return value

    def output(self, name: str, graph: Graph, scope: Scope) -> Value:
        if name not in scope:
            raise ModelError(f"nothing defines the output {name!r}")
        value = scope[name]
        if value.graph is not graph:  # a subgraph has to produce its own outputs
            self.flaws.add(Flaw.OUTER_OUTPUT, name)
            node = Node("", "Identity", [value], {}, self.schema("", "Identity"), graph)
            value = Value(name, graph, node)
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
        for done in range(len(todo)):
            while (node := self.node(graph, todo[done], scope, depth)) is None:
                early = todo[done]
                todo[done:] = ordering.runnable(todo[done:], scope)
                self.flaws.add(Flaw.UNSORTED, _label(early))
            graph.link(node)

    def node(self, graph: Graph, proto: NodeProto, scope: Scope, depth: int) -> Node | None:
        """None if it reads what is not defined yet."""
        stated, op, name = proto.domain, proto.op_type, proto.name
        domain = domain_of(stated)
        if not (isinstance(domain, str) and isinstance(op, str) and isinstance(name, str)):
            raise ModelError(f"the model is corrupt: node {name!r} has a name that is not UTF-8")
        try:
            inputs = [scope[read] if read else None for read in proto.input]
        except KeyError:
            return None
        if not op:
            raise ModelError(f"node {_label(proto)!r} is not valid: it names no op")
        formal = self.schema(domain, op)
        if domain and (domain, op, proto.overload) in self.model.functions:
            formal = None
        attrs: dict[str, Any] = {}
        problem = ""
        for attribute in proto.attribute:
            key, kind = attribute.name, attribute.type or _untyped_kind(attribute)
            if attribute.ref_attr_name:
                if attribute.ref_attr_name in self.references:
                    attrs[key] = self.references[attribute.ref_attr_name]
                else:
                    self.flaws.add(Flaw.ATTRIBUTE_DANGLING, f"{_label(proto)}.{key}")
                continue
            if kind in _GRAPH_KINDS and not all(r in scope for r in ordering.reads(proto, depth)):
                return None
            flaw = _flaw_in(attribute, kind)
            if key in attrs:
                if attribute != next(a for a in proto.attribute if a.name == key):
                    raise ModelError(
                        f"node {_label(proto)!r} is not valid: "
                        f"it has the attribute {key!r} twice, with different values"
                    )
                flaw = Flaw.ATTRIBUTE_REPEATED
            attrs[key] = self.attribute(attribute, scope, depth)
            wanted = formal.attribute_types.get(key, kind) if formal else kind
            if wanted != kind:
                flaw = Flaw.ATTRIBUTE_MISTYPED
                if not _can_stand_for(attrs[key], kind, wanted):
                    problem = f"has the attribute {key!r} with the wrong type"
            if flaw:
                self.flaws.add(flaw, f"{_label(proto)}.{key}")
        if stated != domain:
            self.flaws.add(Flaw.LONG_DOMAIN, _label(proto))
        node = Node(domain, op, inputs, attrs, formal, graph)
        node.name, node.proto = name, proto
        node.outputs = [self.define(output, graph, scope, node) for output in proto.output]
        if not node.outputs and formal is None:  # rules count on a first output, if a nameless one
            node.outputs.append(Value("", graph, node))
        if formal is not None and (problem := problem or _signature_problem(node, formal)):
            if self.opsets.get(domain, 1) <= schema.newest_opsets()[domain]:
                raise ModelError(f"node {node.label!r} is not valid: {op}-{node.version} {problem}")
            node.schema = None  # a later version of the op than the installed onnx knows
        elif node.kind == "Constant":
            node.y.hold(constant_of(node))
        return node

    def attribute(self, proto: AttributeProto, scope: Scope, depth: int) -> Any:
        kind = proto.type or _untyped_kind(proto)
        if kind in schema.PLAIN_ATTRIBUTES:
            return schema.PLAIN_ATTRIBUTES[kind](proto)
        if kind == AttributeProto.TENSOR:
            return tensor.from_proto(proto.t, self.locate)
        if kind == AttributeProto.SPARSE_TENSOR:
            return self.sparse(proto.sparse_tensor)
        if kind == AttributeProto.TENSORS:
            return [tensor.from_proto(item, self.locate) for item in proto.tensors]
        if kind == AttributeProto.GRAPH:
            return self.fill(Graph(self.model, proto.g), proto.g, scope, depth + 1)
        if kind == AttributeProto.GRAPHS:
            return [self.fill(Graph(self.model, g), g, scope, depth + 1) for g in proto.graphs]
        if proto.HasField("t") or proto.HasField("g") or proto.tensors or proto.graphs:
            raise ModelError(f"the attribute {proto.name!r} is corrupt: it belies its type")
        return proto  # types and the like pass through as they are


def _label(proto: NodeProto) -> str:
    return proto.name or next(filter(None, proto.output), proto.op_type)


def _is_same(a: Tensor, b: Tensor) -> bool:
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return a.proto == b.proto if a.dtype == "string" else a.tobytes() == b.tobytes()


def _has_typed_data(t: TensorProto) -> bool:
    return bool(t.float_data or t.int32_data or t.int64_data or t.double_data or t.uint64_data)


def _flaw_in(proto: AttributeProto, kind: int) -> Flaw | None:
    if kind and not proto.type:
        return Flaw.ATTRIBUTE_UNTYPED
    if kind not in schema.PLAIN_ATTRIBUTES:
        return None
    filled = [field.name for field, _ in proto.ListFields() if field.name in _VALUE_FIELDS]
    if any(_VALUE_FIELDS[name] != kind for name in filled):
        return Flaw.ATTRIBUTE_OVERFULL
    return None if filled or kind in _LIST_KINDS else Flaw.ATTRIBUTE_UNSET


def _can_stand_for(content: Any, kind: int, wanted: int) -> bool:
    """Models built by hand guess an attribute's type from its value, as in `alpha=1`."""
    return (kind, wanted) in _WHOLE_FOR_FLOAT or (content == [] and wanted in _LIST_KINDS)


def _untyped_kind(proto: AttributeProto) -> int:
    """The first IR versions left the type out."""
    kinds = (_VALUE_FIELDS.get(field.name) for field, _ in proto.ListFields())
    return next(filter(None, kinds), 0)


def _signature_problem(node: Node, formal: schema.Schema) -> str:
    inputs = node.inputs
    if not formal.min_inputs <= len(inputs) <= formal.max_inputs:
        return f"cannot take {len(inputs)} inputs"
    if not 1 <= len(node.outputs) <= formal.max_outputs:
        return f"cannot have {len(node.outputs)} outputs"
    for index in formal.required if None in inputs else ():
        if node.optional(index) is None and node.op != "Resize":  # exporters leave out its roi
            return f"lacks the input {formal.inputs[index]!r}"
    if None in inputs and node.op in _VARIADIC_OPS:
        return f"lacks its input {inputs.index(None)}"
    if node.op == "Constant" and sum("value" in name for name in node.attrs) > 1:
        return f"has several values: {', '.join(node.attrs)}"
    for name in formal.required_attributes:
        if name not in node.attrs:
            return f"lacks the attribute {name!r}"
    return ""


def constant_of(node: Node) -> Tensor:
    """The value of a Constant node, whichever attribute holds it."""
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
