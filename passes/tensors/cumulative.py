"""Running sums and products along an axis."""

from __future__ import annotations

import itertools
import math

from onnx_rewrite.base import limits
from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.dynamic.fusion_barriers import unfused
from onnx_rewrite.passes.parts.precision import real_dtype, select
from onnx_rewrite.passes.parts.shaping import concat, split


def _axis(node: Node) -> int:
    axis = node.arg("axis")
    return node.x.axis(axis[0] if isinstance(axis, list) else axis)


@node_pass(
    "CumSum CumProd",
    "legalise",
    fires=["(float[2,3,2] x, int64 axis) => (y) { y = CumSum<reverse = 1>(x, axis) }"],
)
def accumulate_along_every_axis(b: Site, node: Node) -> Value | None:
    """The importers need a constant axis. Compute the result for each, and pick one."""
    x, axis = node.operands
    if axis.const is not None:
        return None
    y, *others = (b.remake(node, x, b.const(i))[0] for i in range(x.rank))
    axis = b.cast(axis, "int64")
    for i, other in enumerate(others, 1):
        y = select(b, b.Equal(axis, i) | b.Equal(axis, i - x.rank), other, y)
    return y


@node_pass(
    "CumProd",
    "legalise",
    "close",
    fires=[
        "opset 26 (float[n,3] x) => (y) <int64 a = {1}> { y = CumProd<reverse = 1>(x, a) }",
        "opset 26 (int32[4] x) => (y) <int64 a = {0}> { y = CumProd<exclusive = 1>(x, a) }",
    ],
)
def unroll_cum_prod(b: Site, node: Node) -> Value:
    """No importer has CumProd. Multiply slice by slice."""
    x, axis = node.x, _axis(node)
    if not 0 < x.size(axis) <= limits.UNROLLED_NODES:
        raise Unknown(f"it is empty, or takes more than {limits.UNROLLED_NODES:,} nodes")
    step = -1 if node.arg("reverse") else 1
    parts = split(b, x, axis, [1] * x.size(axis))[::step]
    if node.arg("exclusive"):
        parts = [b.full(parts[0].dims, 1, x.dtype), *parts[:-1]]
    return concat(b, list(itertools.accumulate(parts, b.Mul))[::step], axis)


@node_pass(
    "LogCumSumExp",
    "legalise",
    "close",
    fires=["opset 29 (float[n,5] x) => (y) { y = LogCumSumExp<axis = -1>(x) }"],
)
def log_cum_sum_exp_by_doubling(b: Site, node: Node) -> Value:
    """No importer has LogCumSumExp. Combine each element with the one 1, 2, 4, ... before it."""
    x, axis = node.x, _axis(node)
    y, count, reach = b.cast(x, real_dtype(x)), x.size(axis), 1
    while reach < count:
        p, q = b.slice(y, axis, reach, count), b.slice(y, axis, 0, count - reach)
        gain = b.Where(b.Equal(p, q), math.log(2), b.Softplus(-b.Abs(p - q)))
        y = b.Concat(b.slice(y, axis, 0, reach), b.Where(p > q, p, q) + gain, axis=axis)
        y = unfused(b, y)  # fused, each step would repeat the one before it six times over
        reach *= 2
    return b.cast(y, x.dtype)
