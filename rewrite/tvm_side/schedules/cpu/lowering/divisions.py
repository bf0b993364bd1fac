"""Divide the index of a fused loop once, and out of the sight of TVM's simplifier.

With a dynamic dim for a divisor, that takes minutes over one kernel.
"""

from __future__ import annotations

from typing import Any

import tvm_ffi
from tvm import tirx

from ....dims import is_static
from ...stages import find
from .statements import loop_like, sequence

_DIVISIONS = (tirx.FloorDiv, tirx.FloorMod)


def divide_once(loop: tirx.For) -> tirx.Stmt:
    if loop.kind != tirx.ForKind.PARALLEL or is_static(loop.extent):
        return loop
    defined = {inner.loop_var for inner in find(loop, tirx.For)}
    parts, binds = [loop.loop_var], []
    known: list[tuple[Any, Any]] = []

    def name(division: Any) -> Any:
        is_invariant = defined.isdisjoint(tirx.analysis.undefined_vars(division.b))
        if not any(map(division.a.same_as, parts)) or not is_invariant:
            return division
        for seen, part in known:
            if tvm_ffi.structural_equal(seen, division):
                return part
        var = tirx.Var("part", division.ty)
        binds.append(tirx.Bind(var, _opaque(division)))
        parts.append(tirx.Max(var, tirx.const(0, str(var.ty.dtype))))  # which tells TVM its sign
        known.append((division, parts[-1]))
        return parts[-1]

    body = tvm_ffi.structural_map(loop.body, (_DIVISIONS, name))
    return loop_like(loop, sequence([*binds, body]))


def _opaque(division: Any) -> Any:
    """Unsigned, and in a call that TVM takes for one with effects, and so does not inline."""
    divide = tirx.truncdiv if isinstance(division, tirx.FloorDiv) else tirx.truncmod
    dtype = str(division.ty.dtype)
    value = divide(division.a.astype("uint64"), division.b.astype("uint64")).astype(dtype)
    return tirx.call_llvm_intrin(dtype, "llvm.smax", value, tirx.const(0, dtype))
