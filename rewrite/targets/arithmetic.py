"""Where TVM's arithmetic simplifier, which was written for indices, changes values of data.

It works on each kernel's expression, into which both importers write a scalar constant.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Iterator

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets.groups import FusionGroups

_STEPS = frozenset({
    "Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Round",
    "Shrink", "Sign", "ThresholdedRelu", "ArgMax", "ArgMin",
})  # fmt: skip
_KEEP_WHOLE_NUMBERS = frozenset({
    "Abs", "Add", "Cast", "Clip", "Concat", "Div", "Expand", "Flatten", "Gather", "Identity", "Max",
    "Min", "Mul", "Neg", "Pad", "ReduceMax", "ReduceMin", "ReduceSum", "Relu", "Reshape", "Slice",
    "Split", "Squeeze", "Sub", "Sum", "Tile", "Transpose", "Unsqueeze", "Where",
})  # fmt: skip
_MAGNIFYING = frozenset({"Ceil", "Div", "Floor", "Log", "Reciprocal", "Sign", "Sqrt"})
_KEEP_ZERO = frozenset({
    "Abs", "Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Mul", "Neg", "Relu",
    "Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze",
})  # fmt: skip
_SIGNS = {
    "Add": (1, 1), "Sub": (1, -1), "Neg": (-1,),
    **dict.fromkeys(("Cast", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice"), (1,)),
    **dict.fromkeys(("Squeeze", "Transpose", "Unsqueeze"), (1,)),
}  # fmt: skip
_BOUNDING = frozenset({"Abs", "Clip", "Max", "Min", "Mod", "Neg", "Relu", "Sub", "Where"})
_MOST_SEEN = 24
INDEX_DTYPES = ("int32", "int64")


def reaches_step(value: Value, also: Container[str] = ()) -> bool:
    """Whether it is rounded or compared, after plain arithmetic at most. Its last bit then decides
    whole units: `Floor(x / 7)` is one short at 21 where the quotient is a bit low."""
    todo = list(value.uses)
    for node in todo:
        is_truncated = node.kind == "Cast" and not dtypes.is_float(node.y.dtype)
        if node.kind in _STEPS or node.kind in also or is_truncated:
            return True
        if node.kind in _KEEP_WHOLE_NUMBERS and len(todo) < _MOST_SEEN:
            todo += (user for made in node.outputs for user in made.uses if user not in todo)
    return False


def is_magnified(value: Value) -> bool:
    """Whether a reader tells a tiny number from 0, so that an absolute error becomes large."""
    todo = list(value.uses)
    for node in todo:
        is_bool = node.kind in _STEPS | {"Cast"} and node.y.dtype == "bool"
        if is_bool or node.kind in _MAGNIFYING:
            constants = [v for v in node.operands if v.const is not None]
            if not any(node.kind == "Div" or v.numpy().all() for v in constants):
                return True
        elif node.kind in _KEEP_ZERO and len(todo) < _MOST_SEEN:
            todo += (user for user in node.y.uses if user not in todo)
    return False


def misused_scalar(node: Node) -> tuple[str, int]:
    """What the simplifier would make of a float constant of a Mul or a Div, and its place.

    "zero": `x * 0` and `0 / x` become 0. "divisor": `x / c` becomes `x * (1 / c)`, in Relay.
    """
    for index, value in enumerate(node.operands):
        if value.const is None or value.shape or value.dtype not in dtypes.FLOATS:
            continue
        number = abs(float(value.numpy()))
        if node.kind == "Mul" or index == 0:
            if number == 0:
                return "zero", index
        elif number and math.isfinite(number):
            is_extreme = value.dtype == "float32" and not 2.0**-126 <= number <= 2.0**126
            if is_extreme or (math.frexp(number)[0] != 0.5 and reaches_step(node.y)):
                return "divisor", index
    return "", 0


def _seen(value: Value) -> Value:
    while identity := value.made_by("Identity"):
        value = identity.x
    return value


def _is_same(a: Value, b: Value) -> bool:
    if a.const is not None and b.const is not None and a.shape == b.shape == ():
        return bool(a.numpy() == b.numpy())
    return _seen(a) is _seen(b)


def cancels(node: Node) -> bool:
    """Whether the simplifier would take this for `x - x`, `x == x` or `(x + y) - y` of floats, and
    so lose a NaN, or the rounding that the sum was there for."""
    if not dtypes.is_float(node.x.dtype):
        return False
    left, right = node.operands
    if node.kind == "Sub":
        for whole, part in ((left, right), (right, left)):
            total = _seen(whole).made_by("Add", "Sum")
            if total and any(_is_same(term, part) for term in total.operands):
                return True
    return left.const is None and _is_same(left, right)


def _wraps(node: Node) -> bool:
    """Whether its result may lie outside the bounds that the simplifier derives for it."""
    if dtypes.is_float(node.x.dtype) or dtypes.is_float(node.y.dtype) or node.x.dtype == "bool":
        return False
    is_computed = any(value.producer and value.const is None for value in node.operands)
    if node.kind in ("Add", "Sub", "Mul"):
        return is_computed and node.y.dtype not in INDEX_DTYPES
    if node.kind != "Cast" or node.y.sym is not None:
        return False
    if (node.x.dtype, node.y.dtype) == ("int64", "int32"):  # mostly of indices, which are small
        return node.x.made_by("Abs", "Add", "Max", "Min", "Mul", "Relu", "Sub") is not None
    low, high = dtypes.int_range(node.x.dtype)
    lowest, highest = (0, 1) if node.y.dtype == "bool" else dtypes.int_range(node.y.dtype)
    if lowest <= low and high <= highest:
        return False
    clip = _seen(node.x).made_by("Clip")
    if clip and len(clip.operands) == 3 and all(bound.const for bound in clip.operands[1:]):
        return not lowest <= clip.input(1).numpy().item() <= clip.input(2).numpy().item() <= highest
    return is_computed or not (low <= lowest and highest <= high)


def _fused_integer_ops(value: Value, groups: FusionGroups) -> Iterator[Node]:
    """Those that compute it in one expression."""
    fused = groups.upstream(value, lambda item: not dtypes.is_float(item.dtype))
    return filter(None, map(groups.inlined, fused if value.sym is None else ()))


def has_false_bounds(value: Value, groups: FusionGroups) -> bool:
    """Whether it is computed from integers that may have wrapped around. The simplifier holds that
    none do, and settles comparisons, extremes and quotients by that: an int8 cast to uint8 is
    below 128."""
    return value.dtype in INDEX_DTYPES and any(map(_wraps, _fused_integer_ops(value, groups)))


def cuts_bounds(cast: Node, groups: FusionGroups) -> bool:
    """Whether it wraps integers that have a bound. The simplifier keeps only those that are in the
    range of the new type too, and there may be just one: min(x, 0) as a bool is false."""
    if not _wraps(cast) or (cast.x.dtype, cast.y.dtype) == ("uint64", "int64"):
        return False  # the bounds themselves are int64
    return any(op.kind in _BOUNDING for op in _fused_integer_ops(cast.x, groups))


def _terms(value: Value, groups: FusionGroups, depth: int = 6) -> dict[Value, int]:
    """An integer as a sum of multiples of other values, without its constant part."""
    node = groups.inlined(value)
    if value.const is not None and not value.shape:
        return {}
    if not (depth and node and node.x.dtype in INDEX_DTYPES):
        return {value: 1}
    scalars = [v for v in node.operands if v.const is not None and not v.shape]
    if node.kind == "Mul" and len(scalars) == 1:
        parts = [(v, int(scalars[0].numpy())) for v in node.operands if v not in scalars]
    elif node.kind in _SIGNS:
        parts = list(zip(node.operands, _SIGNS[node.kind], strict=False))
    else:
        return {value: 1}
    total = Counter[Value]()
    for part, factor in parts:
        total.update({v: n * factor for v, n in _terms(part, groups, depth - 1).items()})
    return total


def scaled_sides(comparison: Node, groups: FusionGroups) -> list[Value]:
    """The operands that make it `a * n + b < 0`. Relay divides that by n, and drops or misreads
    b."""
    if comparison.x.dtype not in INDEX_DTYPES or comparison.y.sym is not None:
        return []
    sides = {value: _terms(value, groups) for value in comparison.operands}
    scales = [abs(scale) for terms in sides.values() for scale in terms.values()]
    is_mixed = 1 in scales and max(scales) > 1
    return [v for v, terms in sides.items() if is_mixed and set(terms.values()) - {1, -1}]
