"""Cut, join and pad tensors, without a node where there is nothing to do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Dim, Shape
from onnx_rewrite.graph.model import Unknown, Value

Widths = Mapping[int, tuple[Dim, Dim]]  # before and after, by axis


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


def pad(b: Builder, x: Value, widths: Widths, fill: Any = None, mode: str | None = None) -> Value:
    """A Pad, unless there is nothing to do. Widths may be negative or dynamic."""
    pads = [widths.get(axis, (0, 0))[side] for side in (0, 1) for axis in range(x.rank)]
    if all(width == 0 for width in pads):
        return x
    return b.Pad(x, pads=pads, constant_value=fill, mode=mode)


def dims_of(x: Value, rank: int) -> Shape:
    if x.rank != rank:
        raise Unknown(f"{x.name!r} has rank {x.rank}, not {rank}")
    return x.dims
