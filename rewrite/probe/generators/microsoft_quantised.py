"""The ops that onnxruntime's quantiser writes."""

from __future__ import annotations

import math
from typing import Any

from onnx_rewrite.probe.generators.microsoft import named, perhaps, small
from onnx_rewrite.probe.generators.quantised import (
    byte_type,
    factor_shapes,
    levels,
    narrow,
    scales,
    stored,
)
from onnx_rewrite.probe.sketch import Sketch, generates


@generates(named("GatherBlockQuantized"), cases=6)
def _gather_blocks(s: Sketch) -> None:
    s.opset, blocks, dtype = 21, s.between(1, 3), s.pick("uint8", "uint4", "int4")
    bits = s.pick(4, 8) if dtype == "uint8" else 4

    def codes(count: int) -> str:
        if dtype != "uint8":
            return narrow(s, [5, count], dtype)
        return s.const(s.array([5, math.ceil(count * bits / 8)], dtype, 0, 255))

    s.node(
        codes(blocks * 16),
        s.input(s.shape(1, 2), s.pick("int32", "int64"), -5, 4),
        s.const(s.array([5, blocks], low=0.01, high=0.03)),
        codes(blocks) if s.chance() else None,
        bits=bits,
        block_size=16,
    )


@generates(named("MatMulNBits"), cases=8)
def _matmul_n_bits(s: Sketch) -> None:
    inner, columns, bits = s.pick(16, 40, 48), s.between(1, 3), s.pick(2, 4, 4, 8)
    blocks, zero = math.ceil(inner / 16), None
    if s.chance():
        zero = s.const(s.array([columns, math.ceil(blocks * bits / 8)], "uint8", 0, 255))
    elif bits == 4 and s.chance():
        zero = s.const(s.array([columns, blocks], low=6, high=9))
    s.node(
        small(s, *s.shape(1, 2), inner),
        s.const(s.array([columns, blocks, 2 * bits], "uint8", 0, 255)),
        s.const(s.array(s.pick([columns, blocks], [columns * blocks]), low=0.01, high=0.03)),
        *(zero, None, perhaps(s, columns)),
        K=inner,
        N=columns,
        bits=bits,
        block_size=16,
    )


@generates(named("MatMulIntegerToFloat DynamicQuantizeMatMul"), cases=6)
def _matmul_to_float(s: Sketch) -> None:
    (left, right), w_type = factor_shapes(s), byte_type(s)
    each = right[1:] if len(right) == 2 and s.chance() else []
    w, w_scale = stored(s, right, w_type), scales(s, each)
    rest = stored(s, each, w_type) if s.chance() else None, perhaps(s, right[-1])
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


@generates(named("QGemm"), cases=6)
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


@generates(named("QuantizeLinear DequantizeLinear"), cases=4)
def _quantize(s: Sketch) -> None:
    dtype, each = s.pick("uint8", "int8", "uint16", "int16"), s.pick([], [3])
    shape = [s.dim(), 3]
    x = s.input(shape) if s.op == "QuantizeLinear" else levels(s, shape, dtype)
    s.node(x, scales(s, each), stored(s, each, dtype), axis=1 if each else None)


_QLINEAR = "Add Mul Sigmoid LeakyRelu AveragePool GlobalAveragePool Softmax Concat Where"


@generates(named(" ".join(f"QLinear{op}" for op in _QLINEAR.split())), cases=3)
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
