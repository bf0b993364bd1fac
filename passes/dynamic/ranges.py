"""Dims for Relax before 0.27, whose Range takes no tensor, and which in 0.25 cannot add two dims.

Its Expand does take a tensor, and makes up a dim of that size.
"""

from __future__ import annotations

from typing import Any

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes, signs
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.editor import needed
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.targets.relax.symbolic import symbolic

# The defects for which a shape operand has to be symbolic, and which inputs those are.
_SHAPE_OPERANDS = {
    "reshape-to-data": (1,),
    "expand-to-data": (1,),
    "fill-shape-from-data": (0,),
    "slice-bounds-from-data": (1, 2),
}


def _dim_of_tensor(b: Site, size: Value) -> Value:
    ones = b.Expand(b.const([1], "uint8"), b.Unsqueeze(size, [0]))
    return b.Gather(b.Shape(ones), 0)


def _symbolic_dim(b: Site, dim: Dim) -> Value:
    computed = b.sizes.scalar(dim)
    steps = needed(b.nodes, [computed])
    if not any(defect.kind == "symbolic" for node in steps for defect in b.defects(node)):
        return computed
    if not dims.nonnegative(dim):
        raise Unknown("a size may be negative")
    return _dim_of_tensor(b, computed)


@node_pass(
    "Reshape Expand ConstantOfShape Slice",
    "legalise",
    fires=[
        """target relax-0.25 (float[n] x) => (y) <int64[1] two = {2}> {
          s = Shape(x) to = Mul(s, two) y = ConstantOfShape<value = float[1] {2}>(to) }"""
    ],
    stays=[
        """target relax-0.26 (float[n] x) => (y) <int64[1] two = {2}> {
          s = Shape(x) to = Mul(s, two) y = ConstantOfShape<value = float[1] {2}>(to) }"""
    ],
)
def make_dims_by_expand(b: Site, node: Node) -> list[Value] | None:
    """Relax 0.25 has no arithmetic on dims. Compute a size as a tensor, expand a number to that
    length, and read the dim from there."""
    places = next((_SHAPE_OPERANDS[d.id] for d in b.defects(node) if d.id in _SHAPE_OPERANDS), ())
    inputs: list[Any] = list(node.inputs)
    for index in places:
        operand = node.input(index)
        if operand.const is None and not symbolic(operand):
            sizes = operand.elements()
            if node.op == "Reshape" and sizes != list(node.y.dims):
                return None  # `spell-out-reshape` comes first
            parts = [b.Unsqueeze(_symbolic_dim(b, size), [0]) for size in sizes]
            inputs[index] = parts[0] if len(parts) == 1 else b.Concat(*parts, axis=0)
    is_needed = any(built.kind == "Expand" for built in b.nodes)
    return b.remake(node, *inputs) if is_needed else None


@node_pass(
    "Range",
    "legalise",
    "close",
    fires=[
        "target relax-0.26 (int64 a, int64 b) => (y) <int64 d = {-2}> "
        "{ low = Neg(b) y = Range(a, low, d) }",
        "target relax-0.26 (float a) => (y) <float b = {4}, float d = {0.7}> "
        "{ y = Range(a, b, d) }",
        "target relax-0.25 (float[n] x) => (y) <int64 zero = {0}, int64 one = {1}> "
        "{ s = Shape(x) n = Gather(s, zero) y = Range(one, n, one) }",
    ],
)
def range_by_counting(b: Site, node: Node) -> Value | None:
    """Before 0.27, Relax only counts from 0 up to a dim, and Relay miscounts floats and fails on a
    count below 0. Work out the count, and scale and shift that Range."""
    found = {defect.id for defect in b.defects(node)} & {"range-operands", "range-length"}
    if not found:
        return None
    (start, _, delta), (count,) = node.operands, node.y.dims
    if count in node.y.own_dims:
        limit = _count(b, *node.operands)
        limit = _dim_of_tensor(b, limit) if "range-operands" in found else limit
    elif "range-operands" in found:
        limit = _symbolic_dim(b, count)
    else:
        limit = b.sizes.scalar(count)
        limit = limit if signs.nonnegative(limit) else b.Max(limit, 0)
    return b.cast(b.Range(0, limit, 1), node.y.dtype) * delta + start


def _count(b: Site, start: Value, limit: Value, delta: Value) -> Value:
    if dtypes.is_float(start.dtype):
        steps = b.Ceil(b.cast(limit - start, "float64") / b.cast(delta, "float64"))
        return b.Max(b.cast(steps, "int64"), 0)
    start, limit, delta = (b.cast(value, "int64") for value in (start, limit, delta))
    return b.Max((limit - start + (delta - b.Where(delta < 0, -1, 1))) / delta, 0)
