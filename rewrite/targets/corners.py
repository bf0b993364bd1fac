"""Whether an unusual value can reach a node, and whether its readers would show the difference."""

from __future__ import annotations

from onnx_rewrite.graph import dtypes, ranges
from onnx_rewrite.graph.model import Value

_KEEP_NAN = ranges.MOVING_OPS | {
    "Add", "Ceil", "Clip", "Div", "Floor", "Max", "Min", "Mul", "Round", "Sub",
}  # fmt: skip
_SCORING = frozenset({
    "AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "Gemm", "GlobalAveragePool",
    "LayerNormalization", "MatMul",
})  # fmt: skip
_MOST_SEEN = 24
_FAR = 1000  # past a modest number, and far from the end of any float


def is_truncated(value: Value) -> bool:
    """Whether it only ever ends as an integer, of which ONNX says nothing for NaN."""
    todo = [value]
    for current in todo:
        if current.is_output or not current.uses or len(todo) > _MOST_SEEN:
            return False
        for node in current.uses:
            if node.kind in _KEEP_NAN:
                todo += (made for made in node.outputs if made.used and made not in todo)
            elif node.kind not in ("Cast", "QuantizeLinear") or node.y.dtype not in dtypes.INTS:
                return False
    return True


def is_narrowed(value: Value) -> bool:
    """Whether only Casts to a narrower float read it, which make infinity of its largest number."""
    bits = dtypes.BITS[value.dtype]
    return not value.is_output and all(
        node.kind == "Cast" and node.y.dtype in dtypes.FLOATS and dtypes.BITS[node.y.dtype] < bits
        for node in value.uses
    )


def is_rectified(maximum: Value) -> bool:
    """Whether it is a ReduceMax of which the readers see nothing below some finite number."""
    value = maximum
    while value.used_once and not value.is_output:
        (reader,) = value.uses
        others = (ranges.of(each).low for each in reader.operands if each is not value)
        if reader.kind == "Relu" or (reader.kind == "Max" and max(others, default=-_FAR) > -_FAR):
            return maximum.made_by("ReduceMax") is not None
        if reader.kind != "Where" or reader.x is value:
            break
        value = reader.y
    return False


def may_be_masked(value: Value) -> bool:
    """False for the scores of a layer, which reach the end of their type only by overflowing."""
    while (node := value.producer) is not None and node.kind not in _SCORING:
        is_plain = node.kind in ("Add", "Div", "Mul", "Sub") and _is_modest(node.input(1))
        if not (is_plain or node.kind in ranges.MOVING_OPS or node.kind == "Resize"):
            return True
        value = node.x
    return node is None


def _is_modest(value: Value) -> bool:
    low, high, _ = ranges.of(value)
    return max(-low, high) < _FAR
