"""onnxruntime's GroupQueryAttention, as its CPU kernels compute it."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.microsoft.foreign_operands import at_default, attributes, required
from onnx_rewrite.passes.nn import heads
from onnx_rewrite.passes.parts.precision import working_dtype
from onnx_rewrite.passes.parts.shaping import dims_of

_LOWEST = float(np.finfo(np.float32).min)
_CACHE = "float[1,1,2,8] k, float[1,1,2,8] v"
_OP = "com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1"


@node_pass(
    "com.microsoft.GroupQueryAttention",
    "legalise",
    "close",
    fires=[
        f"""(float[1,1,32] x, {_CACHE}) => (y, keys, values)
          <int32[1] last = {{2}}, int32 total = {{3}}> {{
          y, keys, values = {_OP}>(x, "", "", k, v, last, total) }}""",
        f"""(float[1,1,16] x, {_CACHE}, float[2] sink) => (y)
          <int32[1] last = {{1}}, int32 total = {{2}}, int64[3] none = {{1, 0, 8}}> {{
          e = ConstantOfShape(none)
          y, keys, values = {_OP}>(x, e, e, k, v, last, total, "", "", "", "", sink) }}""",
    ],
)
def lower_group_query_attention(b: Site, node: Node) -> list[Value | None]:
    """Emit attention over a cache that is filled to another length for each sample. With empty keys
    and values, the cache holds them all, as where layers share one."""
    if node.attrs.get("sliding_window_cache"):
        raise Unknown("its caches hold one window; export it with windowed_kv_cache=false")
    unquantised = at_default(node, k_quant_type="NONE", v_quant_type="NONE", kv_cache_bit_width=0)
    idle = at_default(node, qk_output=0, sliding_window_cache=0, **unquantised)
    how = attributes(
        node, num_heads=0, kv_num_heads=0, scale=0.0, softcap=0.0, local_window_size=-1, causal=1,
        do_rotary=0, rotary_interleaved=0, smooth_softmax=0, qk_norm_epsilon=0.0, **idle,
    )  # fmt: skip
    required(node, 1, 11)
    window = how["local_window_size"]
    if window == 0 or (window > 0 and not how["causal"]):
        raise Unknown("its window is empty, or looks both ways")
    q, k, v = _grouped_heads(b, node, how["num_heads"], how["kv_num_heads"])
    (batch, _, count, _), fresh = q.dims, k.dims[2]
    ends = b.cast(b.reshape(node.input(5), [batch, 1]), "int64") + 1
    # A first prompt may be padded at its end, and so be longer than its sample.
    starts = b.Where(ends > fresh, ends - fresh, 0)
    query = (starts if fresh == count else b.Where(ends > count, ends - count, 0)) + b.ramp(count)
    if how["do_rotary"] == 1:
        q, k = _rotated(b, node, q, k, query, how["rotary_interleaved"] == 1)
    k, v = heads.after(b, node.optional(3), k), heads.after(b, node.optional(4), v)
    cached, slot = k.dims[2] - fresh, b.ramp(k.dims[2])
    is_cached = slot < cached
    key = b.Where(is_cached, slot, slot - cached + starts)
    is_filled = key < b.Where(is_cached, starts, ends)
    sink = _sink(b, node, how)
    # Only the kernel that takes these options ends a padded query's window at its sample.
    is_window_moved = bool(how["softcap"] or sink or fresh == 0)
    if window > 0 and is_window_moved:
        query = b.Where(query < ends, query, ends - 1)
    behind = b.Unsqueeze(query, [1, 3]) - b.Unsqueeze(key, [1, 2])
    allowed = [b.Unsqueeze(is_filled, [1, 2])]
    if how["causal"]:
        allowed.append(behind > -1)
    if window > 0:
        allowed.append(behind < window)
    bias = heads.penalty(b, allowed, working_dtype(q), _LOWEST)
    if given := node.optional(10):
        if dims_of(given, 4)[0] != batch:
            given = b.Expand(given, [batch, *given.dims[1:]])
        given = heads.take_per_sample(b, given, 3, b.Where(is_filled, key, 0))
        bias = bias + b.cast(given, bias.dtype)
    scores = heads.score(b, q, k, bias, how["scale"] or None, how["softcap"]).biased
    y = heads.merge_heads(b, heads.mix(b, _weights(b, scores, sink), v))
    if window > 0 and not is_window_moved and count != 1:  # a padded query may see no key
        y = b.Where(b.Unsqueeze(query + 1 < ends + window, [2]), y, 0)
    caches = _caches(b, node, [k, v], starts, fresh) if node.wants(1) or node.wants(2) else []
    return [b.cast(y, q.dtype), *caches]


def _grouped_heads(b: Site, node: Node, count: int, shared: int) -> list[Value]:
    counts = (count, shared, shared)
    if min(counts) <= 0 or node.x.rank != 3:
        raise Unknown("it has no heads, or its queries are not 3-D")
    if node.optional(1):
        given = [node.input(i) for i in range(3)]
    else:
        size = node.x.size(-1) // sum(counts)
        given = heads.pieces(b, node.x, [size * each for each in counts])
    return [heads.split_heads(b, x, each) for x, each in zip(given, counts, strict=True)]


def _rotated(
    b: Site, node: Node, q: Value, k: Value, positions: Value, interleaved: bool
) -> tuple[Value, Value]:
    count, fresh = q.dims[2], k.dims[2]
    if given := node.optional(9):  # of a first prompt, only the first one counts
        given = b.reshape(given, [q.dims[0], count])
        is_first = b.Equal(b.cast(b.reshape(node.input(6), []), "int64"), count)
        positions = b.Where(is_first, b.Gather(b.Gather(given, 0), 0) + b.ramp(count), given)
    cos, sin = (b.Gather(node.input(i), positions) for i in (7, 8))
    q = heads.rotate_heads(b, q, cos, sin, 0, interleaved)
    if fresh == 0:
        return q, k
    if fresh != count:
        cos, sin = (b.Gather(table, b.ramp(fresh), axis=1) for table in (cos, sin))
    return q, heads.rotate_heads(b, k, cos, sin, 0, interleaved)


def _sink(b: Site, node: Node, how: dict[str, Any]) -> Value | None:
    """For each head, the score of a key that has no value."""
    dtype = working_dtype(node.x)
    if given := node.optional(11):
        return b.reshape(b.cast(given, dtype), [how["num_heads"], 1, 1])
    return b.const(0, dtype) if how["smooth_softmax"] == 1 else None


def _weights(b: Site, scores: Value, sink: Value | None) -> Value:
    if sink is None:
        return b.Softmax(scores, axis=-1)
    peak = b.ReduceMax(scores, axes=[3])
    peak = b.Where(peak > sink, peak, sink)
    shares = b.Exp(scores - peak)
    return shares / (b.ReduceSum(shares, axes=[3]) + b.Exp(sink - peak))


def _caches(b: Site, node: Node, joined: list[Value], starts: Value, fresh: Dim) -> list[Value]:
    """The new entries right behind each sample's old ones, then zeros up to the total length."""
    cached, total = joined[0].dims[2] - fresh, b.reshape(node.input(6), [])
    room: Dim | Value
    try:
        room = dims.maximum(node.input(6).elements()[0], cached)
    except Unknown:
        total = b.cast(total, "int64")
        room = b.Where(total > cached, total, cached)
    slot = b.ramp(room)
    is_filled = slot < starts + fresh
    source = b.Where(is_filled, b.Where(slot < starts, slot, slot - starts + cached), 0)
    keep = b.Unsqueeze(is_filled, [1, 3])
    return [b.Where(keep, heads.take_per_sample(b, x, 2, source), 0) for x in joined]
