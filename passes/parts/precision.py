"""The dtypes that lowerings compute in."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.model import Unknown, Value

_WHERE_DTYPES = ("float16", "float32", "float64", "int32", "int64", "uint8")  # in onnxruntime


def real_dtype(*values: Value) -> str:
    """The float to compute in. Half precision is for storage: its sums overflow and drift."""
    return "float64" if any(value.dtype == "float64" for value in values) else "float32"


def working_dtype(x: Value) -> str:
    """As `real_dtype`, for an op that is lowered on floats alone."""
    if x.dtype not in dtypes.FLOATS:
        raise Unknown(f"{x.name!r} is not float16, float32 or float64")
    return real_dtype(x)


def wide_dtype(x: Value) -> str:
    """A dtype of the same kind, float or integer, that all of TVM's arithmetic takes."""
    if not dtypes.is_float(x.dtype):
        return "int64"
    return "float32" if x.dtype == "float16" else x.dtype


def select(b: Builder, condition: Value, yes: Any, no: Any) -> Value:
    """A Where that onnxruntime runs, whatever the dtype. One side may be a number."""
    dtype = (yes if isinstance(yes, Value) else no).dtype
    wide = dtype if dtype in _WHERE_DTYPES or "float" in dtype else "int64"
    sides = (b.cast(side, wide) if isinstance(side, Value) else side for side in (yes, no))
    return b.cast(b.Where(condition, *sides), dtype)
