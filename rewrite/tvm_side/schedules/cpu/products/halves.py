"""Float32 numbers that fit in 16 bits are stored in those, and widened as they are loaded."""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm import tirx

from ..constants import Array

_BFLOAT16 = "uint16"  # numpy has none, so its bits are kept
_SAMPLE = 64


def narrowest(numbers: Array) -> str:
    """The type that holds each of them exactly."""

    def holds(dtype: str, part: Array) -> bool:
        bits = part.view("uint32")
        if dtype == _BFLOAT16:
            return not (bits & 0xFFFF).any()
        with np.errstate(over="ignore"):
            return bool((part.astype(dtype).astype("float32").view("uint32") == bits).all())

    first = numbers[np.unravel_index(np.arange(min(_SAMPLE, numbers.size)), numbers.shape)]
    fitting = (t for t in (_BFLOAT16, "float16") if holds(t, first) and holds(t, numbers))
    return next(fitting, "float32")


def narrowed(numbers: Array, dtype: str) -> Array:
    if dtype == _BFLOAT16:
        return np.asarray(numbers.view("uint32") >> 16).astype(dtype)
    return numbers.astype(dtype, copy=False)


def widened(stored: Any) -> Any:
    value = stored.asobject() if hasattr(stored, "asobject") else stored
    if str(value.ty.dtype) == _BFLOAT16:
        return tirx.reinterpret("float32", value.astype("uint32") << tirx.const(16, "uint32"))
    return value.astype("float32")
