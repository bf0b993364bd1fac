"""Arithmetic on indices, for the lowerings that gather."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_rewrite.graph import dims, signs
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Value


def positions(b: Builder, count: Dim, axis: int, rank: int) -> Value:
    """0, 1, ... along one axis of a tensor whose other dims are 1."""
    ramp, others = b.ramp(count), [i for i in range(rank) if i != axis]
    return b.Unsqueeze(ramp, others) if others else ramp


def wrapped(b: Builder, indices: Value, sizes: Dim | list[Dim]) -> Value:
    """The indices as int64, counted from the front."""
    indices = b.cast(indices, "int64")
    if signs.nonnegative(indices):
        return indices
    return b.Where(b.Less(indices, 0), b.Add(indices, sizes), indices)


def along(b: Builder, vector: Value, axis: int, rank: int) -> Value:
    """A vector that broadcasts along that axis of a tensor of that rank."""
    return b.Unsqueeze(vector, list(range(1, rank - axis))) if axis < rank - 1 else vector


def taps(b: Builder, count: Dim, stride: int, kernel: int, dilation: int = 1) -> Value:
    """The indices under each of `count` sliding windows, as [count, kernel]."""
    return b.Unsqueeze(b.ramp(count) * stride, [1]) + np.arange(kernel) * dilation


def clamp(b: Builder, x: Value, low: Any, high: Any) -> Value:
    return b.Min(b.Max(x, low), high)


def folded_back(b: Builder, index: Value, size: Dim | Value, mode: str) -> Value:
    """The element that stands at an int64 index beyond the ends: edge, wrap, reflect, or
    mirror, which repeats the last element where it turns."""
    if mode == "edge":
        return clamp(b, index, 0, size - 1)
    if mode == "wrap":
        return _modulo(b, index, size)
    period = 2 * size
    if mode == "reflect":
        period = b.Max(period - 2, 1) if isinstance(period, Value) else dims.maximum(period - 2, 1)
    phase = _modulo(b, index, period)
    return b.Min(phase, b.Sub(period if mode == "reflect" else period - 1, phase))


def _modulo(b: Builder, index: Value, period: Dim | Value) -> Value:
    """Never negative, though Div truncates."""
    rest = index - index / period * period
    return b.Where(rest < 0, rest + period, rest)
