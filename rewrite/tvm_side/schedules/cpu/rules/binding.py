"""Keep each inlined value a value of its own, out of the sight of TVM's simplifier.

That is made for indices. Given the tree of a whole chain, it takes integers never to wrap,
subtracts from an unsigned 0, and does not finish on nested Selects. So a stage's value is marked
by a call, which `lowering/temporaries.py` turns into a temporary, and LLVM into a register.
"""

from __future__ import annotations

from typing import Any

import tvm
import tvm_ffi
from tvm import s_tir, tirx

from ...stages import find
from ..marks import BOUND, bound_value

_ATOMS = (tvm.ir.TensorLoad, tirx.FloatImm, tirx.IntImm)


def with_values_bound(function: tirx.PrimFunc) -> tirx.PrimFunc:
    """Plain arithmetic on floats comes to no harm, and compiles faster as one tree."""
    has_selects, results = bool(find(function.body, tirx.Select)), set(function.params)

    def bind(block: s_tir.SBlock) -> s_tir.SBlock:
        store = block.body
        if not isinstance(store, tirx.BufferStore) or store.buffer in results:
            return block
        if block.init is not None or block.annotations or isinstance(store.value, _ATOMS):
            return block
        dtype = str(store.buffer.dtype)
        if dtype.startswith("float") and (not has_selects or is_copy(store.value)):
            return block
        value = tirx.call_pure_extern(dtype, BOUND, store.value)
        body = tirx.BufferStore(store.buffer, value, store.indices)
        return s_tir.SBlock(block.iter_vars, block.reads, block.writes, block.name_hint, body)

    return function.with_body(tvm_ffi.structural_map(function.body, (s_tir.SBlock, bind)))


def is_copy(value: Any) -> bool:
    """A load or a constant, maybe under a test of the indices."""
    if (inner := bound_value(value)) is not None:
        return is_copy(inner)
    if isinstance(value, tvm.ir.Call) and value.op.name.endswith(".if_then_else"):
        return not find(value.args[0], tvm.ir.TensorLoad) and all(map(is_copy, value.args[1:]))
    return isinstance(value, _ATOMS)
