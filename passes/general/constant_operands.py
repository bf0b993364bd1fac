"""Ops on constants that are too large for us to fold, and that an importer would fold wrongly."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import evaluate
from onnx_rewrite.graph.model import Node, Value

_DEFECTS = ("constant-operands", "divide-constants-as-floats", "reshape-constant-by-zero")
_GRID = "r = Range(zero, end, one) column = Unsqueeze(r, axis)"
_BOUNDS = "<int64 zero = {0}, int64 one = {1}, int64 end = {200}, int64[1] axis = {1}>"


@node_pass(
    "Less LessOrEqual Greater GreaterOrEqual Div Mod Min Max Sum Mean Reshape",
    "legalise",
    fires=[
        f"target relax-0.26 (bool[1] x) => (y) {_BOUNDS} "
        f"{{ {_GRID} mask = Less(r, column) y = And(x, mask) }}",
        f"target relax-0.26 (int64[1] x) => (y) {_BOUNDS} "
        f"{{ {_GRID} gap = Sub(r, column) ahead = Max(gap, zero) y = Add(x, ahead) }}",
    ],
)
def keep_constants_from_importer(b: Site, node: Node) -> list[Value] | None:
    """Before 0.27, Relax miscalculates some ops on constants. Fold such a node even where its
    operands are shared, or give it an operand that the importer does not fold."""
    if not any(defect.matches(*_DEFECTS) for defect in b.defects(node)):
        return None
    if node.op == "Reshape":
        return [b.reshape(node.x, node.y.dims)]
    if tensors := evaluate.fold(node, copy_shared=True):
        return [b.const(tensor) for tensor in tensors]
    inputs = node.operands
    index = next((i for i, value in enumerate(inputs) if value.const is None), None)
    if index is None:
        inputs[0] = b.Expand(inputs[0], list(node.y.dims))
    else:
        inputs[index] = b.ReduceMax(b.Unsqueeze(inputs[index], [0]), [0], keepdims=0)
    return None if all(value.const for value in inputs) else b.remake(node, *inputs)
