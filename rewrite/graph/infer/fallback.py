"""Ask onnx's own inference: about an op that has no shape function here, and whether a node of the
input is valid."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.graph import dtypes, signature, validity
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import MAX_SYMBOLIC, Node, Value
from onnx_rewrite.graph.protos import ModelProto, TypeProto, inference
from onnx_rewrite.graph.tensor import SMALL_BYTES
from onnx_rewrite.graph.writer import write_node

_NEED_DIMS = ("Resize", "Upsample")  # an empty operand of theirs stands for none
# Rules lower a Gemm of any rank, and a training BatchNormalization that lacks its statistics.
_NOT_ASKED = (*_NEED_DIMS, "Gemm", "BatchNormalization")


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


def objection(node: Node) -> str:
    """What onnx has against a node's attributes and lists, given only its operands' ranks.

    Our shape functions take these to be valid, and judge the dims.
    """
    has_choices = node.attrs or node.kind in validity.LIST_OPERANDS or node.kind == "Trilu"
    if not has_choices or node.schema is None or node.subgraphs or node.kind in _NOT_ASKED:
        return ""
    operands = node.operands
    if any(value.dtype not in dtypes.CODES or value.shape is None for value in operands):
        return ""
    ranks = [v and (v.const.key if v.const and _is_list(v) else v.rank) for v in node.inputs]
    key = "objection", node.schema, signature.attributes(node), len(node.outputs), *ranks
    known = node.graph.model.inferred
    if key not in known:
        known[key] = [""]
        try:
            if not validity.misshapen_lists(node):  # a rule repairs those
                inference.infer_shapes(_alone(node, None).SerializeToString(), strict_mode=True)
        except (inference.InferenceError, IndexError, ValueError) as error:
            known[key] = [str(error).rpartition("Error] ")[2].strip().rstrip(".")]
    return str(known[key][0])


def _is_list(value: Value) -> bool:
    return value.dtype == "int64" and value.const is not None and value.const.size <= MAX_SYMBOLIC


def _alone(node: Node, symbols: dict[Dim, str] | None) -> ModelProto:
    """A model of this one node, with untyped outputs. Without `symbols` it has no dims."""
    model = ModelProto(ir_version=max(node.graph.model.ir_version, 4))
    for domain, version in (node.graph.model.opsets | {node.domain: node.version}).items():
        model.opset_import.add(domain=domain, version=version)
    graph = model.graph
    write_node(node, proto := graph.node.add(), lambda *_: None)
    proto.input[:] = [f"in{i}" if value else "" for i, value in enumerate(node.inputs)]
    proto.output[:] = [f"out{i}" for i in range(len(node.outputs))]
    for name, value in zip(proto.input, node.inputs, strict=True):
        is_shown = value and (symbols is not None or _is_list(value))
        if is_shown and value and value.const and value.const.nbytes <= SMALL_BYTES:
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


def _type_proto(value: Value, symbols: dict[Dim, str] | None) -> TypeProto:
    proto = TypeProto()
    proto.tensor_type.elem_type = dtypes.CODES[value.dtype]
    if value.shape is not None:
        proto.tensor_type.shape.SetInParent()
        for dim in value.shape:
            slot = proto.tensor_type.shape.dim.add()
            if symbols is None:
                continue
            if isinstance(dim, int):
                slot.dim_value = dim
            else:
                slot.dim_param = symbols.setdefault(dim, f"d{len(symbols)}")
    return proto
