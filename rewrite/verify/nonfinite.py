"""Find where the NaN or Inf in an output is born."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Value
from onnx_rewrite.verify import pieces
from onnx_rewrite.verify.compare import not_finite
from onnx_rewrite.verify.findings import named
from onnx_rewrite.verify.runtime import RunError, Runnable

_NAN, _INF = 0, 1


def birth(model: Runnable, feeds: Mapping[str, Any], outputs: Mapping[str, Any]) -> str:
    """For the first output that has any; empty if all are finite."""
    name = next((name for name, array in outputs.items() if any(not_finite(array))), None)
    if name is None:
        return ""
    kind = _NAN if not_finite(outputs[name])[_NAN] else _INF
    opening = f"the {('NaN', 'Inf')[kind]} in {name!r}"
    try:
        known = {**feeds, **model.run(feeds, pieces.computed(model.cone([name], feeds)))}
    except RunError as error:
        return f"{opening} cannot be followed back: {error}"
    counts = {name: not_finite(array) for name, array in known.items()}

    def holds(value: Value, kind: int) -> bool:
        if value.name not in counts:
            weight = value.const or value.default
            is_float = weight is not None and dtypes.is_float(weight.dtype)
            counts[value.name] = not_finite(weight.numpy()) if weight and is_float else (0, 0)
        return bool(counts[value.name][kind])

    def carrier(value: Value, kind: int) -> Value | None:
        is_computed = value.producer is not None and value.name not in feeds
        operands = pieces.reads(value.producer) if value.producer and is_computed else []
        return next((operand for operand in operands if holds(operand, kind)), None)

    def source(value: Value, kind: int) -> Value:
        while earlier := carrier(value, kind):
            value = earlier
        return value

    born = source(model.values[name], kind)
    cause = carrier(born, _INF) if kind == _NAN else None
    reason = f", from an Inf that {_place(source(cause, _INF))}" if cause else ""
    return f"{opening} {_place(born)}{reason}"


def _place(value: Value) -> str:
    if value.const is not None or value.default is not None:
        return f"comes from the constant {value.name!r}"
    if value.producer is None:
        return f"comes from the input {value.name!r}"
    return f"is born at {named(value.producer)}"
