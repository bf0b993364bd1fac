"""Widen float16 by arithmetic on a CPU without F16C, where LLVM calls a function for each."""

from __future__ import annotations

from typing import Any

from tvm import tirx

from ...approximations import let


def widen_by_arithmetic(cast: tirx.Cast) -> Any:
    if (str(cast.value.ty.dtype), str(cast.ty.dtype)) != ("float16", "float32"):
        return cast

    def of_bits(bits: Any) -> Any:
        size = bits & 0x7FFF
        # The exponent's bias grows by 112, and that of NaN and infinity to the largest.
        bias = tirx.Select(size < 0x7C00, tirx.const(112 << 23), tirx.const(224 << 23))
        subnormal = tirx.reinterpret("int32", size.astype("float32") * 2.0**-24)
        unsigned = tirx.Select(size < 0x400, subnormal, (size << 13) + bias)
        return tirx.reinterpret("float32", unsigned | (bits >> 15 << 31))

    return let(tirx.reinterpret("uint16", cast.value).astype("int32"), of_bits)
