"""Calls of libm are scalar, so a kernel's float32 functions become arithmetic.

Each is computed in a temporary of its own. Within one expression, TVM's simplifier and its code
generator would take minutes over that arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tvm import tir

from .. import approximations

_POWERS: dict[float, Callable[[Any], Any]] = {2: lambda x: x * x, 3: lambda x: x * x * x}


def _arithmetic_for(call: Any) -> Callable[[Any], Any] | None:
    """A function of the call's first operand."""
    name = getattr(call.op, "name", "").removeprefix("tir.") if call.dtype == "float32" else ""
    if name == "pow" and isinstance(call.args[1], tir.FloatImm):
        return _POWERS.get(call.args[1].value)
    return approximations.BY_NAME.get(name)


def _pinned(node: Any) -> Any:
    """What may not be computed ahead: a branch can guard its loads, and a Let binds its names."""
    is_branch = isinstance(node, tir.Call) and getattr(node.op, "name", "") == "tir.if_then_else"
    return node if is_branch or isinstance(node, tir.Let) else None


def _with_temporaries(store: Any) -> Any:
    calls: list[Any] = []
    buffers: list[Any] = []
    steps: list[Any] = []

    def stored(call: Any) -> Any:
        arithmetic = _arithmetic_for(call) if isinstance(call, tir.Call) else None
        if arithmetic is None:
            return None
        for earlier, buffer in zip(calls, buffers, strict=True):
            if tir.analysis.expr_deep_equal(earlier, call):
                return buffer.vload([0])
        buffer = tir.decl_buffer([1], "float32", "temporary")
        calls.append(call)
        buffers.append(buffer)
        steps.append(buffer.vstore([0], call.args[0]))
        steps.append(buffer.vstore([0], arithmetic(buffer.vload([0]))))
        return buffer.vload([0])

    last = tir.stmt_functor.ir_transform(store, _pinned, stored, ["tir.Call", "tir.Let"])
    if not steps:
        return store
    body = tir.SeqStmt([*steps, last])
    for buffer in buffers:
        body = tir.Allocate(buffer.data, "float32", [1], tir.const(1, "bool"), body)
    return body


def _transform(function: Any, *_: Any) -> Any:
    stores = ["tir.BufferStore"]
    return function.with_body(
        tir.stmt_functor.ir_transform(function.body, _with_temporaries, None, stores)
    )


in_place_of_libm = tir.transform.prim_func_pass(_transform, opt_level=0)
