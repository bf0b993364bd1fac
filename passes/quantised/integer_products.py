"""Matrix products and convolutions of 8-bit integers, computed as onnxruntime does."""

from __future__ import annotations

import math

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.quantised.narrow_types import as_float, nearest
from onnx_rewrite.passes.quantised.quantisation import nonzero

_BYTES = ("int8", "uint8")
_EXACT_IN_FLOAT32 = 2**24


def broadcastable(b: Builder, parameter: Value, trailing: int = 0) -> Value:
    """A scale or zero point that broadcasts. A vector gets `trailing` axes behind its own."""
    if all(dim == 1 for dim in parameter.dims):
        return b.reshape(parameter, [])
    if parameter.rank > 1:
        return parameter
    return b.reshape(parameter, [*parameter.dims, *[1] * trailing])


def centred(b: Builder, x: Value, zero_point: Value | None, dtype: str, trailing: int = 0) -> Value:
    if x.dtype not in _BYTES:
        raise Unknown(f"{x.name!r} is not of 8-bit integers")
    wide, zero_point = b.cast(x, dtype), nonzero(zero_point)
    return (
        wide if zero_point is None else wide - b.cast(broadcastable(b, zero_point, trailing), dtype)
    )


def integer_product(
    b: Site, x: Value, w: Value, x_zero_point: Value | None, w_zero_point: Value | None
) -> Value:
    """A MatMulInteger where the target takes it, and onnxruntime has it for these zero points."""
    is_plain = w.const and w.rank == 2 and not (w_zero_point and w_zero_point.rank > 1)
    is_plain = is_plain and not (x_zero_point and any(dim != 1 for dim in x_zero_point.dims))
    if is_plain and b.model.opset >= 10 and {x.dtype, w.dtype} <= set(_BYTES):
        zero = x_zero_point and b.reshape(x_zero_point, [])
        whole = b.MatMulInteger(x, w, zero, w_zero_point)
        if whole.producer and not b.defects(whole.producer):
            return whole
    return _widened_product(b, x, w, x_zero_point, w_zero_point)


def _widened_product(
    b: Builder, x: Value, w: Value, x_zero_point: Value | None, w_zero_point: Value | None
) -> Value:
    return centred(b, x, x_zero_point, "int32", 1) @ centred(b, w, w_zero_point, "int32")


def requantise(b: Builder, total: Value, factor: Value | None, zero_point: Value) -> Value:
    if zero_point.dtype not in _BYTES:
        raise Unknown(f"the importers have no {zero_point.dtype}")
    total, zero_point = b.cast(total, "float32"), broadcastable(b, zero_point)
    scaled = total if factor is None else total * factor
    if zero_point.rank == 0 and b.model.opset >= 10:  # which rounds for less than Round does
        return b.QuantizeLinear(scaled, b.const(1.0, "float32"), zero_point)
    shift = nonzero(zero_point) and as_float(b, zero_point)
    return b.cast(nearest(b, scaled, shift, zero_point.dtype), zero_point.dtype)


@node_pass(
    "MatMulInteger",
    "legalise",
    fires=[
        """(uint8[n,3] x, uint8 z) => (y) <int8[3,2] w = {1, -128, 3, 127, 5, 6}> {
          y = MatMulInteger(x, w, z)
        }"""
    ],
)
def lower_matmul_integer(b: Site, node: Node) -> Value:
    """Replace MatMulInteger by a MatMul of int32. Some builds of Relay compute it in floats, and
    the others refuse mixed signs."""
    return _widened_product(b, node.x, node.input(1), node.optional(2), node.optional(3))


@node_pass(
    "QLinearMatMul",
    "legalise",
    "close",
    fires=[
        """(uint8[2,3] x) => (y) <uint8[3,2] w = {1, 200, 3, 90, 5, 6}, float s = {0.1},
          float[2] ws = {0.3, 0.7}, uint8[2] wz = {9, 100}, uint8 z = {2}> {
          y = QLinearMatMul(x, s, z, w, ws, wz, s, z)
        }"""
    ],
)
def lower_qlinear_matmul(b: Site, node: Node) -> Value:
    """Replace QLinearMatMul by a MatMul of int32 and one scaling. Relax lacks it, and some builds
    of Relay return floats."""
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = (node.input(i) for i in range(8))
    factor = as_float(b, broadcastable(b, x_scale, 1)) * as_float(b, broadcastable(b, w_scale))
    factor = factor / as_float(b, broadcastable(b, y_scale))
    return requantise(b, integer_product(b, x, w, x_zero, w_zero), factor, y_zero)


@node_pass(
    "QLinearConv",
    "legalise",
    "close",
    fires=[
        """(uint8[n,1,3,3] x) => (y) <int8[2,1,1,2] w = {100, -7, 30, 90}, float s = {0.1},
          float[2] ws = {0.3, 0.7}, int8[2] wz = {0, 0}, uint8 z = {1}, int32[2] c = {5, -9}> {
          y = QLinearConv<pads = [0, 1, 0, 1]>(x, s, z, w, ws, wz, s, z, c)
        }"""
    ],
)
def lower_qlinear_conv(b: Site, node: Node) -> Value:
    """Replace QLinearConv by a Conv of whole numbers in float32 and one scaling. Relax lacks it,
    and some builds of Relay return floats."""
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = (node.input(i) for i in range(8))
    bias = node.optional(8)
    total = b.Conv(
        centred(b, x, x_zero, "float32"),
        centred(b, w, w_zero, "float32", w.rank - 1),
        bias and b.cast(bias, "float32"),
        **node.attrs,
    )
    factor = (
        broadcastable(b, x_scale)
        * broadcastable(b, w_scale, w.rank - 2)
        / broadcastable(b, y_scale)
    )
    return requantise(b, total, factor, y_zero)


@node_pass(
    "ConvInteger",
    "legalise",
    fires=[
        """(uint8[n,1,3,3] x, uint8 z) => (y) <uint8[1,1,2,2] w = {1, 200, 3, 90}> {
          y = ConvInteger<pads = [1, 0, 0, 1]>(x, w, z)
        }""",
        "(uint8[1,300,2] x, uint8[1,300,2] w, uint8 z) => (y) { y = ConvInteger(x, w, z) }",
    ],
)
def lower_conv_integer(b: Site, node: Node) -> Value:
    """Replace ConvInteger by a Conv of whole numbers in float32. Where a sum could pass 2**24 and
    be rounded, convolve the input's digits one by one."""
    w, w_zero = node.input(1), node.optional(3)
    rest = centred(b, node.x, node.optional(2), "float32")
    kernel = centred(b, w, w_zero, "float32", w.rank - 1)
    room = _EXACT_IN_FLOAT32 // max(_heaviest_filter(w, w_zero), 1)
    if room < 2:
        raise Unknown("the kernel is too large for its sums to be exact in float32")
    base, place, terms = 2 ** (room.bit_length() - 1), 1, []
    while place < 256:
        digit = rest
        if place * base < 256:
            rest = b.Floor(rest / base)
            digit = digit - rest * base
        term = b.cast(b.Conv(digit, kernel, **node.attrs), "int32")
        terms.append(term if place == 1 else term * place)
        place *= base
    return sum(terms[1:], terms[0])


def _heaviest_filter(w: Value, zero_point: Value | None) -> int:
    """A bound on the sum of the magnitudes of one output channel's weights."""
    count = math.prod(w.sizes[1:])
    is_known = w.const is not None and (zero_point is None or zero_point.const is not None)
    if not is_known or count * 255 * 256 <= _EXACT_IN_FLOAT32:
        return count * (max(map(abs, dtypes.int_range(w.dtype))) if zero_point is None else 255)
    shift = 0 if zero_point is None else zero_point.numpy().reshape(-1, 1)
    filters = w.numpy().reshape(-1, count).astype(np.int16) - shift
    return int(np.abs(filters).sum(axis=1, dtype=np.int64).max(initial=0))
