"""Tell plain shape computations from tensors.

Relax does not make a tensor of a Shape. It keeps a symbolic list ("shape") or scalar ("dim")
for as long as only the few ops below touch it, and only such a list can give a Reshape or
an Expand its dynamic dims. Relay takes the same chains, so this analysis runs for every target.
"""

from __future__ import annotations

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.analysis import Fact
from onnx_rewrite.graph.model import Node, Value

symbolic: Fact[str] = Fact("symbolic", "")  # "shape", "dim", or empty for a tensor

_FOLDED = frozenset({
    "Add", "Cast", "Div", "Equal", "Gather", "Identity", "Mul", "Neg", "Reshape", "Squeeze", "Sub",
    "Transpose", "Unsqueeze", "Where",
})  # fmt: skip
_BINARY = frozenset({
    "Add", "And", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Greater",
    "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Mul", "Or", "Pow", "Sub", "Xor",
})  # fmt: skip
_COMPUTED = _FOLDED | _BINARY | {
    "Abs", "BitwiseNot", "Concat", "Log", "Max", "Mean", "Min", "Range", "Sum",
}  # fmt: skip
_SYMBOLIC = frozenset({
    "Add", "Concat", "Div", "Gather", "Identity", "Mul", "Neg", "Reshape", "Shape", "Slice",
    "Squeeze", "Sub", "Unsqueeze", "Where",
})  # fmt: skip


def is_settled(value: Value) -> bool:
    """Constant, or computed from constants and static shapes."""
    return value.const is not None or (value.sym is not None and dims.is_static(value.sym.flat))


def is_folded(value: Value, depth: int = 12) -> bool:
    """Whether the importer makes a constant of the value. It does so for fewer than are settled."""
    node = value.producer
    if value.const is not None or node is None or not depth or not is_settled(value):
        return value.const is not None
    if node.kind in ("Cast", "Slice", "ConstantOfShape", "Equal") and symbolic(node.x) == "shape":
        return node.kind == "Equal" or (is_settled(node.x) and value.rank == 1)
    return node.kind in _FOLDED and all(is_folded(v, depth - 1) for v in node.operands)


def is_constant(value: Value, depth: int = 12) -> bool:
    """Whether the importer makes a constant of the value, be it one too large for us to fold."""
    node = value.producer
    if is_folded(value):
        return True
    if node is None or not depth:
        return False
    is_vector = node.kind == "ConstantOfShape" and len(value.shape or ()) == 1
    return (is_vector or node.kind in _COMPUTED) and all(
        is_constant(operand, depth - 1) for operand in node.operands
    )


def is_taken_for_constant(part: Value) -> bool:
    """Whether an op on two operands reads this result of a Split or TopK with nothing computed
    beside it. Inside a branch, the importer then tries to fold that op."""
    return any(
        all(is_constant(value) or value.made_by("Split", "TopK") for value in user.operands)
        for user in part.uses
        if user.kind in _BINARY
    )


def analyse(node: Node) -> bool:
    if node.kind not in _SYMBOLIC:
        return False
    return symbolic.set(node.y, "" if node.error else _kind(node))


def _kind(node: Node) -> str:
    op, (x, *rest) = node.op, node.operands
    if op == "Shape":
        return "shape"
    if op != "Concat" and not any(map(symbolic, node.operands)):
        return ""
    if op in ("Add", "Sub", "Mul", "Div", "Neg"):
        return "dim" if all(_is(value, "dim", 0) for value in node.operands) else ""
    if op == "Concat":
        return "shape" if all(_is(value, "shape", 1) for value in node.operands) else ""
    if op == "Where":
        return "shape" if is_settled(x) and all(_is(value, "shape", 1) for value in rest) else ""
    if not all(map(is_settled, rest)) or node.y.shape is None:
        return ""
    step = symbolic(x), op, node.y.rank
    if op == "Identity" or (step == ("shape", "Reshape", 1) and node.arg("shape") == [-1]):
        return symbolic(x)
    if step in (("shape", "Gather", 0), ("shape", "Squeeze", 0)):
        return "dim"
    return "shape" if step in (("shape", "Slice", 1), ("dim", "Unsqueeze", 1)) else ""


def _is(value: Value, kind: str, rank: int) -> bool:
    return symbolic(value) == kind or (
        is_settled(value) and value.dtype == "int64" and value.rank == rank
    )
