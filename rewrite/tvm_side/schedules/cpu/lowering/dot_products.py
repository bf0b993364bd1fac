"""The sums of products of bytes, as each microkernel's instructions."""

from __future__ import annotations

import functools
import operator
from typing import Any

import tvm
from tvm import tirx
from tvm.target import codegen

from ...stages import find, substitute
from ..marks import DOT_PRODUCT
from ..microkernels import MICROKERNELS, Microkernel
from ..processor import Processor
from ..vector_ops import vector_op
from .statements import is_call

# From this release on, LLVM declares the operands of vpdpbusd as bytes, not as words.
_LLVM_WITH_BYTE_OPERANDS = 22


def use_dot_product(loop: tirx.For) -> tirx.Stmt:
    """The loop is `total[lane] += left[k] * right[lane * terms] + left[k + 1] * ...`."""
    store, lane = loop.body, loop.loop_var
    if DOT_PRODUCT not in loop.annotations or not isinstance(store, tirx.BufferStore):
        return loop
    loads = find(store.value, tvm.ir.TensorLoad)
    if len(loads) < 3:  # it sets the totals to zero
        return loop
    how, lanes = MICROKERNELS[str(loop.annotations[DOT_PRODUCT])], int(loop.extent)

    def vector(load: Any, count: int) -> Any:
        *outer, first = (substitute(index, {lane: 0}) for index in load.indices)
        ramp = tirx.Ramp(first, tirx.IntImm(first.ty.dtype, 1), count)
        return tirx.BufferLoad(load.source, [*outer, ramp])

    total, size = vector(loads[0], lanes), lanes * how.terms
    left = tirx.Broadcast(tirx.reinterpret("int32", vector(loads[1], how.terms)), lanes)
    right = tirx.reinterpret(f"int32x{lanes}", vector(loads[2], size).astype(f"{how.right}x{size}"))
    return tirx.BufferStore(store.buffer, dot_product(how, total, left, right), total.indices)


def dot_product(how: Microkernel, total: Any, left: Any, right: Any) -> Any:
    """Each lane of `left` and of `right` is a word that holds the terms."""
    words = str(total.ty.dtype)
    lanes = total.ty.dtype.lanes

    def terms(x: Any, dtype: str) -> Any:
        return tirx.reinterpret(f"{dtype}x{lanes * 32 // tvm.DataType(dtype).bits}", x)

    def call(*operands: Any) -> Any:
        return tirx.call_llvm_pure_intrin(words, how.intrinsic, *operands)

    def pairs(x: Any, dtype: str) -> list[Any]:
        """The even bytes and the odd ones, as int16."""
        shorts = terms(x, dtype.replace("8", "16"))
        eight = tirx.Broadcast(tirx.const(8, dtype.replace("8", "16")), 2 * lanes)
        return [terms(each, "int16") for each in (shorts << eight >> eight, shorts >> eight)]

    if how.accumulates:
        if "vpdpbusd" in how.intrinsic and codegen.llvm_version_major() < _LLVM_WITH_BYTE_OPERANDS:
            return call(total, left, right)
        return call(total, terms(left, how.left), terms(right, how.right))
    if how.terms == 2:
        return total + call(terms(left, how.left), terms(right, how.right))
    even, odd = map(call, pairs(left, how.left), pairs(right, how.right))
    return total + (even + odd)


def _plain_sum(call: tvm.ir.Call) -> Any:
    total, *words = call.args
    for codes, signed in zip(words[::2], words[1::2], strict=True):
        for shift in (0, 8, 16, 24):
            total += (codes >> shift & 0xFF) * (signed << 24 - shift >> 24)
    return total


def _by_dot_products(how: Microkernel, call: tvm.ir.Call) -> Any:
    total, *words = call.args
    if total.ty.dtype.lanes != how.vector_bits // 32:
        return _plain_sum(call)
    for codes, signed in zip(words[::2], words[1::2], strict=True):
        total = dot_product(how, total, codes, signed)
    return total


def _by_pairs(bits: int, pairs: str, widening: str, call: tvm.ir.Call) -> Any:
    """The codes are so small that neither pmaddubsw nor the sum of eight of them saturates."""
    total, *words = call.args
    if total.ty.dtype.lanes != bits // 32:
        return _plain_sum(call)
    shorts, bytes_ = (
        f"int16x{bits // 16}",
        [tirx.reinterpret(f"int8x{bits // 8}", w) for w in words],
    )
    multiply = functools.partial(tirx.call_llvm_pure_intrin, shorts, f"llvm.x86.{pairs}")
    sums = functools.reduce(operator.add, map(multiply, bytes_[::2], bytes_[1::2]))
    ones = tirx.Broadcast(tirx.const(1, "int16"), bits // 16)
    return total + tirx.call_llvm_pure_intrin(
        str(total.ty.dtype), f"llvm.x86.{widening}", sums, ones
    )


_PLAIN_SUM = "sum_of_codes"
_plain = vector_op(_PLAIN_SUM, _plain_sum)
_PAIRS = {
    "avx512bw": (512, "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    "avx2": (256, "avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
    "ssse3": (128, "ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd"),
}
# The features that each needs, its bits, and its op; the best first.
_SUMS_OF_CODES = [
    (how.features, how.vector_bits, vector_op(name, functools.partial(_by_dot_products, how)))
    for name, how in MICROKERNELS.items()
    if how.intrinsic and how.accumulates
]
_SUMS_OF_CODES += [
    ((name,), how[0], vector_op(name, functools.partial(_by_pairs, *how)))
    for name, how in _PAIRS.items()
]
_SSE2 = MICROKERNELS["sse2 split"]
_SUMS_OF_CODES += [(("sse2",), 128, vector_op("sse2", functools.partial(_by_dot_products, _SSE2)))]


def sum_of_codes(total: Any, *words: Any) -> Any:
    """Adds the dot products of up to eight pairs of words: one has four codes under 16 in its
    bytes, the next four signed bytes."""
    return _plain("int32", total, *words)


def choose_sum_of_codes(call: Any, cpu: Processor) -> Any:
    if not is_call(call, _PLAIN_SUM):
        return call
    fitting = (
        op
        for features, bits, op in _SUMS_OF_CODES
        if bits == cpu.vector_bits and cpu.features.issuperset(features)
    )
    return next(fitting, _plain)("int32", *call.args)
