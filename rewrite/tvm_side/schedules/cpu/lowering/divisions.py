"""Divide the index of a fused loop once, and out of the sight of TVM's simplifier.

With a dynamic dim for a divisor, that takes minutes over one kernel.
"""

from __future__ import annotations

from typing import Any

import tvm_ffi
from tvm import tirx

from ...dims import is_static
from ...stages import find
from .statements import loop_like, sequence

_DIVISIONS = (tirx.FloorDiv, tirx.FloorMod)


def divide_once(loop: tirx.For) -> tirx.Stmt:
    if loop.kind != tirx.ForKind.PARALLEL or is_static(loop.extent):
        return loop
    defined = {inner.loop_var for inner in find(loop, tirx.For)}
    parts, binds = [loop.loop_var], []
    known: list[tuple[Any, tirx.Var]] = []

    def name(division: Any) -> Any:
        is_invariant = defined.isdisjoint(tirx.analysis.undefined_vars(division.b))
        if not any(map(division.a.same_as, parts)) or not is_invariant:
            return division
        for seen, var in known:
            if tvm_ffi.structural_equal(seen, division):
                return var
        var = tirx.Var("part", division.ty)
        binds.append(tirx.Bind(var, _opaque(division)))
        known.append((division, var))
        parts.append(var)
        return var

    body = tvm_ffi.structural_map(loop.body, (_DIVISIONS, name))
    return loop_like(loop, sequence([*binds, body]))


def _opaque(value: Any) -> Any:
    """The same index, by a call that TVM takes for one with effects, and so does not inline."""
    dtype = str(value.ty.dtype)
    return tirx.call_llvm_intrin(dtype, "llvm.smax", value, tirx.const(0, dtype))
