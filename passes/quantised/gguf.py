"""Decode the block formats of DequantizePacked in the graph. A row of bytes is one block."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.passes.quantised.narrow_types import code_table, look_up

_BYTE = np.arange(256)
_IQ4 = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
_FP4 = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12])  # doubled


class _Blocks:
    """Reads fields of every block at once, as float32 of the dims [blocks, count]."""

    def __init__(self, b: Site, data: Value, count: int, size: int) -> None:
        self.b = b
        self.count = count
        self.bytes = b.reshape(b.cast(data, "int32"), [count, size])

    def mapped(self, start: int, count: int, table: Array) -> Value:
        return look_up(self.b, table, self.b.slice(self.bytes, 1, start, start + count))

    def signed(self, start: int, count: int) -> Value:
        return self.mapped(start, count, _BYTE.astype(np.int8))

    def half(self, start: int) -> Value:
        """A float16: its high byte gives a number, and the step that each unit of the low adds."""
        exponent = (_BYTE >> 2) & 31
        step = np.where(_BYTE < 128, 1.0, -1.0) * 2.0 ** (np.maximum(exponent, 1) - 25)
        floor = (_BYTE << 8).astype(np.uint16).view(np.float16)
        low = self.mapped(start, 1, _BYTE)
        return self.mapped(start + 1, 1, floor) + self.mapped(start + 1, 1, step) * low

    def codes(
        self, start: int, count: int, bits: int, run: int, meanings: Array | None = None
    ) -> Value:
        """A `run` of bytes gives the lowest code of each byte, then the next, and so on."""
        b, table = self.b, code_table(bits)
        found = self.mapped(start, count, table if meanings is None else meanings[table])
        if run > 1:
            runs = b.reshape(found, [self.count, count // run, run, 8 // bits])
            found = b.transpose(runs, (0, 1, 3, 2))
        return b.reshape(found, [self.count, count * 8 // bits])

    def scaled(self, codes: Value, scales: Value, offsets: Value | None = None) -> Value:
        """The codes in as many equal groups as there are scales."""
        b, groups = self.b, scales.size(1)
        grouped = b.reshape(codes, [self.count, groups, codes.size(1) // groups])
        product = grouped * b.Unsqueeze(scales, [2])
        return product if offsets is None else product - b.Unsqueeze(offsets, [2])


def _five_bits(r: _Blocks, start: int) -> Value:
    return r.codes(start + 4, 16, 4, 16) + r.codes(start, 4, 1, 1) * 16


def _q2_k(r: _Blocks) -> Value:
    scales, offsets = r.mapped(0, 16, _BYTE & 15), r.mapped(0, 16, _BYTE >> 4)
    return r.scaled(r.codes(16, 64, 2, 32), r.half(80) * scales, r.half(82) * offsets)


def _q3_k(r: _Blocks) -> Value:
    codes = r.codes(32, 64, 2, 32) + r.codes(0, 32, 1, 32, np.array([-4, 0]))
    scales = r.codes(96, 8, 4, 8) + r.codes(104, 4, 2, 4, np.arange(-32, 32, 16))
    return r.scaled(codes, r.half(108) * scales)


def _q4_k(r: _Blocks, has_fifth_bit: bool = False) -> Value:
    def six_bits(start: int, nibble: Array) -> Value:
        later = r.mapped(12, 4, nibble) + r.mapped(start, 4, (_BYTE >> 6) * 16)
        return r.b.Concat(r.mapped(start, 4, _BYTE & 63), later, axis=1)

    codes = r.codes(48 if has_fifth_bit else 16, 128, 4, 32)
    if has_fifth_bit:
        codes = codes + r.codes(16, 32, 1, 32) * 16
    return r.scaled(codes, r.half(0) * six_bits(4, _BYTE & 15), r.half(2) * six_bits(8, _BYTE >> 4))


def _q6_k(r: _Blocks) -> Value:
    codes = r.codes(0, 128, 4, 64) + r.codes(128, 64, 2, 32, np.arange(-32, 32, 16))
    return r.scaled(codes, r.half(208) * r.signed(192, 16))


def _iq4_xs(r: _Blocks) -> Value:
    scales = r.codes(4, 4, 4, 1) + r.codes(2, 2, 2, 1, np.arange(-32, 32, 16))
    return r.scaled(r.codes(8, 128, 4, 16, _IQ4), r.half(0) * scales)


def _nvfp4(r: _Blocks) -> Value:
    exponent, mantissa = (_BYTE >> 3) & 15, _BYTE & 7
    halved = (mantissa + 8 * (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - 11)
    return r.scaled(r.codes(4, 32, 4, 8, _FP4), r.mapped(0, 4, halved * (_BYTE != 127)))


# The elements and the bytes of a block, and how to read it.
_FORMATS: dict[str, tuple[int, int, Callable[[_Blocks], Value]]] = {
    "q1_0": (128, 18, lambda r: r.half(0) * r.codes(2, 16, 1, 1, np.array([-1, 1]))),
    "q2_0": (64, 18, lambda r: r.half(0) * r.codes(2, 16, 2, 1, np.arange(-1, 3))),
    "q4_0": (32, 18, lambda r: r.half(0) * r.codes(2, 16, 4, 16, np.arange(-8, 8))),
    "q4_1": (32, 20, lambda r: r.half(0) * r.codes(4, 16, 4, 16) + r.half(2)),
    "q5_0": (32, 22, lambda r: r.half(0) * (_five_bits(r, 2) - 16)),
    "q5_1": (32, 24, lambda r: r.half(0) * _five_bits(r, 4) + r.half(2)),
    "q8_0": (32, 34, lambda r: r.half(0) * r.signed(2, 32)),
    "q8_1": (32, 36, lambda r: r.half(0) * r.signed(4, 32)),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, _q4_k),
    "q5_k": (256, 176, partial(_q4_k, has_fifth_bit=True)),
    "q6_k": (256, 210, _q6_k),
    "iq4_nl": (32, 18, lambda r: r.half(0) * r.codes(2, 16, 4, 16, _IQ4)),
    "iq4_xs": (256, 136, _iq4_xs),
    "tq2_0": (256, 66, lambda r: r.half(64) * r.codes(0, 64, 2, 32, np.arange(-1, 3))),
    "mxfp4": (32, 17, lambda r: r.mapped(0, 1, 2.0 ** (_BYTE - 128)) * r.codes(1, 16, 4, 16, _FP4)),
    "nvfp4": (64, 36, _nvfp4),
}
BLOCK_SIZES = {f"gguf:{name}": sizes[:2] for name, sizes in _FORMATS.items()}


@node_pass(
    "DequantizePacked",
    "legalise",
    "close",
    fires=[
        """opset 29 (uint8[36] x) => (y) {
          y = DequantizePacked<format = "gguf:q4_0", shape = [2, 32]>(x)
        }"""
    ],
    stays=[
        """opset 29 (uint8[50] x) => (y) {
          y = DequantizePacked<format = "gguf:iq1_s", shape = [256]>(x)
        }"""
    ],
)
def lower_dequantize_packed(b: Site, node: Node) -> Value:
    """Decode GGUF blocks by looking their bytes up in small tables, so the weight stays packed."""
    name, shape = node.arg("format"), node.arg("shape")
    dtype = dtypes.NAMES.get(node.arg("output_dtype"), "")
    if name not in BLOCK_SIZES or dtype not in dtypes.FLOATS:
        raise Unknown(f"there is no decoder from {name} to {dtype}")
    elements, size, decode = _FORMATS[name.removeprefix("gguf:")]
    if not shape or min(shape) < 0 or shape[-1] % elements:
        raise Unknown("its shape is not made of whole blocks")
    if 0 in shape:
        return b.const(np.zeros(shape, dtype))
    numbers = decode(_Blocks(b, node.x, math.prod(shape) // elements, size))
    return b.cast(b.reshape(numbers, shape), dtype)
