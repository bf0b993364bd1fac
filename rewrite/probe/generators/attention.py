"""Attention and its neighbours, gated activations, and the losses."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.probe.sketch import Sketch, generates


def _float(s: Sketch) -> str:
    return "float16" if s.chance(0.15) else "float32"


@generates("Attention", cases=30)
def _attention(s: Sketch) -> None:
    dtype, batch, queries, keys = _float(s), s.dim(1, 2), s.dim(), s.dim()
    shared, size, value_size = s.between(1, 2), s.pick(2, 4), s.pick(2, 3)
    count, is_flat = shared * s.between(1, 2), s.chance()

    def operand(heads: int, length: int, width: int, flat: bool = is_flat) -> str:
        shape = [batch, length, heads * width] if flat else [batch, heads, length, width]
        return s.input(shape, dtype, -1, 1)

    cache, outputs = s.pick("", "", "past", "lengths" if s.opset >= 24 else ""), 1
    if cache == "past":  # onnxruntime lets a single query see every new key, against the spec
        keys = queries
    inputs: list[str | None] = [
        operand(count, queries, size),
        operand(shared, keys, size),
        operand(shared, keys, value_size),
        None,
    ]
    if cache == "past":
        past = s.dim()
        inputs += [operand(shared, past, width, False) for width in (size, value_size)]
        keys, outputs = keys + past, s.pick(3, 4)
    elif cache == "lengths":
        inputs += [None, None, s.input([batch], "int64", 1, keys)]
    if s.chance(0.6):
        leading = s.pick([], [], [1], [batch, 1], [batch, count])
        inputs[3] = s.input([*leading, queries, keys], s.pick(dtype, "bool"))
    is_causal = s.maybe(1)
    s.node(
        *inputs,
        outputs=outputs,
        q_num_heads=count if is_flat else None,
        kv_num_heads=shared if is_flat else None,
        is_causal=is_causal,
        scale=s.maybe(0.3),
        softcap=s.maybe(0.0, 1.5),
        softmax_precision=s.maybe(1),
        qk_matmul_output_mode=s.pick(1, 3) if outputs == 4 else None,
        left_window_size=s.maybe(0, 2),
        right_window_size=None if is_causal else s.maybe(0, 1),
    )


@generates("RotaryEmbedding")
def _rotary_embedding(s: Sketch) -> None:
    dtype, batch, length = _float(s), s.dim(), s.dim()
    heads, size, is_flat = s.between(1, 3), s.pick(4, 6), s.chance()
    turned = s.maybe(2, 4)
    pairs = (turned or size) // 2
    x = s.input([batch, length, heads * size] if is_flat else [batch, heads, length, size], dtype)
    if s.chance():
        angles = [s.weight([9, pairs], dtype) for _ in range(2)]
        angles.append(s.input([batch, length], "int64", 0, 8))
    else:
        angles = [s.input([batch, length, pairs], dtype, -1, 1) for _ in range(2)]
    s.node(
        x,
        *angles,
        num_heads=heads if is_flat else None,
        rotary_embedding_dim=turned,
        interleaved=s.maybe(1),
    )


@generates("TensorScatter")
def _tensor_scatter(s: Sketch) -> None:
    shape, dtype, mode = s.shape(2, 4), s.pick("float32", "float16", "int64"), s.maybe("circular")
    axis, count, spare = s.between(1, len(shape) - 1), s.dim(), s.dim(0, 3)
    cache, update = (
        s.input([*shape[:axis], length, *shape[axis + 1 :]], dtype)
        for length in (count + spare, count)
    )
    starts = s.input(shape[:1], "int64", 0, 9 if mode else spare) if s.chance(0.8) else None
    s.node(cache, update, starts, axis=axis - len(shape) * s.chance(), mode=mode)


@generates("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", cases=16)
def _loss(s: Sketch) -> None:
    dtype, batch, classes, rest = s.dtype(usual=0.7), s.dim(), s.between(2, 4), s.shape(0, 2)
    labels = s.array([batch, *rest], s.pick("int64", "int32"), 0, classes - 1)
    ignored = s.maybe(-100, -1, 1, 10)
    if ignored is not None:
        labels.flat[-1], labels.flat[0] = ignored, 0
    s.node(
        s.input([batch, classes, *rest], dtype),
        s.feed(labels),
        s.weight([classes], dtype, 0.5, 2) if s.chance() else None,
        outputs=s.between(1, s.schema.max_outputs),
        reduction=s.maybe("none", "sum", "mean"),
        ignore_index=ignored,
    )


@generates("SwiGLU GeGLU", cases=4)
def _gated(s: Sketch) -> None:
    shape, dtype = s.shape(), s.dtype()
    inputs = s.input(shape, dtype), s.input(shape, dtype)
    s.node(*inputs, alpha=s.maybe(0.5), approximate=s.maybe("tanh"))


@generates("GroupedMatMul", cases=6)
def _grouped_matmul(s: Sketch) -> None:
    dtype, rows, flipped = s.dtype(), s.dim(), s.maybe(1)
    groups, inner, columns = (s.between(1, 3) for _ in range(3))
    s.node(
        s.input([rows, inner], dtype),
        s.weight([groups, columns, inner] if flipped else [groups, inner, columns], dtype),
        s.input([rows, s.between(1, 2)], s.pick("int32", "int64"), 0, groups - 1),
        s.weight([groups, columns], dtype) if s.chance() else None,
        transB=flipped,
    )


@generates("CausalConvWithState", cases=8)
def _causal_conv(s: Sketch) -> None:
    dtype, batch, channels, kernel = _float(s), s.dim(), s.between(1, 3), s.between(2, 4)
    dilation = s.maybe(2) if s.opset >= 29 else None
    s.node(
        s.input([batch, channels, s.dim()], dtype),
        s.weight([channels, 1, kernel], dtype),
        s.weight([channels], dtype) if s.chance() else None,
        s.input([batch, channels, (kernel - 1) * (dilation or 1)], dtype) if s.chance() else None,
        outputs=2,
        dilation=dilation,
        activation=s.maybe("silu"),
    )


@generates("LinearAttention", cases=6)
def _linear_attention(s: Sketch) -> None:
    batch, length, shared, size = s.dim(1, 2), s.between(1, 3), s.between(1, 2), 2
    count, rule = shared * s.between(1, 2), s.pick("linear", "gated", "delta", "gated_delta")
    s.node(
        *(s.input([batch, length, n * size], low=-1, high=1) for n in (count, shared, shared)),
        s.input([batch, shared, size, size]) if s.chance() else None,
        s.input([batch, length, shared], low=-1, high=0) if "gated" in rule else None,
        s.input([batch, length, shared], low=0, high=1) if "delta" in rule else None,
        outputs=2,
        q_num_heads=count,
        kv_num_heads=shared,
        update_rule=rule,
    )


@generates("ai.onnx.preview.FlexAttention", cases=4)
def _flex_attention(s: Sketch) -> None:
    s.opset, batch, keys, shared = 26, s.dim(1, 2), s.dim(), s.between(1, 2)
    q = s.input([batch, shared * s.between(1, 2), s.dim(), 4], low=-1, high=1)
    k, v = (s.input([batch, shared, keys, size], low=-1, high=1) for size in (4, 3))
    s.node(q, k, v, scale=s.maybe(0.3))


@generates("Pack Unpack", cases=6)
def _pack(s: Sketch) -> None:
    shape, bits = s.shape(1, 3), s.between(1, 8)
    axis, count = s.axis(len(shape)), s.between(1, 9)
    if s.op == "Pack":
        shape[axis] = count
        x = s.input(shape, "uint8", 0, 2**bits - 1)
        s.node(x, bits=bits, axis=axis, output_type=s.maybe(12))
    else:
        shape[axis] = int(np.ceil(count * bits / 8))
        s.node(s.input(shape, "uint8", 0, 255), count=count, bits=bits, axis=axis)
