"""Upper bounds of sizes and counts that are only known when the model runs."""

from __future__ import annotations

import math

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim, Expr
from onnx_rewrite.graph.model import Node, Value

_SELECTING = frozenset({
    "Expand", "Flatten", "Gather", "Identity", "ReduceMax", "Reshape", "Slice", "Squeeze",
    "Unsqueeze",
})  # fmt: skip
_MOST_READ = 1 << 16  # elements of a constant


def upper(dim: Dim) -> float:
    """The most that a dim can be; infinite where only the range of its type limits it."""
    if isinstance(dim, int):
        return dim
    high = dims.bounds(dim)[1]
    # Intervals lose that n - max(n - 5, 0) is at most 5.
    caps = [cap for cap in _numbers(dim) if cap < high and dims.at_most(dim, cap)]
    high = min(caps, default=high)
    is_open = high >= dims.ENDLESS // 2 or any(
        a.high >= dims.ENDLESS - 1 for a in dims.symbols(dim)
    )
    return math.inf if is_open and not caps else high


def _numbers(dim: Dim) -> set[int]:
    found = {abs(dims.offset(dim))}
    for atom in dims.atoms(dim):
        for arg in atom.args if atom.kind == "max" else ():
            found |= _numbers(arg)
    return found


def largest(value: Value | None, depth: int = 24) -> float:
    """The most that an element of an integer or boolean tensor can be."""
    if value is None or depth == 0:
        return math.inf
    if value.const is not None:
        is_readable = 0 < value.const.size <= _MOST_READ and "float" not in value.dtype
        return int(value.numpy().max()) if is_readable else math.inf
    if value.dtype == "bool":
        return 1
    if not value.dtype.startswith("int"):
        return math.inf
    items = [None] if value.sym is None else list(value.sym.flat)
    if all(isinstance(item, int | Expr) for item in items):
        most = max((upper(item) for item in items if item is not None), default=math.inf)
        if most < math.inf:
            return most
    return math.inf if value.producer is None else _largest_made(value.producer, depth - 1)


def _largest_made(node: Node, depth: int) -> float:
    def of(*values: Value) -> list[float]:
        return [largest(value, depth) for value in values]

    if node.kind in _SELECTING or (node.kind == "Cast" and node.y.dtype == "int64"):
        return largest(node.x, depth)
    match node.kind:
        case "Min":
            return min(of(*node.operands))
        case "Max" | "Concat":
            return max(of(*node.operands))
        case "Where":
            return max(of(*node.operands[1:]))
        case "Add":
            return sum(of(*node.operands))
        case "Sub" if node.input(1).const is not None and node.input(1).numpy().size == 1:
            return largest(node.x, depth) - int(node.input(1).numpy().item())
        case "ReduceMin":
            is_whole = node.y.shape is not None and dims.product(node.y.dims) == 1
            joined = node.x.made_by("Concat") if is_whole else None
            return min(of(*(joined.operands if joined else [node.x])))
        case "ReduceSum" if node.x.shape is not None:
            each = largest(node.x, depth)
            return each * upper(dims.product(node.x.dims)) if each > 0 else 0
    return math.inf
