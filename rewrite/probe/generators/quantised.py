"""The standard ops on quantised tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from onnx_rewrite.graph import dtypes
from onnx_rewrite.probe.sketch import Sketch, generates

# The elements and the bytes of a block.
_GGUF = {
    "q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22),
    "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110),
    "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "iq4_nl": (32, 18),
    "iq4_xs": (256, 136), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36),
}  # fmt: skip


def byte_type(s: Sketch) -> str:
    return s.pick("uint8", "int8")


def levels(s: Sketch, shape: Sequence[int], dtype: str) -> str:
    return s.input(shape, dtype, *dtypes.int_range(dtype))


def stored(s: Sketch, shape: Sequence[int], dtype: str) -> str:
    """A weight or a zero point. It spans 7 bits, as without VNNI onnxruntime saturates above."""
    low, high = (96, 160) if dtype.startswith("u") else (-60, 60)
    return s.weight(shape, dtype, low, high)


def scales(s: Sketch, shape: Sequence[int] = (), around: float = 0.05) -> str:
    return s.weight(shape, "float32", around / 2, around * 2)


def narrow(s: Sketch, shape: Sequence[int], dtype: str, is_zero: bool = False) -> str:
    """A constant of a type that numpy lacks."""
    content = s.array([math.ceil(math.prod(shape) * dtypes.BITS[dtype] / 8)], "uint8", 0, 255)
    if dtype.startswith("float8"):
        content = (content & 0xB7) | 1  # neither NaN nor infinite
    tensor = TensorProto(name=s.name("c"), data_type=dtypes.CODES[dtype], dims=shape)
    tensor.raw_data = (content * (not is_zero)).astype(np.uint8).tobytes()
    s.constants.append(tensor)
    return tensor.name


def _granularity(s: Sketch, shape: list[int]) -> tuple[list[int], dict[str, int]]:
    """The shape of the scale, and the attributes that go with it. It may make dims static."""
    kind = s.pick("tensor", "one", "axis", "axis", "block", "block")
    if not shape or s.opset < 13 or kind in ("tensor", "one"):
        return [1] * (kind == "one"), {}
    axis = s.axis(len(shape))
    if kind == "axis" or s.opset < 21:
        shape[axis] = s.between(1, 4)
        return [shape[axis]], {} if axis == 1 else {"axis": axis}
    shape[:] = [s.between(2, 6) for _ in shape]
    block, blocks = s.between(2, 3), list(shape)
    blocks[axis] = math.ceil(shape[axis] / block)
    return blocks, {"axis": axis, "block_size": block}


def _level_type(s: Sketch, index: int) -> str:
    allowed = s.schema.dtypes_of(s.schema.input_type(index))
    return s.pick(byte_type(s), s.pick(*sorted(allowed)))


@generates("QuantizeLinear", cases=40)
def _quantize(s: Sketch) -> None:
    shape, dtype = s.shape(), _level_type(s, 2)
    scale_shape, attrs = _granularity(s, shape)
    if s.chance(0.3):  # many ties
        x = s.feed(np.asarray(s.array(shape, "int32", -600, 600) / 4, np.float32))
        scale = s.const(np.full(scale_shape, 0.5, np.float32))
    else:
        x, scale = s.input(shape, low=-9, high=9), scales(s, scale_shape)
    if dtype not in dtypes.PLAIN:
        zero = narrow(s, scale_shape, dtype, is_zero="float" in dtype)
        s.node(s.node(x, scale, zero, **attrs), scale, zero, op="DequantizeLinear", **attrs)
    elif s.chance(0.7):
        s.node(x, scale, stored(s, scale_shape, dtype), **attrs)
    else:
        s.node(x, scale, output_dtype=s.maybe(dtypes.CODES[dtype]), **attrs)


@generates("DequantizeLinear", cases=40)
def _dequantize(s: Sketch) -> None:
    dtype = _level_type(s, 0)
    is_plain = dtype in dtypes.PLAIN
    shape = s.shape() if is_plain else [s.between(1, 5) for _ in range(s.between(1, 3))]
    scale_shape, attrs = _granularity(s, shape)
    scale = s.weight(
        scale_shape, "float16" if s.opset >= 19 and s.chance(0.2) else "float32", 0.1, 1
    )
    zero = None
    if "int" in dtype and dtype != "int32" and s.chance(0.7):
        zero = stored(s, scale_shape, dtype) if is_plain else narrow(s, scale_shape, dtype)
    x = s.input(shape, dtype, -128, 127) if is_plain else narrow(s, shape, dtype)
    y = s.node(x, scale, zero, **attrs)
    if not s.feeds:
        s.node(s.node(y, op="Cast", to=1), s.input([1]), op="Add")


@generates("DynamicQuantizeLinear", cases=8)
def _dynamic_quantize(s: Sketch) -> None:
    low, high = s.pick((-3, 3), (-1, 5), (1, 4), (-4, -1), (0, 0))
    s.node(s.input(s.shape(), low=low, high=high), outputs=3)


def factor_shapes(s: Sketch) -> tuple[list[int], list[int]]:
    inner, columns = s.between(1, 6), s.between(1, 4)
    if s.chance(0.2):
        batch = s.between(1, 3)
        return [batch, s.dim(), inner], [batch, inner, columns]
    return [*s.shape(0, 3), inner], [inner, columns]


@generates("MatMulInteger QLinearMatMul", cases=16)
def _integer_matmul(s: Sketch) -> None:
    (left, right), x_type = factor_shapes(s), byte_type(s)
    w_type = s.pick(x_type, "int8")
    each = right[1:] if len(right) == 2 and s.chance() else s.pick([], [1])
    single = s.pick([], [1])
    x, w = levels(s, left, x_type), stored(s, right, w_type)
    if s.op == "MatMulInteger":
        x_zero = stored(s, single, x_type) if s.chance(0.7) else None
        s.node(x, w, x_zero, stored(s, each, w_type) if s.chance(0.7) else None)
        return
    s.node(
        *(x, scales(s, single), stored(s, single, x_type)),
        *(w, scales(s, each), stored(s, each, w_type)),
        *(scales(s, single, 0.2), stored(s, single, x_type)),
    )


@generates("ConvInteger QLinearConv", cases=16)
def _integer_conv(s: Sketch) -> None:
    rank, group, x_type = s.pick(1, 2, 2, 2), s.pick(1, 1, 2), byte_type(s)
    w_type, filters, taken = s.pick(x_type, "int8"), group * s.between(1, 2), s.between(1, 3)
    kernel = [s.between(1, 3) for _ in range(rank)]
    x = levels(s, [s.dim(1, 2), group * taken, *(s.between(5, 7) for _ in kernel)], x_type)
    w, padding = stored(s, [filters, taken, *kernel], w_type), s.maybe("SAME_UPPER", "SAME_LOWER")
    window = {
        "group": group,
        "auto_pad": padding,
        "pads": None if padding else s.maybe([s.between(0, 1) for _ in range(2 * rank)]),
        "strides": s.maybe([s.between(1, 2) for _ in kernel]),
        "dilations": None if padding else s.maybe([s.between(1, 2) for _ in kernel]),
    }
    if s.op == "ConvInteger":
        zeros = [stored(s, [], dtype) if s.chance(0.7) else None for dtype in (x_type, w_type)]
        s.node(x, w, *zeros, op="", outputs=1, **window)
        return
    each = s.pick([], [filters])
    s.node(
        *(x, scales(s), stored(s, [], x_type)),
        *(
            w,
            scales(s, each),
            s.const(np.full(each, s.pick(0, 3) + 120 * (w_type == "uint8"), w_type)),
        ),
        *(scales(s, around=0.4), stored(s, [], x_type)),
        s.weight([filters], "int32", -900, 900) if s.chance() else None,
        op="",
        outputs=1,
        **window,
    )


@generates("DequantizePacked", cases=18)
def _dequantize_packed(s: Sketch) -> None:
    name, rows = s.pick(*_GGUF), s.between(1, 2)
    elements, size = _GGUF[name]
    content = s.array([rows * size], "uint8", 0, 255) & 0xBF  # no scale is huge or NaN
    s.node(s.feed(content), format=f"gguf:{name}", shape=[rows, elements])
