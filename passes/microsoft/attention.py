"""onnxruntime's attention ops, as its CPU kernels compute them."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.microsoft.foreign_operands import at_default, attributes, required
from onnx_rewrite.passes.nn import heads
from onnx_rewrite.passes.parts.precision import working_dtype
from onnx_rewrite.passes.parts.shaping import dims_of
from onnx_rewrite.passes.quantised.integer_products import broadcastable, integer_product

_COMMON = {"num_heads": 0, "scale": 0.0, "unidirectional": 0, "mask_filter_value": -10000.0}
_LOWEST = float(np.finfo(np.float32).min)


def _attend(
    b: Site,
    how: dict[str, Any],
    q: Value,
    k: Value,
    v: Value,
    *,
    past: Dim,
    mask: Value | None,
    bias: Value | None,
) -> Value:
    dtype, (batch, _, queries, _) = working_dtype(q), q.dims
    key, total = b.ramp(dims_of(k, 4)[2]), None
    if mask is not None and (allowed := _unmasked(b, mask, batch, key)):
        total = heads.penalty(b, allowed, dtype, how["mask_filter_value"])
    if how["unidirectional"] == 1 and queries != 1:
        is_seen = key < heads.query_positions(b, queries, past + 1)
        if past + queries != k.dims[2]:  # the kernel masks every query but the last
            is_seen = is_seen | (heads.query_positions(b, queries, 2) > queries)
        total = b.Where(is_seen, total or b.const(0, dtype), _LOWEST)
    if bias is not None:
        total = b.cast(bias, dtype) if total is None else b.cast(bias, dtype) + total
    weights = b.Softmax(heads.score(b, q, k, total, how["scale"] or None).biased, axis=-1)
    return b.cast(heads.merge_heads(b, heads.mix(b, weights, v)), q.dtype)


def _unmasked(b: Site, mask: Value, batch: Dim, key: Value) -> list[Value]:
    """A mask has a flag for each key, or for each sample an end, and then perhaps a start."""
    if mask.rank in (2, 3):
        flags = b.Unsqueeze(mask > 0, [1, 2] if mask.rank == 2 else [1])
        return [] if mask.rank == 2 and mask.dims[1] == 1 else [flags]
    if mask.dims == (batch,):
        return [key < heads.per_sample(b, mask)]
    (length,) = dims_of(mask, 1)
    if isinstance(length - batch, int) and isinstance(batch, int) and length != 2 * batch:
        raise Unknown(f"a mask of {length} numbers for {batch} samples is not handled")
    # Which of the two it is may only be known when the model runs.
    sample, has_starts = b.ramp(batch), b.Equal(b.value(length), b.value(2 * batch))
    ends = heads.per_sample(b, b.Gather(mask, sample))
    starts = heads.per_sample(b, b.Gather(mask, b.Where(has_starts, sample + batch, sample)))
    return [key < ends, ~((key < starts) & has_starts)]


def _self_attention(
    b: Site,
    how: dict[str, Any],
    projected: Value,
    mask: Value | None,
    past: Value | None,
    bias: Value | None = None,
) -> list[Value]:
    dims_of(projected, 3)
    widths = how.get("qkv_hidden_sizes") or [projected.size(-1) // 3] * 3
    if len(widths) != 3:
        raise Unknown("qkv_hidden_sizes does not have three sizes")
    q, k, v = (
        heads.split_heads(b, x, how["num_heads"]) for x in heads.pieces(b, projected, widths)
    )
    seen = 0 if past is None else dims_of(past, 5)[3]
    if past is not None and seen != 0:
        past = b.cast(past, k.dtype)
        k, v = (heads.after(b, b.Gather(past, i), x) for i, x in enumerate((k, v)))
    y = _attend(b, how, q, k, v, past=seen, mask=mask, bias=bias)
    return [y, b.Concat(b.Unsqueeze(k, [0]), b.Unsqueeze(v, [0]), axis=0)]


@node_pass(
    "com.microsoft.Attention",
    "legalise",
    "close",
    fires=[
        """opset 11 (float[n,s,4] x, float[4,12] w, float[12] c, int32[n,s] m) => (y) {
          y = com.microsoft.Attention<num_heads = 2, mask_filter_value = -50.0>(x, w, c, m)
        }"""
    ],
    stays=[
        """(float[1,2,4] x, float[4,12] w, float[12] c) => (y) {
          y = com.microsoft.Attention<num_heads = 2, do_rotary = 1>(x, w, c)
        }"""
    ],
)
def lower_microsoft_attention(b: Site, node: Node) -> list[Value]:
    """Emit the projection to queries, keys and values, and the attention between them."""
    idle = at_default(node, do_rotary=0, past_present_share_buffer=0)
    how = attributes(node, qkv_hidden_sizes=[], rotary_embedding_dim=0, **_COMMON, **idle)
    x, weights = required(node, 2, 4)
    dtype = working_dtype(x)
    projected = b.cast(x, dtype) @ b.cast(weights, dtype)
    if shift := node.optional(2):
        projected = projected + b.cast(shift, dtype)
    results = _self_attention(b, how, projected, *(node.optional(i) for i in (3, 4, 5)))
    return [b.cast(each, x.dtype) for each in results]


@node_pass(
    "com.microsoft.QAttention",
    "legalise",
    "close",
    fires=[
        """(uint8[1,2,4] x, int8[4,12] w, float[12] c) => (y) <float s = {0.5}> {
          y = com.microsoft.QAttention<num_heads = 2>(x, w, c, s, s)
        }"""
    ],
)
def lower_quantised_attention(b: Site, node: Node) -> list[Value]:
    """Emit the projection as a product of integers, and the attention in floats."""
    how = attributes(node, **_COMMON, **at_default(node, do_rotary=0, past_present_share_buffer=0))
    x, weights, shift, x_scale, w_scale = required(node, 5, 4)
    total = integer_product(b, x, weights, node.optional(6), node.optional(7))
    scale = b.cast(broadcastable(b, x_scale), "float32") * b.cast(
        broadcastable(b, w_scale), "float32"
    )
    projected = b.cast(total, "float32") * scale + b.cast(shift, "float32")
    results = _self_attention(b, how, projected, node.optional(5), node.optional(8))
    return [b.cast(each, shift.dtype) for each in results]


@node_pass(
    "com.microsoft.MultiHeadAttention",
    "legalise",
    "close",
    fires=[
        """(float[n,s,4] q, float[n,2,4] k, float[n,2,4] v, float[12] c) => (y) {
          y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v, c)
        }"""
    ],
)
def lower_multi_head_attention(b: Site, node: Node) -> list[Value]:
    """Emit the attention between separate queries, keys and values."""
    how = attributes(node, **_COMMON)
    given, past_key = required(node, 3, 5), node.optional(6)
    if [x.rank for x in given] not in ([3, 3, 3], [3, 4, 4]):
        raise Unknown("packed queries, keys or values are not handled")
    dtype = working_dtype(node.x)
    if shift := node.optional(3):
        given, shift = [b.cast(x, dtype) for x in given], b.cast(shift, dtype)
        widths = [x.size(-1) * (x.size(1) if x.rank == 4 else 1) for x in given]
        # Keys and values that come split into heads have had their bias.
        pairs = zip(given, heads.pieces(b, shift, widths), strict=True)
        given = [x if x.rank == 4 else x + part for x, part in pairs]
    if past_key and given[1].rank == 4:
        raise Unknown("it has a cache, and keys that are split into heads")
    if past_key and not any(present.name for present in node.outputs[1:3]):
        raise Unknown("onnxruntime ignores a cache that is not also an output")
    q, k, v = (x if x.rank == 4 else heads.split_heads(b, x, how["num_heads"]) for x in given)
    k, v = (
        heads.after(b, past and b.cast(past, x.dtype), x)
        for past, x in ((past_key, k), (node.optional(7), v))
    )
    seen = past_key.dims[2] if past_key else 0
    y = _attend(b, how, q, k, v, past=seen, mask=node.optional(4), bias=node.optional(5))
    return [b.cast(each, node.x.dtype) for each in (y, k, v)]


@node_pass(
    "com.microsoft.RotaryEmbedding",
    "legalise",
    "close",
    fires=[
        """(float[n,2,8] x, int64[n,2] p, float[3,2] c, float[3,2] z) => (y) {
          y = com.microsoft.RotaryEmbedding(x, p, c, z)
        }"""
    ],
)
def lower_microsoft_rotary_embedding(b: Site, node: Node) -> Value:
    """Emit the rotation, at given positions or from a first one on."""
    idle = at_default(node, is_packed_batching=0, scale=1.0)
    how = attributes(node, interleaved=0, num_heads=0, rotary_embedding_dim=0, **idle)
    x, positions, cos, sin = required(node, 4)
    dims_of(cos, 2)
    turned = 2 * cos.size(1)
    if x.rank not in (3, 4) or not turned or how["rotary_embedding_dim"] not in (0, turned):
        raise Unknown("the caches do not fit the input")
    if not how["rotary_embedding_dim"] and x.size(-1) != turned and x.rank == 4:
        raise Unknown("the caches do not fit the heads")
    if positions.rank < 2:
        positions = b.Unsqueeze(b.ramp(x.dims[-2]) + b.reshape(positions, []), [0])
    count = how["num_heads"] if how["rotary_embedding_dim"] else x.size(-1) // turned
    cos, sin = b.Gather(cos, positions), b.Gather(sin, positions)
    return heads.rotate_heads(b, x, cos, sin, count, how["interleaved"] == 1)
