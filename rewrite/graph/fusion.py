"""What Relay fuses, as far as its VM then fails on dynamic dims."""

from __future__ import annotations

from onnx_rewrite.graph.infer.tensors import BROADCASTING, UNARY
from onnx_rewrite.graph.model import Node, Value

INLINED_DTYPES = ("float32", "float64", "int32", "int64", "bool")
_MOST_FUSED = 256  # Relay's own limit on the ops of a group
_COMPUTED = frozenset(f"{UNARY} {BROADCASTING}".split())
_FUSED = _COMPUTED | {
    "Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile",
    "Transpose", "Unsqueeze", "GatherND", "GatherElements", "Pad", "Resize",
}  # fmt: skip


def fuses_scalar(value: Value, depth: int = 16) -> bool:
    """Whether a reader of this value may end up in a group that takes a scalar from outside."""
    if not value.static:
        return False
    if value.const is not None:  # one reader alone has it written into its code
        return not value.shape and (len(value.uses) > 1 or value.dtype not in INLINED_DTYPES)
    node = value.producer
    if not value.shape or depth == 0:
        return True
    if node is None or node.kind not in _FUSED:
        return False
    return any(fuses_scalar(operand, depth - 1) for operand in node.operands)


def fuses_reshape(value: Value, seen: set[Value]) -> bool:
    """Whether a reader may be fused with a Reshape, which gives its dynamic dims new variables.

    Only the group's output binds those, so no op in the group may compute with them.
    """
    node = value.producer
    if node is None or node.kind not in _FUSED or value in seen:
        return False
    seen.add(value)
    if value.static and not value.blurred:
        return False
    if any(reader.kind not in _FUSED for reader in value.uses):  # then it is stored anyway
        return False
    if node.kind in ("Reshape", "Flatten"):
        return all(operand.const for operand in node.operands[1:])
    return len(seen) < _MOST_FUSED and any(fuses_reshape(v, seen) for v in node.operands)


def hazards(node: Node) -> list[Value]:
    """The operands that must not be fused with the node."""
    if node.y.static and not any(value.blurred for value in node.operands):
        return []
    is_moved = node.kind not in _COMPUTED and node.kind not in (
        "Concat",
        "Gather",
        "GatherND",
        "GatherElements",
    )
    data = list(dict.fromkeys(node.operands[: 1 if is_moved else None]))
    if is_moved and node.kind != "Slice" and not all(v.const for v in node.operands[1:]):
        return []  # an op with a computed shape is never fused
    found = [value for value in data if fuses_scalar(value)]
    dynamic = [value for value in data if not value.static or value.blurred]
    if len(dynamic) > 1 or node.kind not in _COMPUTED:
        found += (value for value in dynamic if fuses_reshape(value, set()))
    return found


def is_fenced(value: Value) -> bool:
    """Whether only Slices that end where the data says read it. Relay fuses nothing with those."""
    return all(
        (node.kind == "Unsqueeze" and not value.shape and is_fenced(node.y))
        or (node.kind == "Slice" and len(node.inputs) > 2 and node.input(2).symbolic() is None)
        for node in value.uses
    )


def stays_static(value: Value) -> bool:
    todo, seen = [value], {value}
    while todo:
        if not (item := todo.pop()).static or item.blurred:
            return False
        fresh = {made for node in item.uses for made in node.outputs} - seen
        seen |= fresh
        todo += fresh
    return True
