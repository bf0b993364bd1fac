"""Ops of ours in TIR. TVM's vectoriser widens a call, and only then is it spelt as instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tvm
from tvm import tirx


def vector_op(name: str, lower: Callable[[tvm.ir.Call], Any]) -> Callable[..., Any]:
    """Gives the function that makes a call, from its dtype and its operands."""
    op = f"onnx_rewrite.{name}"
    tvm.ir.register_op_attr(op, "TVectorizable", True)
    tvm.ir.register_op_attr(op, "TCallEffectKind", tirx.CallEffectKind.Pure.value)
    tvm.ir.register_op_attr(op, "TScriptPrinterName", name)
    tirx.register_intrin_lowering(op, target="default", f=lower)
    return lambda dtype, *operands: tirx.call_intrin(dtype, op, *operands)
