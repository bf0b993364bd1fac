"""Calls of libm are scalar, so a kernel's float32 functions become arithmetic."""

from __future__ import annotations

from typing import Any

from tvm import tir

from .. import approximations


def _name(call: Any) -> str:
    return getattr(call.op, "name", "").removeprefix("tir.") if call.dtype == "float32" else ""


def _parts(node: Any) -> list[Any]:
    parts: list[Any] = []
    tir.stmt_functor.post_order_visit(node, parts.append)
    return parts


def _approximated(call: Any) -> Any:
    """Only the innermost of nested calls: TVM's code generator is exponential in nested Lets."""
    if _name(call) not in approximations.BY_NAME:
        return None
    if any(isinstance(part, tir.Let) for part in _parts(call)):
        return None
    return approximations.BY_NAME[_name(call)](*call.args)


def _multiplied(call: Any) -> Any:
    power = call.args[1] if _name(call) == "pow" else None
    if not isinstance(power, tir.FloatImm) or power.value not in (2, 3):
        return None
    return approximations.let(call.args[0], lambda x: x * x if power.value == 2 else x * x * x)


def _decides_a_selection(body: Any) -> bool:
    """TVM's simplifier takes minutes over a condition that has such arithmetic in it."""
    tests = [part.condition for part in _parts(body) if isinstance(part, tir.Select)]
    calls = (part for test in tests for part in _parts(test) if isinstance(part, tir.Call))
    return any(_name(call) in approximations.BY_NAME for call in calls)


def _transform(function: Any, *_: Any) -> Any:
    body = function.body
    if _decides_a_selection(body):
        return function
    for replace in (_approximated, _multiplied):
        body = tir.stmt_functor.ir_transform(body, None, replace, ["tir.Call"])
    return function.with_body(body)


in_place_of_libm = tir.transform.prim_func_pass(_transform, opt_level=0)
