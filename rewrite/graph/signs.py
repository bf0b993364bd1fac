"""Show that an integer tensor has no negative or large element, from how it is computed."""

from __future__ import annotations

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.model import Node, Value

_ALWAYS = frozenset({"Abs", "ArgMax", "ArgMin", "NonZero", "Relu", "Shape", "Size"})
_LIKE_FIRST = frozenset({
    "Cast", "Ceil", "Compress", "CumSum", "Expand", "Flatten", "Floor", "Gather", "GatherElements",
    "GatherND", "Identity", "ReduceMax", "ReduceMin", "ReduceSum", "Reshape", "Round", "Slice",
    "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
})  # fmt: skip
_LIKE_ALL = frozenset({"Add", "Concat", "Div", "Min", "Mul", "Sum"})
_MOST_READ = 1 << 24  # bytes of a constant


def nonnegative(value: Value | None, depth: int = 12) -> bool:
    """True only where it can be shown."""
    if value is None or depth == 0:
        return False
    if value.dtype == "bool" or value.dtype.startswith("uint"):
        return True
    if value.const is not None:
        return value.const.nbytes <= _MOST_READ and bool((value.numpy() >= 0).all())
    sym = value.sym if value.dtype != "float32" else None
    if sym is not None and all(item is not None and dims.nonnegative(item) for item in sym.flat):
        return True
    return value.producer is not None and _made_nonnegative(value, value.producer, depth - 1)


def _made_nonnegative(value: Value, node: Node, depth: int) -> bool:
    def holds(*indices: int) -> bool:
        return all(nonnegative(node.optional(index), depth) for index in indices)

    match node.kind:
        case "Max":
            return any(map(holds, range(len(node.inputs))))
        case "Mod":
            return holds(0 if node.attrs.get("fmod") else 1)
        case "Clip":
            return holds(1) and (node.optional(2) is None or holds(2))
        case "Range":
            return holds(0, 2)
        case "Where":
            return is_wrapped(node) or holds(1, 2)
        case "TopK":
            return value is not node.y
        case "ConstantOfShape":
            return "value" not in node.attrs or bool(node.attrs["value"].numpy().min() >= 0)
    if node.kind in _LIKE_ALL:
        return holds(*range(len(node.inputs)))
    return node.kind in _ALWAYS or (node.kind in _LIKE_FIRST and holds(0))


def is_wrapped(where: Node) -> bool:
    """`i + size if i < 0 else i`, which is not negative for any valid index."""
    test, raised, index = where.x.made_by("Less"), where.input(1).made_by("Add"), where.input(2)
    if test is None or raised is None or test.x is not index or index not in raised.inputs:
        return False
    return test.input(1).const is not None and not test.input(1).numpy().any()


def is_below(value: Value, limit: int) -> bool:
    """Whether each element is from 0 to just under `limit`, a number that every dtype holds."""
    if value.const is not None:
        return nonnegative(value) and bool((value.numpy() < limit).all())
    node = value.producer
    if node is None:
        return False
    if node.kind == "Mod":
        return nonnegative(value) and is_below(node.input(1), limit + 1)
    is_moved = node.kind in ("Cast", "Reshape", "ReduceSum", "Squeeze", "Unsqueeze")
    keeps_all = is_moved and dims.product(value.dims) == dims.product(node.x.dims)
    return keeps_all and is_below(node.x, limit)
