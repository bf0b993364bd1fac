"""The sums of products of bytes, as each microkernel's instructions."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import tirx
from tvm.target import codegen

from ...stages import find, substitute
from ..marks import DOT_PRODUCT
from ..microkernels import MICROKERNELS, Microkernel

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
