"""Turn the working graph back into protos."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from onnx_rewrite.graph import dtypes, unknown_fields
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.header import domain_of
from onnx_rewrite.graph.model import Graph, Model, Node, Value
from onnx_rewrite.graph.protos import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
)
from onnx_rewrite.graph.tensor import SMALL_BYTES, Tensor

# Gives a big tensor its bytes, or a reference to them. The flag is true for an initializer.
Place = Callable[[Tensor, TensorProto, bool], None]


def embed(tensor: Tensor, proto: TensorProto, is_initializer: bool = True) -> None:
    proto.raw_data = tensor.tobytes()


def write_model(model: Model, place: Place = embed) -> ModelProto:
    proto = ModelProto()
    copy_fields(model.proto, proto, {"graph", "opset_import", "functions"})
    proto.ir_version = model.ir_version
    declared = {domain_of(entry.domain): entry for entry in model.proto.opset_import}
    for domain, version in model.opsets.items():
        entry = proto.opset_import.add(domain=domain)
        if domain in declared:
            entry.MergeFrom(declared[domain])
        entry.version = version
    proto.functions.extend(model.functions.values())
    write_graph(model.graph, proto.graph, place)
    if proto.ir_version < 4 and any(graph.initializers for graph in model.graph.graphs()):
        proto.ir_version = 4  # the first in which a weight need not be an input
    return proto


def copy_fields(source: Any, target: Any, skipped: Iterable[str]) -> None:
    for field, content in source.ListFields():
        if field.name in skipped:
            continue
        if isinstance(content, str | bytes | int):
            setattr(target, field.name, content)
        else:
            getattr(target, field.name).MergeFrom(content)
    unknown_fields.copy(source, target)


def write_graph(graph: Graph, proto: GraphProto, place: Place = embed) -> None:
    if graph.proto is not None:
        rebuilt = {"node", "initializer", "sparse_initializer", "input", "output", "value_info"}
        copy_fields(graph.proto, proto, rebuilt)
    proto.name = proto.name or "graph"
    for value in graph.inputs:
        write_info(value, proto.input.add(), declared=graph.owner is None)
    for value in graph.outputs:
        write_info(value, proto.output.add())
    for value in (*graph.inputs, *graph.initializers):
        if (weight := value.const or value.default) is None:
            continue
        if weight.sparse is not None:
            _write_sparse(weight.sparse, proto.sparse_initializer.add(), value.name)
        else:
            _write_tensor(weight, proto.initializer.add(name=value.name), place, True)
    described = list(graph.initializers)
    for node in graph:
        write_node(node, proto.node.add(), place)
        described += node.outputs
    for value in described:
        if value.info is not None and not value.is_output:
            write_info(value, proto.value_info.add())


def write_info(value: Value, proto: ValueInfoProto, declared: bool = False) -> None:
    """What was declared for the value, corrected by what is certain unless `declared`."""
    if value.info is not None:
        proto.CopyFrom(value.info)
    proto.name = value.name
    if declared or value.dtype not in dtypes.CODES:
        return
    described = proto.type.tensor_type
    if not (value.is_output and value.graph.owner is None and described.elem_type):
        described.elem_type = dtypes.CODES[value.dtype]
    if value.shape is None:
        return
    if len(described.shape.dim) != len(value.shape) or not value.shape:
        described.shape.Clear()
        described.shape.SetInParent()
        for _ in value.shape:
            described.shape.dim.add()
    for slot, dim in zip(described.shape.dim, value.shape, strict=True):
        if not isinstance(dim, Expr):
            slot.dim_value = dim
        elif (atom := dim.atom) and atom.name and not slot.dim_param:
            slot.dim_param = atom.name
        elif slot.HasField("dim_value") and (slot.dim_value <= 0 or not value.is_output):
            slot.ClearField("dim_value")


def write_node(node: Node, proto: NodeProto, place: Place = embed) -> None:
    original = node.proto
    if original is not None:
        copy_fields(original, proto, ("input", "output", "attribute", "name", "domain"))
    else:
        proto.op_type = node.op
    if node.domain:
        proto.domain = node.domain
    if node.name:
        proto.name = node.name
    proto.input.extend([value.name if value else "" for value in node.inputs])
    proto.output.extend([value.name for value in node.outputs])
    for note in node.notes:
        _inherit(note, proto)
    if not node.attrs:
        return
    as_read = {a.name: a for a in original.attribute} if original is not None else {}
    types = node.schema.attribute_types if node.schema else {}
    for name, content in node.attrs.items():
        attribute, known = proto.attribute.add(), as_read.get(name)
        _write_attribute(content, attribute, types.get(name, known.type if known else 0), place)
        attribute.name = name
        if known and not isinstance(content, AttributeProto):
            unknown_fields.copy(known, attribute)
            if known.doc_string:
                attribute.doc_string = known.doc_string


def _inherit(note: NodeProto, proto: NodeProto) -> None:
    if note.doc_string and note.doc_string not in proto.doc_string:
        proto.doc_string = "\n".join(filter(None, (proto.doc_string, note.doc_string)))
    keys = {entry.key for entry in proto.metadata_props}
    proto.metadata_props.extend(entry for entry in note.metadata_props if entry.key not in keys)


def _write_attribute(content: Any, proto: AttributeProto, kind: int, place: Place) -> None:
    if isinstance(content, AttributeProto):
        proto.CopyFrom(content)
        return
    many = isinstance(content, list)
    items = content if many else [content]
    sample = items[0] if items else None
    if isinstance(sample, Tensor) and sample.sparse is not None:
        proto.type = AttributeProto.SPARSE_TENSOR
        _write_sparse(sample.sparse, proto.sparse_tensor, sample.sparse.values.name)
    elif isinstance(sample, Tensor) or kind == AttributeProto.TENSORS:
        proto.type = AttributeProto.TENSORS if many else AttributeProto.TENSOR
        for item in items:
            _write_tensor(item, proto.tensors.add() if many else proto.t, place, False)
    elif isinstance(sample, Graph) or kind == AttributeProto.GRAPHS:
        proto.type = AttributeProto.GRAPHS if many else AttributeProto.GRAPH
        for item in items:
            write_graph(item, proto.graphs.add() if many else proto.g, place)
    elif isinstance(sample, str) or kind == AttributeProto.STRINGS:
        encoded = [item.encode("utf-8", "surrogateescape") for item in items]
        if many:
            proto.type = AttributeProto.STRINGS
            proto.strings.extend(encoded)
        else:
            proto.type, proto.s = AttributeProto.STRING, encoded[0]
    elif kind in (AttributeProto.FLOAT, AttributeProto.FLOATS) or float in map(type, items):
        if many:
            proto.type = AttributeProto.FLOATS
            proto.floats.extend(items)
        else:
            proto.type, proto.f = AttributeProto.FLOAT, content
    elif many:
        proto.type = AttributeProto.INTS
        proto.ints.extend(items)
    else:
        proto.type, proto.i = AttributeProto.INT, content


def _write_tensor(tensor: Tensor, proto: TensorProto, place: Place, is_initializer: bool) -> None:
    tensor.describe(proto)
    if tensor.nbytes > SMALL_BYTES:
        place(tensor, proto, is_initializer)
    elif tensor.dtype != "string":
        proto.raw_data = tensor.tobytes()


def _write_sparse(source: SparseTensorProto, proto: SparseTensorProto, name: str) -> None:
    proto.CopyFrom(source)
    proto.values.name = name
