"""The numbers that a tensor can hold, from how it is computed. Nothing here guesses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Value

MOVING_OPS = frozenset({
    "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity",
    "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
})  # fmt: skip
_UNIT = {"Sigmoid": 0, "HardSigmoid": 0, "Tanh": -1, "Erf": -1, "Sign": -1}  # up to 1
_MOST_READ = 1 << 16  # bytes of a constant
_MOST_DEPTH = 12


class Range(NamedTuple):
    low: float
    high: float
    has_nan: bool = False

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)


def of(value: Value, depth: int = _MOST_DEPTH) -> Range:
    memo, key = value.graph.model.memo, ("range", value, depth)
    if key not in memo:
        memo[key] = _found(value, depth) or _of_dtype(value.dtype)
    found: Range = memo[key]
    return found


def _of_dtype(dtype: str) -> Range:
    if dtype == "bool":
        return Range(0, 1)
    return Range(*dtypes.int_range(dtype)) if "int" in dtype else Range(-math.inf, math.inf, True)


def _found(value: Value, depth: int) -> Range | None:
    if value.dtype not in dtypes.PLAIN:
        return None
    if value.const is not None:
        if not 0 < value.const.nbytes <= _MOST_READ:
            return None
        array = value.numpy()
        if np.isnan(array).any():
            return None
        return Range(array.min().item(), array.max().item())
    node = value.producer
    if node is None or node.schema is None or node.error or not depth:
        return None
    made = _made(node, depth - 1)
    if made is None or value.dtype == "bool":
        return None
    if value.dtype not in dtypes.FLOATS:
        whole = _of_dtype(value.dtype)
        fits = not made.has_nan and whole.low <= made.low and made.high <= whole.high
        return Range(math.floor(made.low), math.ceil(made.high)) if fits else None
    with np.errstate(over="ignore"):
        low, high = np.array([made.low, made.high], np.float64).astype(value.dtype).tolist()
    return Range(low, high, made.has_nan)


def _made(node: Node, depth: int) -> Range | None:
    """Before it is rounded or wrapped to its dtype."""
    kind = node.kind
    if kind in MOVING_OPS or kind == "Cast":
        return of(node.x, depth)
    if kind in _UNIT:
        return Range(_UNIT[kind], 1, of(node.x, depth).has_nan)
    if kind == "Softmax":
        return Range(0, 1, True)
    if kind in ("Floor", "Ceil", "Round", "Neg", "Abs", "Relu"):
        return _of_unary(kind, of(node.x, depth))
    if kind == "DequantizeLinear" and node.x.dtype in dtypes.INTS:
        scale = of(node.input(1), depth)
        most = max(-scale.low, scale.high) * 2 ** dtypes.BITS[node.x.dtype]
        return Range(-most, most) if scale.is_finite else None
    if kind == "Range" and all(of(value, depth).is_finite for value in node.operands):
        return _hull([of(value, depth) for value in node.operands[:2]])
    if kind == "Where":
        return _hull([_where_true(node, depth), of(node.input(2), depth)])
    if kind in ("Concat", "Min", "Max", "Clip"):
        parts = [of(value, depth) for value in node.operands]
        hull = _hull(parts)
        if kind == "Clip":  # its bounds may be attributes
            return hull._replace(low=-math.inf, high=math.inf) if node.attrs else hull
        pick = {"Min": min, "Max": max}.get(kind)
        ends = (pick(p.low for p in parts), pick(p.high for p in parts)) if pick else hull[:2]
        return Range(*ends, hull.has_nan)
    if kind in ("Add", "Sub", "Mul", "Div"):
        return _of_arithmetic(kind, of(node.x, depth), of(node.input(1), depth))
    return None


def _of_unary(kind: str, x: Range) -> Range:
    low, high = {
        "Neg": (-x.high, -x.low),
        "Abs": (0, max(-x.low, x.high)),
        "Relu": (max(x.low, 0), max(x.high, 0)),
    }.get(kind, (x.low - 1, x.high + 1))
    return Range(low, high, x.has_nan)


def _where_true(where: Node, depth: int) -> Range:
    """What `Where(x > c, x, ...)` takes of x: no NaN, and nothing below c."""
    x, test = where.input(1), where.x.made_by("Greater", "Less")
    whole = of(x, depth)
    if test is None or test.x is not x:
        return whole
    limit = of(test.input(1), depth)
    if test.kind == "Greater":
        return Range(max(whole.low, limit.low), max(whole.high, limit.low))
    return Range(min(whole.low, limit.high), min(whole.high, limit.high))


def _hull(parts: Sequence[Range]) -> Range:
    lows, highs, nans = zip(*parts, strict=True)
    return Range(min(lows), max(highs), any(nans))


def _of_arithmetic(kind: str, a: Range, b: Range) -> Range | None:
    if kind in ("Add", "Sub"):
        b = b if kind == "Add" else _of_unary("Neg", b)
        ends = [a.low + b.low, a.high + b.high]
        is_defined = not (math.isnan(a.low + b.high) or math.isnan(a.high + b.low))
    elif kind == "Mul":
        ends = [p * q for p in a[:2] for q in b[:2]]
        is_defined = all(p.is_finite or not q.low <= 0 <= q.high for p, q in ((a, b), (b, a)))
    elif b.low <= 0 <= b.high:
        return None
    else:
        ends, is_defined = [p / q for p in a[:2] for q in b[:2]], a.is_finite or b.is_finite
    return Range(min(ends), max(ends), a.has_nan or b.has_nan) if is_defined else None
