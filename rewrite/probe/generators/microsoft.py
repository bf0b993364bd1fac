"""The ops that onnxruntime's optimiser and quantiser write."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from onnx_rewrite.probe.generators.quantised import byte_type, factor_shapes, levels, scales, stored
from onnx_rewrite.probe.sketch import Sketch, generates


def _named(ops: str) -> str:
    return " ".join(f"com.microsoft.{op}" for op in ops.split())


def _small(s: Sketch, *shape: int, dtype: str = "float32") -> str:
    return s.input(shape, dtype, -1, 1)


def _perhaps(s: Sketch, *shape: int, dtype: str = "float32") -> str | None:
    return s.weight(shape, dtype) if s.chance() else None


@generates(_named("Gelu BiasGelu FastGelu QuickGelu"), cases=3)
def _gelu(s: Sketch) -> None:
    x, has_bias = s.input([*s.shape(0, 2), 3]), s.op == "BiasGelu"
    bias = s.weight([3]) if has_bias or (s.op == "FastGelu" and s.chance()) else None
    s.node(x, bias, alpha=s.maybe(1.0, 0.5) if s.op == "QuickGelu" else None)


@generates("SimplifiedLayerNormalization", cases=4)
def _simplified_norm(s: Sketch) -> None:
    tail, dtype = s.pick([4], [2, 3]), s.pick("float32", "float32", "float16")
    x = s.input([*s.shape(1, 2), *tail], dtype)
    s.node(x, s.weight(tail, dtype), axis=-len(tail), epsilon=s.maybe(0.1))


@generates(_named("SkipLayerNormalization SkipSimplifiedLayerNormalization"), cases=6)
def _skip_norm(s: Sketch) -> None:
    shape, dtype = [s.dim(), s.dim(), 6], s.pick("float32", "float32", "float16")
    x, skip = s.input(shape, dtype), s.input(s.pick(shape, shape, shape[1:]), dtype)
    extras = [_perhaps(s, 6, dtype=dtype) for _ in range(1 if "Simplified" in s.op else 2)]
    s.node(x, skip, s.weight([6], dtype), *extras, outputs=s.pick(1, 4), epsilon=s.maybe(0.1))
    s.outputs = list(s.nodes[-1].output[::3])


@generates(_named("EmbedLayerNormalization"), cases=6)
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


@generates(_named("FusedMatMul"), cases=6)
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


@generates(_named("FusedConv"), cases=6)
def _fused_conv(s: Sketch) -> None:
    batch = s.dim()
    name, parameters = s.pick(
        *((name, None) for name in ("Relu", "Tanh", "Sigmoid")),
        *(("LeakyRelu", [0.2]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])),
    )
    s.node(
        s.input([batch, 2, 4, 4]),
        s.weight([3, 2, 3, 3]),
        _perhaps(s, 3),
        s.input([batch, 3, 4, 4]) if s.chance() else None,
        pads=[1, 1, 1, 1],
        activation=name,
        activation_params=parameters,
    )


@generates(_named("FusedGemm"), cases=4)
def _fused_gemm(s: Sketch) -> None:
    name, flipped = s.pick("Relu", "Tanh", "LeakyRelu", "HardSigmoid"), s.maybe(1)
    s.node(
        s.input([s.dim(), 3]),
        s.weight([2, 3] if flipped else [3, 2]),
        _perhaps(s, 2),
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


@generates(_named("Attention QAttention"), cases=12)
def _attention(s: Sketch) -> None:
    batch, length, heads = s.dim(1, 2), s.dim(), s.between(1, 2)
    past = s.dim() if s.chance(0.3) else 0
    hidden, outputs = heads * 2, 2 if past else 1
    cache = _small(s, 2, batch, heads, past, 2) if past else None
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
        *(_small(s, batch, length, 4), s.weight([4, total]), s.weight([total])),
        _mask(s, batch, length, past + length, "ends keys pairs spans"),
        cache,
        _small(s, s.pick(1, batch), heads, length, length) if not past and s.chance(0.3) else None,
        outputs=outputs,
        qkv_hidden_sizes=widths,
        **_options(s, heads),
    )


@generates(_named("MultiHeadAttention"))
def _multi_head_attention(s: Sketch) -> None:
    batch, queries, heads = s.dim(1, 2), s.dim(), s.between(1, 2)
    options, kind = _options(s, heads), s.pick("plain", "plain", "split", "past")
    keys = queries if options["unidirectional"] or kind == "past" else s.dim()
    past = s.dim() if kind == "past" else 0
    shape = [batch, heads, keys, 2] if kind == "split" else [batch, keys, heads * 2]
    s.node(
        *(_small(s, batch, queries, heads * 2), _small(s, *shape), _small(s, *shape)),
        _perhaps(s, heads * 6),
        _mask(s, batch, queries, past + keys, "ends keys pairs"),
        _small(s, 1, heads, queries, past + keys) if s.chance(0.3) else None,
        *(_small(s, batch, heads, past, 2) for _ in range(2 if past else 0)),
        outputs=3 if past else 1,
        **options,
    )


@generates(_named("GroupQueryAttention"), cases=16)
def _group_query_attention(s: Sketch) -> None:
    shared, size, step = s.between(1, 2), 16, s.pick("prompt", "token", "chunk")
    count, batch = shared * s.between(1, 2), 1 if step == "chunk" else s.dim(1, 2)
    length = 1 if step == "token" else s.dim(2, 4)
    past = 0 if step == "prompt" else s.dim()
    room = past + s.pick(0, 0, length + 2)  # a buffer may be larger than what it holds
    widths = s.pick([count, shared, shared], [count + 2 * shared, 0, 0])
    inputs = [_small(s, batch, length, n * size) if n else None for n in widths]
    inputs += [_small(s, batch, shared, room, size) if room else None for _ in range(2)]
    last = np.full(batch, past + length - 1, np.int32)
    last[1:] -= step == "token"
    mask = s.input([batch, past + length], "int64")
    total = s.node(s.node(s.node(mask, op="Shape"), s.const(1), op="Gather"), op="Cast", to=6)
    rotates = s.maybe(1)
    s.node(
        *inputs,
        *(s.feed(last), total),
        *(s.weight([20, size // 2]) if rotates else None for _ in range(2)),
        None,
        _small(s, s.pick(1, batch), count, length, past + length) if s.chance(0.2) else None,
        outputs=3,
        num_heads=count,
        kv_num_heads=shared,
        do_rotary=rotates,
        rotary_interleaved=s.maybe(1),
        scale=s.maybe(0.3),
        softcap=s.maybe(1.5),
        local_window_size=s.maybe(-1, 2),
    )


@generates(_named("RotaryEmbedding"), cases=8)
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


@generates(_named("MatMulNBits"), cases=8)
def _matmul_n_bits(s: Sketch) -> None:
    inner, columns, bits = s.pick(16, 40, 48), s.between(1, 3), s.pick(2, 4, 4, 8)
    blocks, zero = math.ceil(inner / 16), None
    if s.chance():
        zero = s.const(s.array([columns, math.ceil(blocks * bits / 8)], "uint8", 0, 255))
    elif bits == 4 and s.chance():
        zero = s.const(s.array([columns, blocks], low=6, high=9))
    s.node(
        _small(s, *s.shape(1, 2), inner),
        s.const(s.array([columns, blocks, 2 * bits], "uint8", 0, 255)),
        s.const(s.array(s.pick([columns, blocks], [columns * blocks]), low=0.01, high=0.03)),
        *(zero, None, _perhaps(s, columns)),
        K=inner,
        N=columns,
        bits=bits,
        block_size=16,
    )


@generates(_named("MatMulIntegerToFloat DynamicQuantizeMatMul"), cases=6)
def _matmul_to_float(s: Sketch) -> None:
    (left, right), w_type = factor_shapes(s), byte_type(s)
    each = right[1:] if len(right) == 2 and s.chance() else []
    w, w_scale = stored(s, right, w_type), scales(s, each)
    rest = stored(s, each, w_type) if s.chance() else None, _perhaps(s, right[-1])
    if s.op == "DynamicQuantizeMatMul":
        s.node(s.input(left), w, w_scale, *rest)
    else:
        s.node(levels(s, left, "uint8"), w, scales(s), w_scale, stored(s, [], "uint8"), *rest)


def _triple(s: Sketch, shape: list[int], dtype: str) -> list[str]:
    return [levels(s, shape, dtype), *_pair(s, dtype)]


def _pair(s: Sketch, dtype: str, around: float = 0.05) -> list[str]:
    low = 100 if dtype == "uint8" else -20
    scale = s.array([], low=around / 2, high=around * 2)
    return [s.const(scale), s.const(s.array([], dtype, low, low + 40))]


@generates(_named("QGemm"), cases=6)
def _q_gemm(s: Sketch) -> None:
    dtype, flipped, each = byte_type(s), s.maybe(1), s.pick([], [2])
    s.node(
        *_triple(s, [s.dim(), 3], dtype),
        *(
            stored(s, [2, 3] if flipped else [3, 2], "int8"),
            scales(s, each),
            stored(s, each, "int8"),
        ),
        s.weight([2], "int32", -900, 900) if s.chance() else None,
        *(_pair(s, dtype, 0.2) if s.chance(0.7) else ()),
        transB=flipped,
        alpha=s.maybe(0.5),
    )


@generates(_named("QuantizeLinear DequantizeLinear"), cases=4)
def _quantize(s: Sketch) -> None:
    dtype, each = s.pick("uint8", "int8", "uint16", "int16"), s.pick([], [3])
    shape = [s.dim(), 3]
    x = s.input(shape) if s.op == "QuantizeLinear" else levels(s, shape, dtype)
    s.node(x, scales(s, each), stored(s, each, dtype), axis=1 if each else None)


_QLINEAR = "Add Mul Sigmoid LeakyRelu AveragePool GlobalAveragePool Softmax Concat Where"


@generates(_named(" ".join(f"QLinear{op}" for op in _QLINEAR.split())), cases=3)
def _qlinear(s: Sketch) -> None:
    op, dtype, shape = s.op.removeprefix("QLinear"), byte_type(s), [s.dim(), 2, 4, 3]
    inputs = _triple(s, shape, dtype)
    if op in ("Add", "Mul", "Concat", "Where"):
        inputs += _triple(s, shape if op == "Concat" else s.pick(shape, [3]), dtype)
    result = _pair(s, dtype, 0.01 if op in ("Sigmoid", "Softmax") else 0.1)
    if op == "Softmax":  # onnxruntime rounds the scale to the inverse of a whole number
        result = [s.const(1 / 256), s.const(0 if dtype == "uint8" else -128, dtype)]
    if op == "Where":
        inputs.insert(0, s.input(shape, "bool"))
    attrs: dict[str, dict[str, Any]] = {
        "LeakyRelu": {"alpha": 0.2},
        "AveragePool": {"kernel_shape": [2, 2], "pads": s.maybe([1, 0, 1, 0])},
        "GlobalAveragePool": {"channels_last": s.pick(0, 1)},
        "Softmax": {"axis": s.pick(1, -1), "opset": s.pick(11, 13)},
        "Concat": {"axis": s.pick(1, -1)},
    }
    s.steps = 1
    s.node(*(result + inputs if op == "Concat" else inputs + result), **attrs.get(op, {}))
