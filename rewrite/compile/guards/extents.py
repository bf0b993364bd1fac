"""Dims between which all elements of an integer tensor lie. Nothing here guesses."""

from __future__ import annotations

import functools
from typing import NamedTuple

from onnx_rewrite.graph import dims, dtypes, ranges
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Node, Value

_MOST_DEPTH = 8


class Extent(NamedTuple):
    low: Dim
    high: Dim

    def is_within(self, low: Dim, high: Dim) -> bool:
        return bool(dims.at_most(low, self.low) and dims.at_most(self.high, high))


def exact(value: Value) -> Extent | None:
    """Its least and its largest element, where the elements are known."""
    if value.const is not None:
        array = value.numpy()
        return Extent(int(array.min()), int(array.max())) if array.size else None
    items = [] if value.sym is None else list(value.sym.flat)
    if not items or any(item is None for item in items):
        return None
    return Extent(functools.reduce(dims.minimum, items), functools.reduce(dims.maximum, items))


def of(value: Value, depth: int = _MOST_DEPTH) -> Extent:
    memo, key = value.graph.model.memo, ("extent", value, depth)
    if key not in memo:
        node = value.producer
        found = exact(value) or (_made(node, depth - 1) if node and node.schema and depth else None)
        if found is None or not found.is_within(*dtypes.int_range(value.dtype)):  # it may wrap
            found = Extent(int(ranges.of(value).low), int(ranges.of(value).high))
        memo[key] = found
    extent: Extent = memo[key]
    return extent


def _made(node: Node, depth: int) -> Extent | None:
    kind = node.kind
    if kind in ("ArgMax", "ArgMin") and node.x.shape:
        return Extent(0, node.x.dims[node.arg("axis")] - 1)
    if kind in (*ranges.MOVING_OPS, "Cast"):
        return of(node.x, depth) if node.x.dtype in dtypes.INTS else None
    if kind not in ("Range", "Add", "Sub", "Mul", "Min", "Max"):
        return None
    parts = [of(value, depth) for value in node.operands]
    lows, highs = [part.low for part in parts], [part.high for part in parts]
    if kind == "Range":
        return Extent(lows[0], highs[1] - 1) if dims.at_most(1, lows[2]) else None
    if kind == "Add":
        return Extent(dims.total(lows), dims.total(highs))
    if kind == "Sub":
        return Extent(lows[0] - highs[1], highs[0] - lows[1])
    if kind == "Mul":
        is_rising = all(map(dims.nonnegative, lows))
        return Extent(lows[0] * lows[1], highs[0] * highs[1]) if is_rising else None
    # The limit comes last, and either operand bounds one end.
    if kind == "Min":
        return Extent(functools.reduce(dims.minimum, lows), highs[-1])
    return Extent(lows[-1], functools.reduce(dims.maximum, highs))
