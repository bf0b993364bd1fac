"""Look a vector of bytes up in a table of 256 that lies in four registers of AVX-512."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import tirx

from ...approximations import let
from ..vector_ops import vector_op

_LANES = 16


def _by_permutes(call: tvm.ir.Call) -> Any:
    """Its operand is the load, by now of a vector, or else of the one byte."""
    load = call.args[0]
    if not isinstance(load, tvm.ir.TensorLoad) or load.ty.dtype.lanes != _LANES:
        return load
    words = f"int32x{_LANES}"

    def quarter(number: int) -> Any:
        places = tirx.Ramp(tirx.const(64 * number, "int32"), tirx.const(1, "int32"), 64)
        return tirx.reinterpret(words, tirx.BufferLoad(load.source, [places]))

    def half(first: int, place: Any) -> Any:
        intrinsic = "llvm.x86.avx512.vpermi2var.d.512"
        return tirx.call_llvm_pure_intrin(
            words, intrinsic, quarter(first), place, quarter(first + 1)
        )

    def spread(number: int) -> Any:
        return tirx.Broadcast(tirx.const(number, "int32"), _LANES)

    def entry(byte: Any) -> Any:
        place = byte >> spread(2)
        word = tirx.Select(byte < spread(128), half(0, place), half(2, place))
        shift = byte << spread(3)  # of a rotation, which takes it modulo 32
        return tirx.call_llvm_pure_intrin(words, "llvm.fshr", word, word, shift)

    return let(load.indices[0].astype(words), entry).astype(str(load.ty.dtype))


_look_up = vector_op("look_up", _by_permutes)


def look_up_in_registers(load: tvm.ir.TensorLoad) -> Any:
    table = load.source
    is_table = len(table.shape) == 1 and str(table.dtype) in ("int8", "uint8")
    is_table = is_table and isinstance(table.shape[0], tirx.IntImm) and table.shape[0].value == 256
    is_by_byte = is_table and isinstance(index := load.indices[0], tirx.Cast)
    is_by_byte = is_by_byte and str(index.value.ty.dtype) == "uint8"
    return _look_up(str(table.dtype), load) if is_by_byte else load
