"""Ask onnx's own inference about an op that has no shape function here."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.protos import NodeProto, TypeProto
from onnx_rewrite.graph.tensor import SMALL_BYTES
from onnx_rewrite.graph.writer import write_node


def types(node: Node) -> list[tuple[str, Any]]:
    unknown: list[tuple[str, Any]] = [(_container(node, i), None) for i in range(len(node.outputs))]
    if node.schema is None or any(value.dtype not in dtypes.CODES for value in node.operands):
        return unknown
    proto, symbols = NodeProto(), dict[Dim, str]()
    write_node(node, proto, lambda *_: None)
    proto.input[:] = [f"in{i}" if value else "" for i, value in enumerate(node.inputs)]
    proto.output[:] = [f"out{i}" for i in range(len(node.outputs))]
    given = {f"in{i}": value for i, value in enumerate(node.inputs) if value}
    contents = {
        name: value.const.to_proto().SerializeToString()
        for name, value in given.items()
        if value.const and value.const.nbytes <= SMALL_BYTES
    }
    try:
        found = node.schema.raw._infer_node_outputs(
            proto.SerializeToString(),
            {name: _type_proto(value, symbols) for name, value in given.items()},
            contents,
            {},
            node.graph.model.opsets,
            node.graph.model.ir_version,
        )
    except Exception:  # it raises whatever its C++ threw; none of it means more than "unknown"
        return unknown
    by_name = {name: dim for dim, name in symbols.items()}
    for i, name in enumerate(proto.output):
        described = TypeProto.FromString(found.get(name, b"")).tensor_type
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


def _container(node: Node, index: int) -> str:
    if node.schema is None:
        return ""
    wanted = node.schema.output_types[min(index, len(node.schema.output_types) - 1)]
    kinds = {name.partition("(")[0] for name in node.schema.dtypes_of(wanted)}
    return kinds.pop() if kinds in ({"seq"}, {"optional"}) else ""


def _type_proto(value: Value, symbols: dict[Dim, str]) -> bytes:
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
    return bytes(proto.SerializeToString())
