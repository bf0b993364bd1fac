"""ONNX's own ops for attention, with batch and sequence left dynamic."""

from __future__ import annotations

import math

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.copying import inline
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.nn import heads
from onnx_rewrite.passes.parts.precision import working_dtype
from onnx_rewrite.passes.parts.shaping import dims_of


@node_pass(
    "Attention",
    "legalise",
    "close",
    fires=[
        """opset 23 (float[n,2,s,4] q, float[n,1,s,4] k, float[n,1,s,4] v) => (y) {
          y = Attention<is_causal = 1>(q, k, v)
        }""",
        """opset 24 (float[1,2,4] q, float[1,3,4] k, float[1,3,2] v, float[2,3] m) => (y) {
          y = Attention<q_num_heads = 2, kv_num_heads = 2, softcap = 2.0>(q, k, v, m)
        }""",
    ],
)
def lower_attention(b: Site, node: Node) -> list[Value | None]:
    """Lower Attention to two MatMuls around a Softmax. Both importers take it for
    com.microsoft's op of the same name."""
    q, k, v = (node.input(i) for i in range(3))
    if q.rank == 3:
        q = heads.split_heads(b, q, node.arg("q_num_heads", 0))
        k, v = (heads.split_heads(b, x, node.arg("kv_num_heads", 0)) for x in (k, v))
    k, v = heads.after(b, node.optional(4), k), heads.after(b, node.optional(5), v)
    dtype = working_dtype(q)
    bias = _bias(b, node, dims_of(q, 4)[2], dims_of(k, 4)[2], dtype)
    scores = heads.score(b, q, k, bias, node.arg("scale"), node.arg("softcap", 0))
    precision = dtypes.NAMES.get(node.arg("softmax_precision", 0), "")
    logits = b.cast(scores.biased, precision if precision in dtypes.FLOATS else dtype)
    weights = b.cast(b.Softmax(logits, axis=-1), dtype)
    y = heads.mix(b, weights, v)
    if bias is not None and _may_hide_all_keys(node):
        hidden = b.cast(b.Equal(bias, -math.inf), "float32")
        is_blind = b.ReduceMin(hidden, [bias.rank - 1], keepdims=1) > 0
        y, weights = (b.Where(is_blind, 0, x) for x in (y, weights))
    y = heads.merge_heads(b, y) if node.x.rank == 3 else y
    stages = dict(enumerate([*scores, weights]))
    shown = stages.get(node.arg("qk_matmul_output_mode", 0))
    return [b.cast(y, q.dtype), k, v, shown and b.cast(shown, q.dtype)]


def _may_hide_all_keys(node: Node) -> bool:
    """A query that sees no key gives zeros, where a Softmax gives NaN."""
    return bool(node.optional(3) or node.optional(6)) or node.arg("left_window_size", -1) >= 0


def _bias(b: Site, node: Node, queries: Dim, keys: Dim, dtype: str) -> Value | None:
    mask, past, lengths = node.optional(3), node.optional(4), node.optional(6)
    key = b.ramp(keys)
    allowed = [key < heads.per_sample(b, lengths)] if lengths else []
    left = node.arg("left_window_size", -1)
    right = 0 if node.arg("is_causal") else node.arg("right_window_size", -1)
    if left >= 0 or right >= 0:
        start = past.dims[2] if past else lengths - queries if lengths else 0
        query = heads.query_positions(b, queries, start)
        if left >= 0:
            allowed.append(key > query - (min(left, dims.ENDLESS) + 1))
        if right >= 0:
            allowed.append(key < query + (min(right, dims.ENDLESS) + 1))
    if mask is not None:
        if not mask.rank:
            raise Unknown("the mask is a scalar")
        width = mask.dims[-1]
        # A short mask hides the keys past its end; at first it could only be broadcast.
        if width != keys and (node.version > 23 or width != 1):
            is_covered = key < width
            mask = b.Gather(mask, b.Where(is_covered, key, 0), axis=mask.rank - 1)
            allowed += [is_covered] if node.version > 23 or isinstance(width, int) else []
        if mask.dtype == "bool":
            return heads.penalty(b, [*allowed, mask], dtype)
        mask = b.cast(mask, dtype)
    if not allowed:
        return mask
    hidden = heads.penalty(b, allowed, dtype)
    return hidden if mask is None else hidden + mask


@node_pass(
    "ai.onnx.preview.FlexAttention",
    "legalise",
    "close",
    fires=[
        """opset 26 (float[n,2,3,4] q, float[n,1,3,4] k) => (y) {
          y = ai.onnx.preview.FlexAttention(q, k, k)
            <score_mod = g (float[n,2,3,3] s) => (float[n,2,3,3] t) { t = Tanh(s) }>
        }"""
    ],
)
def lower_flex_attention(b: Site, node: Node) -> Value:
    """Lower FlexAttention, with its two subgraphs inlined before and after the Softmax."""
    q, k, v = (node.input(i) for i in range(3))
    dtype = dtypes.NAMES.get(node.arg("softmax_precision", 0)) or working_dtype(q)
    if dtype not in dtypes.FLOATS:
        raise Unknown(f"the importers have no {dtype}")

    def modified(x: Value, name: str) -> Value:
        (result, *_) = inline(b, node.attrs[name], [x]) if name in node.attrs else [x]
        if result is None:
            raise Unknown(f"{name} has no result")
        return result

    scores = b.cast(heads.score(b, q, k, None, node.arg("scale")).raw, dtype)
    weights = modified(b.Softmax(modified(scores, "score_mod"), axis=-1), "prob_mod")
    return b.cast(heads.mix(b, weights, v), q.dtype)


@node_pass(
    "RotaryEmbedding",
    "legalise",
    "close",
    fires=[
        """opset 23 (float[n,2,s,4] x, float[6,2] c, float[6,2] z, int64[n,s] p) => (y) {
          y = RotaryEmbedding(x, c, z, p)
        }""",
        """opset 23 (float[1,2,12] x, float[1,2,2] c, float[1,2,2] z) => (y) {
          y = RotaryEmbedding<num_heads = 2, interleaved = 1, rotary_embedding_dim = 4>(x, c, z)
        }""",
    ],
)
def lower_rotary_embedding(b: Site, node: Node) -> Value:
    """Lower RotaryEmbedding, which the importers lack, to products of halves of each head."""
    x, cos, sin = (node.input(i) for i in range(3))
    count = node.arg("num_heads", 0)
    size = x.size(-1) // max(count, 1) if x.rank == 3 else x.size(-1)
    pairs = (node.arg("rotary_embedding_dim") or size) // 2
    if positions := node.optional(3):
        cos, sin = b.Gather(cos, positions), b.Gather(sin, positions)
    if cos.dims[-1] != pairs:
        cos, sin = (b.reshape(angles, [*angles.dims[:-1], pairs]) for angles in (cos, sin))
    return heads.rotate_heads(b, x, cos, sin, count, bool(node.arg("interleaved")))


@node_pass(
    "TensorScatter",
    "legalise",
    fires=[
        """opset 24 (float[n,2,4,3] cache, float[n,2,2,3] new, int64[n] at) => (y) {
          y = TensorScatter(cache, new, at)
        }""",
        """opset 24 (float[2,3,2] cache, float[2,2,2] new, int64[2] at) => (y) {
          y = TensorScatter<mode = "circular">(cache, new, at)
        }""",
    ],
)
def lower_tensor_scatter(b: Site, node: Node) -> Value:
    """Replace TensorScatter, which the importers lack, by a Gather that takes each slot of the
    cache from the old cache or from the update."""
    cache, update, starts = node.x, node.input(1), node.optional(2)
    axis = cache.axis(node.arg("axis"))
    if axis == 0 or node.arg("mode") not in ("linear", "circular"):
        raise Unknown("its axis is the batch, or its mode is unknown")
    room, count = cache.dims[axis], dims_of(update, cache.rank)[axis]
    if count == 0:
        return cache
    both, slot = b.Concat(cache, update, axis=axis), b.ramp(room)
    if starts is None:
        return b.Gather(both, b.Where(slot < count, slot + room, slot), axis=axis)
    source = slot - b.Unsqueeze(starts, [1])
    if node.arg("mode") == "circular":
        source = b.Mod(source, room)
    is_new = (source > -1) & (source < count)
    return heads.take_per_sample(b, both, axis, b.Where(is_new, source + room, slot))
