"""The ops that onnxruntime's optimiser writes."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_rewrite.probe.generators.quantised import levels, scales, stored
from onnx_rewrite.probe.sketch import Sketch, generates


def named(ops: str) -> str:
    return " ".join(f"com.microsoft.{op}" for op in ops.split())


def small(s: Sketch, *shape: int, dtype: str = "float32") -> str:
    return s.input(shape, dtype, -1, 1)


def perhaps(s: Sketch, *shape: int, dtype: str = "float32") -> str | None:
    return s.weight(shape, dtype) if s.chance() else None


@generates(named("Gelu BiasGelu FastGelu QuickGelu"), cases=3)
def _gelu(s: Sketch) -> None:
    x, has_bias = s.input([*s.shape(0, 2), 3]), s.op == "BiasGelu"
    bias = s.weight([3]) if has_bias or (s.op == "FastGelu" and s.chance()) else None
    s.node(x, bias, alpha=s.maybe(1.0, 0.5) if s.op == "QuickGelu" else None)


@generates("SimplifiedLayerNormalization", cases=4)
def _simplified_norm(s: Sketch) -> None:
    tail, dtype = s.pick([4], [2, 3]), s.pick("float32", "float32", "float16")
    x = s.input([*s.shape(1, 2), *tail], dtype)
    s.node(x, s.weight(tail, dtype), axis=-len(tail), epsilon=s.maybe(0.1))


@generates(named("SkipLayerNormalization SkipSimplifiedLayerNormalization"), cases=6)
def _skip_norm(s: Sketch) -> None:
    shape, dtype = [s.dim(), s.dim(), 6], s.pick("float32", "float32", "float16")
    x, skip = s.input(shape, dtype), s.input(s.pick(shape, shape, shape[1:]), dtype)
    extras = [perhaps(s, 6, dtype=dtype) for _ in range(1 if "Simplified" in s.op else 2)]
    s.node(x, skip, s.weight([6], dtype), *extras, outputs=s.pick(1, 4), epsilon=s.maybe(0.1))
    s.outputs = list(s.nodes[-1].output[::3])


@generates(named("EmbedLayerNormalization"), cases=6)
def _embed_norm(s: Sketch) -> None:
    shape, has_segments = [s.dim(), s.dim()], s.chance()
    s.node(
        s.input(shape, "int32", 0, 4),
        s.input(shape, "int32", 0, 1) if has_segments else None,
        s.weight([5, 4]),
        s.weight([9, 4]),
        s.weight([2, 4]) if has_segments else None,
        s.weight([4]),
        s.weight([4]),
        s.input(shape, "int32", 0, 1) if s.chance() else None,
        s.input(shape, "int32", 0, 8) if s.chance(0.3) else None,
        outputs=s.between(2, 3),
        epsilon=s.maybe(0.1),
    )


@generates(named("FusedMatMul"), cases=6)
def _fused_matmul(s: Sketch) -> None:
    batch, inner = s.shape(0, 2), s.between(1, 4)
    flags: dict[str, Any] = {}
    inputs = []
    for side, matrix in (("A", [s.dim(), inner]), ("B", [inner, s.dim()])):
        flags[f"trans{side}"] = flipped = s.maybe(1)
        flags[f"transBatch{side}"] = moved = s.maybe(1) if batch else None
        rows, columns = matrix[::-1] if flipped else matrix
        inputs.append(s.input([rows, *batch, columns] if moved else [*batch, rows, columns]))
    s.node(*inputs, alpha=s.maybe(0.5), **flags)


@generates(named("FusedConv"), cases=6)
def _fused_conv(s: Sketch) -> None:
    batch = s.dim()
    name, parameters = s.pick(
        *((name, None) for name in ("Relu", "Tanh", "Sigmoid")),
        *(("LeakyRelu", [0.2]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])),
    )
    s.node(
        s.input([batch, 2, 4, 4]),
        s.weight([3, 2, 3, 3]),
        perhaps(s, 3),
        s.input([batch, 3, 4, 4]) if s.chance() else None,
        pads=[1, 1, 1, 1],
        activation=name,
        activation_params=parameters,
    )


@generates(named("FusedGemm"), cases=4)
def _fused_gemm(s: Sketch) -> None:
    name, flipped = s.pick("Relu", "Tanh", "LeakyRelu", "HardSigmoid"), s.maybe(1)
    s.node(
        s.input([s.dim(), 3]),
        s.weight([2, 3] if flipped else [3, 2]),
        perhaps(s, 2),
        transB=flipped,
        alpha=s.maybe(0.5),
        activation=name,
        activation_alpha=0.3 if name in ("LeakyRelu", "HardSigmoid") else None,
        activation_beta=0.4 if name == "HardSigmoid" else None,
    )


def _mask(s: Sketch, batch: int, queries: int, keys: int, kinds: str) -> str | None:
    """Every sample keeps its first key, except where the mask gives a start."""
    kind = s.pick("none", *kinds.split())
    if kind == "ends":
        return s.input([batch], "int32", 1, keys)
    if kind == "spans":
        return s.feed(
            np.concatenate([np.full(batch, keys), s.array([batch], "int32", 0, 1)], dtype="i4")
        )
    flags = s.array([batch, keys] if kind == "keys" else [batch, queries, keys], "int32", 0, 1)
    flags[..., 0] = 1
    return None if kind == "none" else s.feed(flags)


def _options(s: Sketch, heads: int) -> dict[str, Any]:
    return {
        "num_heads": heads,
        "scale": s.maybe(0.3),
        "unidirectional": s.maybe(1),
        "mask_filter_value": s.maybe(-3.0, -3.4e38),
    }


@generates(named("Attention QAttention"), cases=12)
def _attention(s: Sketch) -> None:
    batch, length, heads = s.dim(1, 2), s.dim(), s.between(1, 2)
    past = s.dim() if s.chance(0.3) else 0
    hidden, outputs = heads * 2, 2 if past else 1
    cache = small(s, 2, batch, heads, past, 2) if past else None
    if s.op == "QAttention":
        each = s.pick([], [3 * hidden])
        s.node(
            *(levels(s, [batch, length, 4], "uint8"), stored(s, [4, 3 * hidden], "int8")),
            *(s.weight([3 * hidden]), scales(s, around=0.01), scales(s, each, 0.01)),
            _mask(s, batch, length, past + length, "ends keys"),
            *(stored(s, [], "uint8"), stored(s, each, "int8"), cache),
            outputs=outputs,
            **_options(s, heads),
        )
        return
    widths = None if past else s.maybe([hidden, hidden, heads * 3])
    total = sum(widths or [hidden] * 3)
    s.node(
        *(small(s, batch, length, 4), s.weight([4, total]), s.weight([total])),
        _mask(s, batch, length, past + length, "ends keys pairs spans"),
        cache,
        small(s, s.pick(1, batch), heads, length, length) if not past and s.chance(0.3) else None,
        outputs=outputs,
        qkv_hidden_sizes=widths,
        **_options(s, heads),
    )


@generates(named("MultiHeadAttention"))
def _multi_head_attention(s: Sketch) -> None:
    batch, queries, heads = s.dim(1, 2), s.dim(), s.between(1, 2)
    options, kind = _options(s, heads), s.pick("plain", "plain", "split", "past")
    keys = queries if options["unidirectional"] or kind == "past" else s.dim()
    past = s.dim() if kind == "past" else 0
    shape = [batch, heads, keys, 2] if kind == "split" else [batch, keys, heads * 2]
    s.node(
        *(small(s, batch, queries, heads * 2), small(s, *shape), small(s, *shape)),
        perhaps(s, heads * 6),
        _mask(s, batch, queries, past + keys, "ends keys pairs"),
        small(s, 1, heads, queries, past + keys) if s.chance(0.3) else None,
        *(small(s, batch, heads, past, 2) for _ in range(2 if past else 0)),
        outputs=3 if past else 1,
        **options,
    )


@generates(named("GroupQueryAttention"), cases=24)
def _group_query_attention(s: Sketch) -> None:
    shared, size, step = s.between(1, 2), 16, s.pick("prompt", "token", "chunk")
    count, batch = shared * s.between(1, 2), 1 if step == "chunk" else s.dim(1, 2)
    length = 1 if step == "token" else s.dim(2, 4)
    past, is_cache_shared = 0 if step == "prompt" else s.dim(), s.chance(0.2)
    room = past + s.pick(0, 0, length + 2)  # a buffer may be larger than what it holds
    widths = s.pick([count, shared, shared], [count + 2 * shared, 0, 0])
    inputs = [small(s, batch, length, n * size) if n else None for n in widths]
    if is_cache_shared:
        nothing = s.node(s.const([batch, 0, shared * size]), op="ConstantOfShape")
        room, inputs = room + length, [small(s, batch, length, count * size), nothing, nothing]
    inputs += [small(s, batch, shared, room, size) if room else None for _ in range(2)]
    last = np.full(batch, past + length - 1, np.int32)
    last[1:] -= 1 if step == "token" else s.between(0, 1) * (length - 1)
    mask = s.input([batch, past + length], "int64")
    total = s.node(s.node(s.node(mask, op="Shape"), s.const(1), op="Gather"), op="Cast", to=6)
    rotates, looks_back = s.maybe(1), s.chance(0.8)
    s.node(
        *inputs,
        *(s.feed(last), total),
        *(s.weight([20, size // 2]) if rotates else None for _ in range(2)),
        s.input([batch, length], "int64", 0, 9) if rotates and s.chance(0.4) else None,
        small(s, s.pick(1, batch), count, length, past + length) if s.chance(0.2) else None,
        s.weight([count]) if s.chance(0.3) else None,
        outputs=3,
        num_heads=count,
        kv_num_heads=shared,
        do_rotary=rotates,
        rotary_interleaved=s.maybe(1),
        scale=s.maybe(0.3),
        softcap=s.maybe(1.5),
        smooth_softmax=1 if s.chance(0.2) else None,
        causal=None if looks_back else 0,
        local_window_size=s.maybe(-1, 2) if looks_back else None,
    )


@generates(named("MoE QMoE"), cases=8)
def _mixture_of_experts(s: Sketch) -> None:
    experts, hidden, inner, rows = s.between(2, 4), 32, 64, s.dim()
    activation = s.pick("swiglu", "swiglu", "relu", "gelu", "silu", "identity")
    is_gated, bits, block = activation == "swiglu", s.pick(4, 4, 8), s.maybe(16)
    block = block if bits == 4 else None  # onnxruntime rounds the activations for blocks of 8 bits
    layers, zero_points, has_zero_points = [], [], s.chance(0.3)
    for outputs, inputs in ((inner * (1 + is_gated), hidden), (hidden, inner)):
        bias = perhaps(s, experts, outputs)
        if s.op == "MoE":
            layers += [s.weight([experts, outputs, inputs], "float32", -0.3, 0.3), bias]
            continue
        blocks = [experts, outputs, *([inputs // block] if block else [])]
        codes = s.array([experts, outputs, inputs * bits // 8], "uint8", 0, 255)
        layers += [s.const(codes), s.const(s.array(blocks, "float32", 0.2, 0.6) / 2**bits), bias]
        packed = s.array([*blocks[:-1], blocks[-1] * bits // 8], "uint8", 0, 255)
        zero_points.append(s.const(packed) if has_zero_points else None)
    if s.op == "QMoE":
        shares = s.input([rows, experts], "float32", 0.1, 1) if s.chance(0.3) else None
        layers += [None, None, None, *zero_points, None, shares]
    s.node(
        small(s, *s.pick([rows], [1, rows]), hidden),
        s.feed(s.array([rows, experts]).round(s.pick(0, 3))),  # with ties, or without
        *layers,
        k=s.between(1, 2),
        activation_type=activation,
        normalize_routing_weights=s.maybe(1),
        swiglu_fusion=1 if is_gated else None,
        activation_alpha=s.maybe(1.702),
        activation_beta=s.maybe(1.0),
        swiglu_limit=s.maybe(0.5),
        **({"expert_weight_bits": bits, "block_size": block} if s.op == "QMoE" else {}),
    )


@generates(named("DynamicQuantizeLSTM"), cases=6)
def _quantised_lstm(s: Sketch) -> None:
    hidden, width, batch = s.between(1, 3), s.between(1, 3), s.dim()
    direction, dtype = s.pick("forward", "reverse", "bidirectional"), s.pick("int8", "uint8")
    count, channels = 1 + (direction == "bidirectional"), s.pick([], [4 * hidden])
    scale = s.const(s.array([count, *channels], "float32", 0.002, 0.006))
    zero = s.const(np.full([count, *channels], 120 * (dtype == "uint8"), dtype))
    s.node(
        s.input([s.between(1, 3), batch, width]),
        *(s.const(s.array([count, n, 4 * hidden], dtype, -60, 60)) for n in (width, hidden)),
        perhaps(s, count, 8 * hidden),
        None,
        *(small(s, count, batch, hidden) if s.chance() else None for _ in range(2)),
        perhaps(s, count, 3 * hidden),
        *(scale, zero, scale, zero),
        outputs=s.between(1, 3),
        hidden_size=hidden,
        direction=direction,
    )


@generates(named("RotaryEmbedding"), cases=8)
def _rotary_embedding(s: Sketch) -> None:
    batch, length, heads, turned = s.dim(), s.dim(), s.between(1, 3), s.maybe(4)
    s.node(
        s.input(s.pick([batch, length, heads * 8], [batch, heads, length, 8])),
        s.input(s.pick([1], [batch, length]), "int64", 0, 4),
        *(s.weight([12, (turned or 8) // 2]) for _ in range(2)),
        num_heads=heads if turned else None,
        rotary_embedding_dim=turned,
        interleaved=s.maybe(1),
    )


@generates(named("CDist"), cases=4)
def _distances(s: Sketch) -> None:
    rows = s.input([s.dim(), 3])
    s.node(rows, s.weight([4, 3]), metric=s.pick("euclidean", "sqeuclidean"))
