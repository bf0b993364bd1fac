"""Ask onnx's own inference about an op that has no shape function here."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.protos import ModelProto, TypeProto, inference
from onnx_rewrite.graph.tensor import SMALL_BYTES
from onnx_rewrite.graph.writer import write_node


def types(node: Node) -> list[tuple[str, Any]]:
    unknown: list[tuple[str, Any]] = [(_container(node, i), None) for i in range(len(node.outputs))]
    if node.schema is None or any(value.dtype not in dtypes.CODES for value in node.operands):
        return unknown
    symbols: dict[Dim, str] = {}
    try:
        # Unless strict, it leaves out the types of a node that it objects to.
        found = inference.infer_shapes(_alone(node, symbols).SerializeToString())
    except (inference.InferenceError, IndexError, ValueError):  # the last two from C++'s containers
        return unknown
    by_name = {name: dim for dim, name in symbols.items()}
    for i, output in enumerate(ModelProto.FromString(found).graph.output):
        described = output.type.tensor_type
        if described.elem_type:
            shape = tuple(
                dim.dim_value if dim.HasField("dim_value") else by_name.get(dim.dim_param)
                for dim in described.shape.dim
            )
            ranked = described.HasField("shape") and all(
                dim.dim_value >= 0 for dim in described.shape.dim
            )
            unknown[i] = dtypes.NAMES.get(described.elem_type, ""), shape if ranked else None
    return unknown


def _alone(node: Node, symbols: dict[Dim, str]) -> ModelProto:
    """A model of this one node, with untyped outputs."""
    model = ModelProto(ir_version=max(node.graph.model.ir_version, 4))
    for domain, version in (node.graph.model.opsets | {node.domain: node.version}).items():
        model.opset_import.add(domain=domain, version=version)
    graph = model.graph
    write_node(node, proto := graph.node.add(), lambda *_: None)
    proto.input[:] = [f"in{i}" if value else "" for i, value in enumerate(node.inputs)]
    proto.output[:] = [f"out{i}" for i in range(len(node.outputs))]
    for name, value in zip(proto.input, node.inputs, strict=True):
        if value and value.const and value.const.nbytes <= SMALL_BYTES:
            graph.initializer.add(name=name).MergeFrom(value.const.to_proto())
        elif value:
            graph.input.add(name=name, type=_type_proto(value, symbols))
    for name in proto.output:
        graph.output.add(name=name)
    return model


def _container(node: Node, index: int) -> str:
    if node.schema is None:
        return ""
    wanted = node.schema.output_types[min(index, len(node.schema.output_types) - 1)]
    kinds = {name.partition("(")[0] for name in node.schema.dtypes_of(wanted)}
    return kinds.pop() if kinds in ({"seq"}, {"optional"}) else ""


def _type_proto(value: Value, symbols: dict[Dim, str]) -> TypeProto:
    proto = TypeProto()
    proto.tensor_type.elem_type = dtypes.CODES[value.dtype]
    if value.shape is not None:
        proto.tensor_type.shape.SetInParent()
        for dim in value.shape:
            slot = proto.tensor_type.shape.dim.add()
            if isinstance(dim, int):
                slot.dim_value = dim
            else:
                slot.dim_param = symbols.setdefault(dim, f"d{len(symbols)}")
    return proto
