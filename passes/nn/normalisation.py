"""Normalisations as reductions and arithmetic, computed in float32 at least."""

from __future__ import annotations

import math
from collections.abc import Sequence

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import along
from onnx_rewrite.passes.parts.precision import real_dtype
from onnx_rewrite.passes.parts.shaping import pad


def _widened(b: Site, node: Node) -> list[Value]:
    dtype = real_dtype(*node.operands)
    return [b.cast(each, dtype) for each in node.operands]


def _moments(b: Site, x: Value, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    """The mean, the distance from it, and the variance."""
    if not axes:
        raise Unknown("there is no axis to normalise")
    mean = b.ReduceMean(x, axes=list(axes))
    centred = x - mean
    return mean, centred, b.ReduceMean(centred * centred, axes=list(axes))


def _standardised(b: Site, node: Node, x: Value, first_axis: int) -> Value:
    _, centred, variance = _moments(b, x, range(first_axis, x.rank))
    return centred / b.Sqrt(variance + node.arg("epsilon"))


def _by_channel(b: Site, x: Value, scale: Value, bias: Value) -> Value:
    return x * along(b, scale, 1, x.rank) + along(b, bias, 1, x.rank)


@node_pass(
    "BatchNormalization",
    "legalise",
    "close",
    fires=[
        "(float[2,3,2] x, float[3] s, float[3] m) => (y) "
        "{ v = Abs(m) y = BatchNormalization(x, s, s, m, v) }",
        "(float[2,3,2] x, float[3] s, float[3] m) => (y, mean, var) "
        "{ y, mean, var = BatchNormalization<training_mode = 1>(x, s, s, m, m) }",
    ],
)
def expand_batch_norm(b: Site, node: Node) -> list[Value]:
    """For training mode, mixed dtypes, and statistics that are not constant."""
    if node.version < 14 and (len(node.outputs) > 1 or not node.arg("is_test", 1)):
        raise Unknown("ONNX does not say what this version computes in training")
    x, *parameters = _widened(b, node)
    if node.arg("spatial", 1):
        scale, bias, mean, variance = (along(b, each, 1, x.rank) for each in parameters)
    else:
        scale, bias, mean, variance = (b.reshape(each, x.dims[1:]) for each in parameters)
    running = []
    if node.arg("training_mode"):
        mean, centred, variance = _moments(b, x, [i for i in range(x.rank) if i != 1])
        kept = node.arg("momentum")
        for old, new in zip(parameters[2:], (mean, variance), strict=True):
            blend = old * kept + b.reshape(new, old.dims) * (1 - kept)
            running.append(b.cast(blend, node.input(3).dtype))
    else:
        centred = x - mean
    y = centred * (scale / b.Sqrt(variance + node.arg("epsilon"))) + bias
    return [b.cast(y, node.x.dtype), *running]


@node_pass(
    "InstanceNormalization",
    "legalise",
    "close",
    fires=["(float16[1,2,4] x, float16[2] s) => (y) { y = InstanceNormalization(x, s, s) }"],
)
def expand_instance_norm(b: Site, node: Node) -> Value:
    """TVM overflows in the variance of float16, and Relay takes no dynamic spatial dims."""
    x, scale, bias = _widened(b, node)
    return b.cast(_by_channel(b, _standardised(b, node, x, 2), scale, bias), node.x.dtype)


@node_pass(
    "GroupNormalization",
    "legalise",
    "close",
    fires=[
        "opset 21 (float[1,4,3] x, float[4] s) => (y) "
        "{ y = GroupNormalization<num_groups = 2>(x, s, s) }",
    ],
)
def expand_group_norm(b: Site, node: Node) -> Value:
    """Relay has no GroupNormalization. Before opset 21 it has a scale for each group, and not for
    each channel."""
    (x, scale, bias), groups = _widened(b, node), node.arg("num_groups")
    grouped = b.reshape(x, [x.dims[0], groups, x.dims[1] // groups, *x.dims[2:]])
    y = _standardised(b, node, grouped, 2)
    if node.version < 21:
        y = b.reshape(_by_channel(b, y, scale, bias), x.dims)
    else:
        y = _by_channel(b, b.reshape(y, x.dims), scale, bias)
    return b.cast(y, node.x.dtype)


@node_pass(
    "LayerNormalization",
    "legalise",
    "close",
    fires=[
        "(float[2,3,4] x, float[4] s) => (y) { y = LayerNormalization<axis = 1>(x, s) }",
        "(float[2,4] x, float[4] s) => (y, m, i) { y, m, i = LayerNormalization(x, s, s) }",
    ],
)
def expand_layer_norm(b: Site, node: Node) -> list[Value]:
    """Relax gives zeros for the statistics and takes the axes from the rank of the scale; Relay
    overflows in float16."""
    x, scale, *bias = _widened(b, node)
    mean, centred, variance = _moments(b, x, range(x.axis(node.arg("axis")), x.rank))
    deviation = b.Sqrt(variance + node.arg("epsilon"))
    y = centred / deviation * scale
    stash = dtypes.NAMES[node.arg("stash_type")]
    statistics = [b.cast(each, stash) for each in (mean, 1 / deviation)[: len(node.outputs) - 1]]
    return [b.cast(y + bias[0] if bias else y, node.x.dtype), *statistics]


@node_pass(
    "RMSNormalization",
    "legalise",
    "close",
    fires=["opset 23 (float[2,4] x, float[4] s) => (y) { y = RMSNormalization(x, s) }"],
)
def expand_rms_norm(b: Site, node: Node) -> Value:
    """Relay has no RMSNormalization, and Relax does not broadcast its scale."""
    x, scale = _widened(b, node)
    power = b.ReduceMean(x * x, axes=list(range(x.axis(node.arg("axis")), x.rank)))
    return b.cast(x / b.Sqrt(power + node.arg("epsilon")) * scale, node.input(1).dtype)


@node_pass(
    "MeanVarianceNormalization",
    "legalise",
    "close",
    fires=["(float[2,2,2,2] x) => (y) { y = MeanVarianceNormalization(x) }"],
)
def expand_mean_variance_norm(b: Site, node: Node) -> Value:
    """The importers leave out the epsilon, and give NaN where the variance is zero."""
    (x,) = _widened(b, node)
    _, centred, variance = _moments(b, x, node.arg("axes") or range(x.rank))
    return b.cast(centred / (b.Sqrt(variance) + node.arg("epsilon", 1e-9)), node.x.dtype)


@node_pass(
    "LpNormalization",
    "legalise",
    "close",
    fires=["(float[2,3] x) => (y) { y = LpNormalization<p = 1, axis = 0>(x) }"],
)
def expand_lp_norm(b: Site, node: Node) -> Value | None:
    """Neither importer has LpNormalization. Where the norm is zero, so is the result."""
    (x,), p, axes = _widened(b, node), node.arg("p"), [node.x.axis(node.arg("axis"))]
    if p not in (1, 2):
        return None
    norm = b.ReduceSum(b.Abs(x), axes=axes) if p == 1 else b.Sqrt(b.ReduceSum(x * x, axes=axes))
    return b.cast(x / b.Where(b.Equal(norm, 0), math.inf, norm), node.x.dtype)


@node_pass(
    "LRN",
    "legalise",
    "close",
    fires=["(float[n,4,2,1] x) => (y) { y = LRN<size = 3, alpha = 0.5>(x) }"],
)
def expand_lrn(b: Site, node: Node) -> Value:
    """For the ranks, sizes and dtypes that TVM lacks: add up the squares of nearby channels."""
    (x,), size = _widened(b, node), node.arg("size")
    squares = pad(b, x * x, {1: ((size - 1) // 2, size // 2)})
    nearby = b.Gather(squares, b.Unsqueeze(b.ramp(x.dims[1]), [1]) + list(range(size)), axis=1)
    total = b.ReduceSum(nearby, axes=[2], keepdims=0)
    damping = b.Pow(total * (node.arg("alpha") / size) + node.arg("bias"), node.arg("beta"))
    return b.cast(x / damping, node.x.dtype)
