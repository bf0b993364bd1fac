"""What the condition of one unrolled step of a loop is known to be."""

from __future__ import annotations

import math

from onnx_rewrite.graph import flow
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.parts.bounds import largest

_DEPTH = 12
_COPIES = ("Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_LOGIC = (*_COPIES, "And", "If", "Not", "Or", "Where")
# Each as `low < high` or its negation: which operand is `low`, and whether it is negated.
_ORDERS = {
    "Less": (0, False), "Greater": (1, False), "GreaterOrEqual": (0, True), "LessOrEqual": (1, True)
}  # fmt: skip


def decided(condition: Value | None, depth: int = _DEPTH) -> bool | None:
    """Whether it holds, where one of its tests settles that though the data decides the others."""
    known = flow.truth(condition)
    if known is not None or not condition or not condition.producer or not depth:
        return known
    node = condition.producer
    if node.kind in _ORDERS:
        first, is_negated = _ORDERS[node.kind]
        low = node.input(first).symbolic()
        if low is None or low.size != 1 or not isinstance(least := low.flat[0], int):
            return None
        return is_negated if least >= largest(node.input(1 - first)) else None
    parts = [decided(part, depth - 1) for part in _parts(node, condition)]
    match node.kind, parts:
        case "Not", [bool(part)]:
            return not part
        case "And", _ if False in parts:
            return False
        case "Or", _ if True in parts:
            return True
        case "If" | "Where", [taken, yes, no]:
            return yes if taken or yes == no else no if taken is False else None
    return parts[0] if len(set(parts)) == 1 else None


def counts(condition: Value | None, depth: int = _DEPTH) -> bool:
    """Whether it compares a counter or a size with a bound, so that a later step may settle it."""
    if condition is None or not depth or (node := condition.producer) is None:
        return False
    if node.kind in (*_ORDERS, "Equal"):
        return node.x.dtype.startswith("int") and all(
            value.symbolic() is not None or largest(value) < math.inf for value in node.operands
        )
    return any(counts(part, depth - 1) for part in _parts(node, condition))


def _parts(node: Node, result: Value) -> list[Value]:
    if node.kind not in _LOGIC or node.x.dtype != "bool":
        return []
    if node.kind == "If":  # as torch exports `and`, `or` and `break`
        branches = node.attrs["then_branch"], node.attrs["else_branch"]
        return [node.x, *(branch.outputs[node.outputs.index(result)] for branch in branches)]
    return [node.x] if node.kind in _COPIES else node.operands
