"""Calls of libm are scalar, so a kernel's float32 functions become arithmetic."""

from __future__ import annotations

from typing import Any

from tvm import tir

from .. import approximations


def _expanded(call: Any) -> Any:
    name = getattr(call.op, "name", "").removeprefix("tir.")
    if call.dtype != "float32":
        return None
    if name in approximations.BY_NAME:
        return approximations.BY_NAME[name](*call.args)
    if name == "pow" and isinstance(power := call.args[1], tir.FloatImm) and power.value in (2, 3):
        return approximations.let(call.args[0], lambda x: x * x if power.value == 2 else x * x * x)
    return None


def _transform(function: Any, *_: Any) -> Any:
    body = tir.stmt_functor.ir_transform(function.body, None, _expanded, ["tir.Call"])
    return function.with_body(body)


in_place_of_libm = tir.transform.prim_func_pass(_transform, opt_level=0)
