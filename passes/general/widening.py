"""Compute in a wider dtype where an importer lacks an op for the narrow one."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Tensor

# Each holds every value of the narrow type.
_WIDER = {
    "float16": ["float32"], "bool": ["int32"], "uint32": ["int64", "float64"],
    **{narrow: ["int32", "float32"] for narrow in ("int8", "uint8", "int16", "uint16")},
    "int32": ["int64", "float64"],
}  # fmt: skip
# Their result depends on the type's width, or they would compute something else on floats.
_TIED_TO_TYPE = schema.RANDOM_OPS | {"BitShift", "BitCast", "Cast", "CastLike", "Constant"}
_ONLY_AS_INTEGERS = frozenset({"Add", "Sub", "Mul", "Div", "Mod", "MatMul", "Gemm", "Einsum"})


def _widened(b: Site, node: Node, wide: str) -> list[Value]:
    """The node on operands of `wide` for all that share the type of its first, cast back."""
    formal = node.schema
    if formal is None or wide not in formal.dtypes_of(formal.input_type(0)):
        raise Unknown(f"the op does not take {wide}")
    inputs = [
        b.cast(value, wide) if value and formal.input_type(i) == formal.input_type(0) else value
        for i, value in enumerate(node.inputs)
    ]
    return [
        b.cast(new, old.dtype)
        for new, old in zip(b.remake(node, *inputs), node.outputs, strict=False)
    ]


@node_pass(
    "*",
    "legalise",
    "close",
    fires=[
        "(float16[3] x) => (y) { y = Elu(x) }",
        "opset 20 (bool[2,3] x) => (y) <int64[1] a = {1}> { y = ReduceMax(x, a) }",
    ],
)
def compute_in_wider_dtype(b: Site, node: Node) -> list[Value] | None:
    """Cast to a wider dtype, run the op, and cast back, where an importer gets the narrow one
    wrong."""
    if not any(defect.kind == "dtype" for defect in b.defects(node)):
        return None
    if node.subgraphs or node.op in _TIED_TO_TYPE or "Quant" in node.op or "QLinear" in node.op:
        return None
    for wide in _WIDER.get(node.x.dtype, ()):
        if node.op in _ONLY_AS_INTEGERS and dtypes.is_float(wide) != dtypes.is_float(node.x.dtype):
            continue
        try:
            results = _widened(b, node, wide)
        except Unknown:
            continue
        remade = next(made for made in reversed(b.nodes) if made.kind == node.kind)
        if not any(defect.kind == "dtype" for defect in b.defects(remade)):
            return results
    return None


@node_pass(
    "Cast",
    "legalise",
    fires=[
        "(float[2] x) => (y) <bfloat16[2] w = {16256, 16384}> { f = Cast<to = 1>(w) y = Add(x, f) }"
    ],
)
def store_bfloat16_as_float32(b: Site, node: Node) -> Value | None:
    """The importers cannot read a bfloat16 weight. Store one that is cast anyway as float32."""
    weight = node.x.const
    if weight is None or weight.dtype != "bfloat16" or node.y.dtype == "bfloat16":
        return None
    return b.cast(b.const(Tensor.lazy("float32", weight.shape, weight.numpy)), node.y.dtype)
