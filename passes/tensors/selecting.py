"""Small steps that the lowerings of indexing and of control flow share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnx_rewrite.graph import dims, signs
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Value

_WHERE_DTYPES = ("float16", "float32", "float64", "int32", "int64", "uint8")  # in onnxruntime


def select(b: Builder, condition: Value, yes: Any, no: Any) -> Value:
    """A Where that onnxruntime runs, whatever the dtype. One side may be a number."""
    dtype = (yes if isinstance(yes, Value) else no).dtype
    wide = dtype if dtype in _WHERE_DTYPES or "float" in dtype else "int64"
    sides = (b.cast(side, wide) if isinstance(side, Value) else side for side in (yes, no))
    return b.cast(b.Where(condition, *sides), dtype)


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


def split(b: Builder, x: Value, axis: int, sizes: Sequence[Dim]) -> list[Value]:
    if len(sizes) <= 1:
        return [x] * len(sizes)
    return b.multi("Split", len(sizes), x, list(sizes), axis=axis)


def concat(b: Builder, parts: Sequence[Value], axis: int) -> Value:
    return parts[0] if len(parts) == 1 else b.Concat(*parts, axis=axis)


def unstack(b: Builder, x: Value, axis: int) -> list[Value]:
    axis = x.axis(axis)
    return [b.Squeeze(part, [axis]) for part in split(b, x, axis, [1] * x.size(axis))]


def stack(b: Builder, parts: Sequence[Value], axis: int) -> Value:
    axis = axis if axis >= 0 else axis + parts[0].rank + 1
    return concat(b, [b.Unsqueeze(part, [axis]) for part in parts], axis)


def flattened(b: Builder, x: Value) -> Value:
    return b.reshape(x, [dims.product(x.dims)])
