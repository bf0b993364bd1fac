"""Gathers, scatters, sorting, masks and running totals."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.probe.sketch import Sketch, generates


def _operand(s: Sketch, array: Array) -> str:
    return s.const(array) if s.chance(0.4) and not s.dynamic else s.feed(array)


def _negated(s: Sketch, indices: Array, sizes: int | Array) -> Array:
    """Some of the indices counted from the back, where the opset allows that."""
    allowed = s.chance(0.7) and s.opset >= 11
    return np.asarray(indices - sizes * s.data.integers(0, 1 + allowed, indices.shape))


def _reduction(s: Sketch, dtype: str) -> str | None:
    since = {"none": 16, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
    names = [name for name, opset in since.items() if opset <= s.opset]
    return s.pick(None, *(names[:3] if dtype == "bool" else names))


@generates("GatherElements Scatter ScatterElements", cases=16)
def elements(s: Sketch) -> None:
    shape, dtype = s.shape(1, 3), s.dtype()
    axis, is_part = s.axis(len(shape)), s.chance(0.4)
    part = [max(size - s.between(0, int(is_part)), 1) for size in shape]
    reduction = _reduction(s, dtype) if s.op == "ScatterElements" else None
    if s.op == "GatherElements" or reduction not in (None, "none"):
        part[axis] = s.dim(1, 5)
        indices = s.data.integers(0, shape[axis], part)
    else:  # no place may be written twice
        indices = np.argsort(s.data.random(part), axis)
    operands = [_operand(s, _negated(s, indices, shape[axis]).astype(s.pick("int64", "int32")))]
    operands += [s.input(part, dtype)] if s.op != "GatherElements" else []
    s.node(s.input(shape, dtype), *operands, axis=axis or None, reduction=reduction)


@generates("GatherND")
def gather_nd(s: Sketch) -> None:
    batch = s.shape(0, int(s.opset >= 12))
    indexed, rest = s.shape(1, 2), s.shape(0, 1)
    indices = s.data.integers(0, indexed, [*batch, *s.shape(0, 2), len(indexed)])
    places = _operand(s, _negated(s, indices, np.array(indexed)).astype(s.dtype(1)))
    s.node(s.input(batch + indexed + rest, s.dtype()), places, batch_dims=len(batch) or None)


@generates("ScatterND", cases=16)
def scatter_nd(s: Sketch) -> None:
    indexed, rest, dtype = [s.dim(2, 4) for _ in range(s.between(1, 2))], s.shape(0, 2), s.dtype()
    reduction, count = _reduction(s, dtype), s.pick([], [indexed[0] - 1], [1, 2])
    repeats = reduction not in (None, "none")
    flat = s.data.choice(int(np.prod(indexed)), count, replace=repeats)
    indices = _negated(s, np.stack(np.unravel_index(flat, indexed), -1), np.array(indexed))
    places = _operand(s, indices.astype(s.dtype(1)))
    s.node(
        s.input(indexed + rest, dtype), places, s.input(count + rest, dtype), reduction=reduction
    )


@generates("TopK", cases=16)
def top_k(s: Sketch) -> None:
    shape, k = s.shape(1, 3), s.between(1, 3)
    axis = s.axis(len(shape))
    shape[axis] += k
    x = s.input(shape, s.dtype())
    s.node(x, outputs=2, K=[k] if s.opset >= 10 else k, axis=axis, largest=s.maybe(0, 0, 1))


@generates("OneHot", cases=16)
def one_hot(s: Sketch) -> None:
    shape, depth = s.shape(1, 3), s.between(1, 4)
    index_dtype = s.pick("int64", "int64", "int32", "float32")
    values = np.array([s.between(0, 1), 3], s.pick("float32", "int64", "int32", "float16"))
    count = np.full(s.pick((), (), (1,)), depth, s.pick("int64", index_dtype))
    indices = s.array(shape, "int64", -depth - 1, depth + 1).astype(index_dtype)
    pair = s.const(values) if s.chance(0.7) else s.feed(values)
    s.node(s.feed(indices), s.const(count), pair, axis=s.maybe(s.axis(len(shape) + 1)))


@generates("NonZero")
def non_zero(s: Sketch) -> None:
    dtype, shape = s.dtype(), s.shape(0, 3) + [1, 2, 1] * s.chance(0.2)
    s.node(s.feed(s.array(shape, "int64", 0, s.pick(0, 1, 1, 1)).astype(dtype)))


@generates("Compress")
def compress(s: Sketch) -> None:
    shape = s.shape(1, 3)
    axis = s.maybe(s.axis(len(shape)))
    count = int(np.prod(shape)) if axis is None else shape[axis]
    condition = _operand(s, s.array([max(count - s.between(0, 1), 1)], "bool"))
    s.node(s.input(shape, s.dtype()), condition, axis=axis)


@generates("Unique")
def unique(s: Sketch) -> None:
    shape = [s.dim(2, 5) for _ in range(s.between(1, 2))]
    x = s.feed(s.array(shape, "int64", 0, 2).astype(s.dtype()))
    s.node(x, outputs=s.between(1, 4), axis=s.maybe(s.axis(len(shape))), sorted=s.maybe(0, 1))


@generates("Trilu")
def trilu(s: Sketch) -> None:
    k = _operand(s, np.full(s.pick((), (), (1,)), s.between(-3, 3))) if s.chance(0.7) else None
    s.node(s.input(s.shape(2, 3), s.dtype()), k, upper=s.maybe(0, 1))


@generates("EyeLike")
def eye_like(s: Sketch) -> None:
    to = s.maybe(*(dtypes.CODES[name] for name in ("float32", "float64", "int32", "int64")))
    s.node(s.input(s.shape(2, 2), s.dtype()), k=s.maybe(-1, 0, 1, 5), dtype=to)


@generates("CumSum CumProd")
def running_total(s: Sketch) -> None:
    shape = s.shape(1, 3)
    axis = np.array(s.axis(len(shape)), s.pick("int64", "int32"))
    given = s.const(axis) if s.chance(0.75) else s.feed(axis)
    s.node(s.input(shape, s.dtype()), given, exclusive=s.maybe(0, 1, 1), reverse=s.maybe(0, 1, 1))


@generates("LogCumSumExp", cases=8)
def log_cum_sum_exp(s: Sketch) -> None:
    shape = s.shape(1, 3)
    x = s.array(shape, s.dtype(), -200, 200)
    x[s.data.random(shape) < 0.2] = -np.inf
    s.node(s.feed(x), axis=s.maybe(s.axis(len(shape))))


@generates("ReverseSequence")
def reverse_sequence(s: Sketch) -> None:
    shape, time = s.shape(2, 3), s.between(0, 1)
    lengths = _operand(s, s.data.integers(0, shape[time] + 1, shape[1 - time]))
    axes = {"time_axis": time, "batch_axis": 1 - time} if time or s.chance() else {}
    s.node(s.input(shape, s.dtype()), lengths, outputs=1, op="", **axes)


@generates("Det", cases=6)
def det(s: Sketch) -> None:
    size = s.between(1, 4)
    s.node(s.input([*s.shape(0, 2), size, size], s.dtype(), -1, 1))


@generates("Dropout", cases=8)
def dropout(s: Sketch) -> None:
    ratio = s.maybe(0.25)
    training = s.const(np.array(False)) if s.chance() else None
    x = s.input(s.shape(), s.dtype())
    s.node(x, outputs=s.between(1, 2), ratio=ratio, training_mode=training)
