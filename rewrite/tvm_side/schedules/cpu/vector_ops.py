"""Ops of ours in TIR. TVM's vectoriser widens a call, and only then is it spelt as instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tvm
from tvm import tirx

from ..stages import IS_SCHEDULED, find

_PREFIX = "onnx_rewrite."


def vector_op(name: str, lower: Callable[[tvm.ir.Call], Any]) -> Callable[..., Any]:
    """Gives the function that makes a call, from its dtype and its operands."""
    op = _PREFIX + name
    tvm.ir.register_op_attr(op, "TVectorizable", True)
    tvm.ir.register_op_attr(op, "TCallEffectKind", tirx.CallEffectKind.Pure.value)
    tvm.ir.register_op_attr(op, "TScriptPrinterName", name)
    tirx.register_intrin_lowering(op, target="default", f=lower)
    return lambda dtype, *operands: tirx.call_intrin(dtype, op, *operands)


def is_tunable(kernel: tirx.PrimFunc) -> bool:
    """A tuner's processes lack these ops, and a handwritten kernel has no stages to schedule."""
    names = (getattr(call.op, "name", "") for call in find(kernel.body, tvm.ir.Call))
    return IS_SCHEDULED not in kernel.attrs and not any(name.startswith(_PREFIX) for name in names)
