"""Replace what does not depend on the data by constants."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, evaluate
from onnx_rewrite.graph.model import Node, Value


@node_pass(
    "*",
    "simplify",
    fires=[
        "(float[2] x) => (y) <float[2] c = {1, 4}> { r = Sqrt(c) y = Add(x, r) }",
        "(float[2] x) => (y) <float[2] c = {1, 4}> { r = Tanh(c) y = Add(x, r) }",
    ],
    stays=[
        "(float[1] x) => (y) <int64[2] s = {999, 999}> { c = ConstantOfShape(s) y = Add(x, c) }",
        "(float[2] x) => (y) <int8[2] q = {1, 2}, float s = {0.5}> "
        "{ w = DequantizeLinear(q, s) y = Add(x, w) }",
    ],
    may_match=lambda node: not any(value and value.const is None for value in node.inputs),
)
def fold_constants(b: Site, node: Node) -> list[Value] | None:
    """Compute a node whose operands are all constant, unless the result is much larger than they
    are, is random, or unpacks a quantised weight."""
    tensors = evaluate.fold(node)
    return None if tensors is None else [Value("", b.graph).hold(tensor) for tensor in tensors]


@node_pass(
    "*",
    "simplify",
    fires=["(float[n,3] x) => (y) <int64 i = {1}> { s = Shape(x) y = Gather(s, i) }"],
    stays=["(float[n,3] x) => (y) <int64 i = {0}> { s = Shape(x) y = Gather(s, i) }"],
    may_match=lambda node: node.y.sym is not None,
)
def fold_shapes(b: Site, node: Node) -> list[Value] | None:
    """Replace a shape computation by its result, where that is the same for every input."""
    if node.y.sym is None or not all(
        value.sym is not None and dims.is_static(value.sym.flat) for value in node.outputs
    ):
        return _fold_float(b, node)
    return [b.const(np.array(value.sym, value.dtype)) for value in node.outputs]


def _fold_float(b: Site, node: Node) -> list[Value] | None:
    sym = node.y.sym
    if sym is None or node.y.dtype != "float32" or len(node.outputs) > 1:
        return None
    if any(ratio is None or not isinstance(ratio.top, int) for ratio in sym.flat):
        return None
    numbers = [ratio.top / ratio.bottom for ratio in sym.flat]
    return [b.const(np.array(numbers, np.float32).reshape(sym.shape))]
