"""Where TVM's arithmetic simplifier, which was written for indices, changes values of data.

It works on each kernel's expression, into which both importers write a scalar constant.
"""

from __future__ import annotations

import math

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Value

_STEPS = frozenset({
    "Ceil", "Equal", "Floor", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Round",
    "Shrink", "Sign", "ThresholdedRelu", "ArgMax", "ArgMin",
})  # fmt: skip
_KEEP_WHOLE_NUMBERS = frozenset({
    "Abs", "Add", "Cast", "Clip", "Concat", "Div", "Expand", "Flatten", "Gather", "Identity", "Max",
    "Min", "Mul", "Neg", "Pad", "ReduceMax", "ReduceMin", "ReduceSum", "Relu", "Reshape", "Slice",
    "Split", "Squeeze", "Sub", "Sum", "Tile", "Transpose", "Unsqueeze", "Where",
})  # fmt: skip
_MOST_SEEN = 24


def reaches_step(value: Value) -> bool:
    """Whether it is rounded or compared, after plain arithmetic at most. Its last bit then decides
    whole units: `Floor(x / 7)` is one short at 21 where the quotient is a bit low."""
    todo = list(value.uses)
    for node in todo:
        if node.kind in _STEPS or (node.kind == "Cast" and not dtypes.is_float(node.y.dtype)):
            return True
        if node.kind in _KEEP_WHOLE_NUMBERS and len(todo) < _MOST_SEEN:
            todo += (user for made in node.outputs for user in made.uses if user not in todo)
    return False


def misused_scalar(node: Node) -> tuple[str, int]:
    """What the simplifier would make of a float constant of a Mul or a Div, and its place.

    "zero": `x * 0` and `0 / x` become 0. "divisor": `x / c` becomes `x * (1 / c)`, in Relay.
    """
    for index, value in enumerate(node.operands):
        if value.const is None or value.shape or value.dtype not in dtypes.FLOATS:
            continue
        number = abs(float(value.numpy()))
        if node.kind == "Mul" or index == 0:
            if number == 0:
                return "zero", index
        elif number and math.isfinite(number):
            is_extreme = value.dtype == "float32" and not 2.0**-126 <= number <= 2.0**126
            if is_extreme or (math.frexp(number)[0] != 0.5 and reaches_step(node.y)):
                return "divisor", index
    return "", 0
