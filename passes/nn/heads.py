"""The parts that all kinds of attention share. Dims are [batch, heads, sequence, head size]."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Unknown, Value
from onnx_rewrite.passes.parts.precision import working_dtype
from onnx_rewrite.passes.parts.shaping import dims_of

_SWAP = (0, 2, 1, 3)


def by_head(b: Builder, x: Value, heads: int) -> Value:
    """[batch, sequence, hidden] as [batch, sequence, heads, head size]."""
    batch, length, _ = dims_of(x, 3)
    if heads <= 0 or x.size(2) % heads:
        raise Unknown(f"{x.name!r} cannot be split into {heads} heads")
    return b.reshape(x, [batch, length, heads, x.size(2) // heads])


def split_heads(b: Builder, x: Value, heads: int) -> Value:
    return b.transpose(by_head(b, x, heads), _SWAP)


def merge_heads(b: Builder, x: Value) -> Value:
    batch, heads, length, size = dims_of(x, 4)
    return b.reshape(b.transpose(x, _SWAP), [batch, length, heads * size])


def pieces(b: Builder, x: Value, widths: Sequence[int]) -> list[Value]:
    """`x` cut along its last axis."""
    if not x.rank or sum(widths) != x.size(-1) or min(widths) <= 0:
        raise Unknown(f"{x.name!r} cannot be cut into {list(widths)}")
    ends = np.cumsum(widths).tolist()
    return [b.slice(x, -1, end - width, end) for width, end in zip(widths, ends, strict=True)]


def after(b: Builder, past: Value | None, new: Value) -> Value:
    """The cache with the new keys or values at its end."""
    if past is None or dims_of(past, 4)[2] == 0:
        return new
    return past if dims_of(new, 4)[2] == 0 else b.Concat(past, new, axis=2)


def per_query_head(b: Builder, x: Value, heads: Dim) -> Value:
    """Keys or values, each repeated for the query heads that share it."""
    if x.dims[1] == heads:
        return x
    if not isinstance(heads, int) or not x.size(1) or heads % x.size(1):
        raise Unknown(f"{heads} query heads cannot share {x.dims[1]} heads")
    return b.Gather(x, np.arange(heads) // (heads // x.size(1)), axis=1)


def query_positions(b: Builder, count: Dim, start: Dim | Value) -> Value:
    """A column of positions. A `start` for each sample of the batch makes it 4-D."""
    column = b.Unsqueeze(b.ramp(count), [1])
    if isinstance(start, Value):
        return column + per_sample(b, start)
    return column if start == 0 else column + start


def per_sample(b: Builder, numbers: Value) -> Value:
    """A vector with a number for each sample, ready to broadcast against scores."""
    dims_of(numbers, 1)
    return b.Unsqueeze(b.cast(numbers, "int64"), [1, 2, 3])


def penalty(b: Builder, allowed: Sequence[Value], dtype: str, fill: float = -math.inf) -> Value:
    """What to add to the scores: 0 where all the conditions hold, and `fill` elsewhere."""
    return b.Where(functools.reduce(b.And, allowed), b.const(0, dtype), b.const(fill, dtype))


class Scores(NamedTuple):
    """The stages from the product of queries and keys to what the softmax takes."""

    raw: Value
    capped: Value
    biased: Value


def score(
    b: Builder, q: Value, k: Value, bias: Value | None, scale: float | None, softcap: float = 0
) -> Scores:
    dtype, heads = working_dtype(q), dims_of(q, 4)[1]
    dims_of(k, 4)
    if scale is None:
        scale = 1 / math.sqrt(q.size(3) or 1)
    keys = b.transpose(per_query_head(b, b.cast(k, dtype), heads), (0, 1, 3, 2))
    raw = (b.cast(q, dtype) * scale) @ keys
    capped = b.Tanh(raw / softcap) * softcap if softcap > 0 else raw
    return Scores(raw, capped, capped if bias is None else capped + bias)


def mix(b: Builder, weights: Value, v: Value) -> Value:
    dims_of(v, 4)
    return weights @ per_query_head(b, b.cast(v, weights.dtype), weights.dims[1])


def rotate(b: Builder, x: Value, cos: Value, sin: Value, interleaved: bool) -> Value:
    """Turn the leading pairs of the last axis of `x`, one for each column of `cos` and `sin`."""
    size, half = x.size(-1), cos.size(-1)
    if not 0 < 2 * half <= size or sin.size(-1) != half:
        raise Unknown(f"the caches do not fit heads of size {size}")
    if interleaved:
        real, imaginary = (b.slice(x, -1, start, 2 * half, 2) for start in (0, 1))
    else:
        real, imaginary = (b.slice(x, -1, start, start + half) for start in (0, half))
    parts = [real * cos - imaginary * sin, real * sin + imaginary * cos]
    if 2 * half < size:
        parts.append(b.slice(x, -1, 2 * half, size))
    joined = b.Concat(*parts, axis=x.rank - 1)
    if not interleaved:
        return joined
    order = np.arange(size)
    order[: 2 * half] = order[: 2 * half].reshape(2, half).T.ravel()
    return b.Gather(joined, order, axis=x.rank - 1)


def rotate_heads(
    b: Builder, x: Value, cos: Value, sin: Value, heads: int, interleaved: bool
) -> Value:
    """Rotate a 3-D or 4-D `x` by angles of the dims [batch, sequence, pairs]."""
    dims_of(cos, 3)
    dims_of(sin, 3)
    wide, cos, sin = (b.cast(each, working_dtype(x)) for each in (x, cos, sin))
    if x.rank == 4:
        turned = rotate(b, wide, b.Unsqueeze(cos, [1]), b.Unsqueeze(sin, [1]), interleaved)
        return b.cast(turned, x.dtype)
    cos, sin = b.Unsqueeze(cos, [2]), b.Unsqueeze(sin, [2])
    turned = rotate(b, by_head(b, wide, heads), cos, sin, interleaved)
    return b.cast(b.reshape(turned, [*turned.dims[:2], x.size(2)]), x.dtype)


def take_per_sample(b: Builder, x: Value, axis: int, indices: Value) -> Value:
    """A Gather along `axis` with its own row of `indices` for each sample of the batch."""
    order = [0, axis, *(i for i in range(1, x.rank) if i != axis)]
    moved = b.transpose(x, order)
    batch, length, *rest = moved.dims
    if dims.same(batch, 1) is not True:
        indices = indices + b.Unsqueeze(b.ramp(batch), [1]) * length
    taken = b.Gather(b.reshape(moved, [batch * length, *rest]), indices)
    return b.transpose(taken, np.argsort(order).tolist())
