"""The largest and the smallest of numbers that may be NaN, infinite or the end of their type."""

from __future__ import annotations

import functools
import math

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes, ranges
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.parts.indices import positions
from onnx_rewrite.passes.parts.precision import wide_dtype

_WIDER = {"float16": "float32", "float32": "float64"}


@node_pass(
    "Min Max",
    "harden",
    fires=[
        "(float[6] x, float[6] z) => (y) { r = Sqrt(x) y = Max(z, r, x) }",
        "(float[6] x) => (y) <float c = {0.5}> { r = Sqrt(x) y = Min(r, c) }",
    ],
    stays=["(float[6] x) => (y) <float c = {0.5}> { r = Sqrt(x) y = Min(c, r) }"],
)
def keep_nan_through_min_and_max(b: Site, node: Node) -> Value | None:
    """TVM's Min and Max keep NaN only in their last operand, and on a GPU in none. Put the one that
    can be NaN last, or select."""
    if not b.targets.corners(node):
        return None
    operands = sorted(node.operands, key=lambda value: ranges.of(value).has_nan)
    (reordered,) = b.remake(node, *operands)
    reordered.is_output = True  # for the targets, which ask what becomes of it
    is_enough, reordered.is_output = not b.targets.corners(b.nodes[-1]), False
    if is_enough:
        return reordered

    def extreme(first: Value, second: Value) -> Value:
        wins = first < second if node.op == "Min" else first > second
        if ranges.of(first).has_nan:
            wins = wins | _is_nan(b, first)
        return b.Where(wins, first, second)

    return functools.reduce(extreme, operands)


def _is_nan(b: Site, x: Value) -> Value:
    return b.IsNaN(b.cast(x, wide_dtype(x)))


@node_pass(
    "ReduceMax ReduceMin",
    "harden",
    fires=[
        "(float[3,1] x) => (y) <float z = {0}, int64[1] a = {1}> "
        "{ d = Div(x, z) y = ReduceMax(d, a) }",
        "(double[3,1] x) => (y) <double z = {0}, int64[1] a = {1}> "
        "{ d = Div(x, z) y = ReduceMin(d, a) }",
    ],
    stays=["(float[3] x) => (y) { a = Abs(x) y = ReduceMax(a) }"],
)
def keep_infinite_extremes(b: Site, node: Node) -> Value | None:
    """TVM starts a maximum at the lowest finite number, so that is what it gives where all elements
    are -inf; likewise a minimum. That of a wider float becomes -inf when it is cast back."""
    if not b.has_corner(node, "finite-start"):
        return None
    if wider := _WIDER.get(node.x.dtype):
        return b.cast(b.remake(node, b.cast(node.x, wider))[0], node.x.dtype)
    start = -math.inf if node.op == "ReduceMax" else math.inf
    how = {name: node.operand(name) for name in ("axes", "keepdims", "noop_with_empty_axes")}
    is_start = b.ReduceMin(b.cast(b.Equal(node.x, start), "int32"), **how) > 0
    return b.Where(is_start, start, b.remake(node)[0])


@node_pass(
    "ArgMax ArgMin Hardmax",
    "harden",
    fires=[
        "(float[n,3] x) => (y) { r = Log(x) y = ArgMax<axis = 1, keepdims = 0>(r) }",
        "(float[2,3] x) => (y) { y = ArgMin<select_last_index = 1>(x) }",
        "(int64[2,3] x) => (y) { y = ArgMin<axis = -1>(x) }",
        "(float[2,3] x) => (y) { y = Hardmax(x) }",
    ],
    stays=["(bool[3] x) => (y) { f = Cast<to = 1>(x) y = ArgMax(f) }"],
)
def find_extreme_by_comparing(b: Site, node: Node) -> Value | None:
    """TVM finds no place in a row that is fully masked, and loses its way at a NaN. Find the
    extreme, and then the place that equals it. As in onnxruntime, only a first NaN counts."""
    if not b.targets.corners(node):
        return None
    x, axis = node.x, node.x.axis(node.arg("axis"))
    if node.op != "Hardmax":
        how = {name: node.attrs.get(name) for name in ("keepdims", "select_last_index")}
        return b.ArgMax(_marks(b, x, axis, node.op == "ArgMax"), axis=axis, **how)
    if node.version < 13:  # it takes the axes from this one on as one
        x, axis = b.Flatten(x, axis=axis), 1
    marks = _marks(b, x, axis, is_max=True)
    is_chosen = b.Equal(b.ArgMax(marks, axis=axis), positions(b, x.dims[axis], axis, x.rank))
    is_chosen = is_chosen & (marks < 2)  # onnxruntime marks no NaN
    return b.reshape(b.cast(is_chosen, x.dtype), node.y.dims)


def _marks(b: Site, x: Value, axis: int, is_max: bool) -> Value:
    """Small numbers whose largest stand where the extreme does."""
    reduce = b.ReduceMax if is_max else b.ReduceMin
    if x.dtype not in dtypes.FLOATS:
        return b.cast(b.Equal(x, reduce(x, axes=[axis])), "float32")
    x = b.cast(x, wide_dtype(x))
    start = float(np.finfo(x.dtype).max) * (-1 if is_max else 1)
    finite = b.Where(x > start if is_max else x < start, x, start)
    marks = b.cast(b.Equal(x, reduce(finite, axes=[axis])), "float32")
    if not ranges.of(x).has_nan:
        return marks
    first = b.cast(b.Equal(positions(b, x.dims[axis], axis, x.rank), 0), "float32")
    return b.Where(_is_nan(b, x), first * 3 - 1, marks)
