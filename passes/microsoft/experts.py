"""onnxruntime's mixtures of experts, as its CPU kernels compute them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.microsoft.blocks import dequantised_rows
from onnx_rewrite.passes.microsoft.foreign_operands import at_default, attributes, required
from onnx_rewrite.passes.parts.precision import working_dtype
from onnx_rewrite.passes.parts.shaping import dims_of

_COMMON = {
    "k": 1, "activation_type": "relu", "normalize_routing_weights": 0, "swiglu_fusion": 0,
    "activation_alpha": 1.0, "activation_beta": 0.0, "swiglu_limit": math.inf,
}  # fmt: skip
_IDLE = {"use_sparse_mixer": 0, "swiglu_limit_after_activation": 0}


def _chosen(b: Site, scores: Value, count: int) -> Value:
    """Whether each expert is among a token's best. Of equal ones, the later wins."""
    experts = scores.size(1)
    if not 0 < count <= experts:
        raise Unknown(f"it takes {count} of {experts} experts")
    own, other = b.Unsqueeze(scores, [2]), b.Unsqueeze(scores, [1])
    is_later = np.triu(np.ones((experts, experts), bool), 1)
    is_beaten = (other > own) | ((other >= own) & b.const(is_later))
    return b.ReduceSum(b.cast(is_beaten, "int32"), axes=[2], keepdims=0) < count


def _best_shares(b: Site, scores: Value, is_chosen: Value) -> Value:
    return b.Softmax(b.Where(is_chosen, scores, -math.inf), axis=-1)


def _activated(b: Site, how: dict[str, Any], x: Value) -> Value:
    kind, fusion = how["activation_type"], how["swiglu_fusion"]
    if (kind, fusion) == ("swiglu", 1):
        gate, linear = (b.slice(x, -1, start, x.size(-1), 2) for start in (0, 1))
        if (limit := how["swiglu_limit"]) < math.inf:
            gate, linear = b.Min(limit, gate), b.Min(limit, b.Max(-limit, linear))
        return b.Mul(
            gate * b.Sigmoid(gate * how["activation_alpha"]), linear + how["activation_beta"]
        )
    if fusion or kind not in ("relu", "gelu", "silu", "identity"):
        raise Unknown(f"the activation {kind} with swiglu_fusion={fusion} is not handled")
    if kind == "gelu":
        return x * b.Sigmoid((x * x * 0.044715 + 1) * x * math.sqrt(8 / math.pi))
    return b.Relu(x) if kind == "relu" else x * b.Sigmoid(x) if kind == "silu" else x


def _mixed(
    b: Site,
    how: dict[str, Any],
    x: Value,
    routing: tuple[Value, Value],
    up: tuple[Value, Value | None],
    down: tuple[Value, Value | None],
) -> Value:
    """Every expert sees every token, so that no weight is gathered and no size depends on the data.
    `routing` has the choice and the shares; the others have a layer's weights and biases."""
    dims_of(up[0], 3)
    dims_of(down[0], 3)
    dtype, hidden, (is_chosen, shares) = working_dtype(x), x.size(-1), routing
    experts, width, inner = shares.size(1), up[0].size(1), down[0].size(2)
    fits = width == inner * (2 if how["swiglu_fusion"] else 1)
    if not fits or (up[0].sizes, down[0].sizes[:2]) != (
        [experts, width, hidden],
        [experts, hidden],
    ):
        raise Unknown("its weights are not laid out as [experts, outputs, inputs]")
    tokens = dims.product(x.dims[:-1])
    is_chosen, shares = (b.reshape(v, [tokens, experts]) for v in (is_chosen, shares))
    first = b.transpose(b.reshape(b.cast(up[0], dtype), [experts * width, hidden]), [1, 0])
    raised = b.reshape(
        b.reshape(b.cast(x, dtype), [tokens, hidden]) @ first, [tokens, experts, width]
    )
    if up[1]:
        raised = raised + b.cast(up[1], dtype)
    weighed = _activated(b, how, raised) * b.Unsqueeze(shares, [2])
    weighed = b.Where(b.Unsqueeze(is_chosen, [2]), weighed, 0)  # the others may have overflowed
    second = b.reshape(b.transpose(b.cast(down[0], dtype), [0, 2, 1]), [experts * inner, hidden])
    y = b.reshape(weighed, [tokens, experts * inner]) @ second
    if down[1]:
        y = y + b.Where(is_chosen, shares, 0) @ b.cast(down[1], dtype)
    return b.cast(b.reshape(y, x.dims), x.dtype)


def _scores(b: Site, node: Node, index: int) -> Value:
    if node.x.rank not in (2, 3):
        raise Unknown("its input is not 2-D or 3-D")
    dims_of(node.input(index), 2)
    return b.cast(node.input(index), working_dtype(node.x))


@node_pass(
    "com.microsoft.MoE",
    "legalise",
    "close",
    fires=[
        """(float[n,2] x, float[n,3] scores, float[3,4,2] up, float[3,2,4] down) => (y) {
          y = com.microsoft.MoE<k = 2, activation_type = "silu">(x, scores, up, "", down) }"""
    ],
)
def lower_mixture_of_experts(b: Site, node: Node) -> Value:
    """Run all experts, and add up the results of each token's best by their shares."""
    how = attributes(node, **_COMMON, **at_default(node, **_IDLE))
    x, _, up = required(node, 3, 3)
    scores = _scores(b, node, 1)
    shares = b.Softmax(scores, axis=-1)
    is_chosen = _chosen(b, shares, how["k"])
    if how["normalize_routing_weights"]:
        shares = _best_shares(b, scores, is_chosen)
    down = node.input(4), node.optional(5)
    return _mixed(b, how, x, (is_chosen, shares), (up, node.optional(3)), down)


@node_pass(
    "com.microsoft.QMoE",
    "legalise",
    "close",
    fires=[
        """(float[n,2] x, float[n,2] scores) => (y) <float[2,2] small = {0.1, 0.2, 0.3, 0.4},
          float[2,4] wide = {0.1, 0.2, 0.3, 0.4, 0.4, 0.3, 0.2, 0.1},
          uint8[2,2,1] down = {9, 200, 77, 130},
          uint8[2,4,1] up = {1, 35, 69, 103, 137, 171, 205, 239}> {
          y = com.microsoft.QMoE<k = 1, activation_type = "swiglu", swiglu_fusion = 1>
            (x, scores, up, wide, "", down, small) }"""
    ],
)
def lower_quantised_mixture_of_experts(b: Site, node: Node) -> Value:
    """The same with packed weights, which stay so in the file. The best experts share by a softmax
    of their scores, unless their shares are an input."""
    idle = at_default(node, quant_type="int", **_IDLE)
    how = attributes(
        node, expert_weight_bits=4, block_size=0, accuracy_level=0, weights_prepacked=-1,
        **_COMMON, **idle,
    )  # fmt: skip
    x, _ = required(node, 2, 13)
    if any(map(node.optional, (8, 9, 10, 13))) or how["weights_prepacked"] == 1:
        raise Unknown("a third layer, or weights that are packed for a GPU, are not handled")
    scores = _scores(b, node, 1)
    is_chosen = _chosen(b, scores, how["k"])
    shares = _best_shares(b, scores, is_chosen)
    if node.optional(14):
        shares = b.Where(is_chosen, _scores(b, node, 14), 0)
        if how["normalize_routing_weights"]:
            total = b.ReduceSum(shares, axes=[1])
            shares = b.Where(b.Equal(total, 0), 0, shares / total)
        is_chosen = is_chosen & (shares > 1e-8)
    up, down = (
        (_weights(b, node, place, zero, how["expert_weight_bits"]), node.optional(place + 2))
        for place, zero in ((2, 11), (5, 12))
    )
    return _mixed(b, how, x, (is_chosen, shares), up, down)


def _weights(b: Site, node: Node, place: int, zero_place: int, bits: int) -> Value:
    """From the packed input at that place, and the scales after it: for each row, or each block."""
    packed, scales, zero = node.input(place), node.input(place + 1), node.optional(zero_place)
    dims_of(packed, 3)
    if packed.dtype != "uint8" or bits not in (2, 4, 8):
        raise Unknown(f"weights of {bits} bits in {packed.dtype} are not handled")
    experts, rows, width = packed.sizes
    blocks = scales.size(2) if scales.rank == 3 else 1
    if not blocks or width % blocks or math.prod(scales.sizes) != experts * rows * blocks:
        raise Unknown("its scales do not fit its weights")
    groups = experts * rows if scales.rank == 3 else experts  # whose zero points start a byte
    codes = b.reshape(packed, [experts * rows, blocks, width // blocks])
    weights = dequantised_rows(b, codes, scales, zero, bits, groups)
    return b.reshape(weights, [experts, rows, weights.size(1)])
