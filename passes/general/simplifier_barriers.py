"""Keep TVM's simplifiers from the rewrites of theirs that change values."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets import arithmetic
from onnx_rewrite.targets.relay import simplifier


@node_pass(
    " ".join(sorted(simplifier.READERS)),
    "legalise",
    fires=[
        "(int8[4] x) => (y) { u = Cast<to = 2>(x) y = Cast<to = 6>(u) }",
        "(float[4] x) => (y) <float up = {12582912}, float down = {-12582912}> "
        "{ big = Add(x, up) y = Add(big, down) }",
    ],
    stays=["(float[4] x) => (y) <float a = {0.5}, float b = {3}> { s = Add(x, a) y = Mul(s, b) }"],
)
def separate_by_identity(b: Site, node: Node) -> list[Value] | None:
    """Relay drops casts, merges constants, factors polynomials and divides by scales, also where
    that changes the values. It does none of this across an Identity."""
    places = simplifier.unsound_rewrites(node)
    if not places or "relay" not in b.targets.families:
        return None
    return b.remake(node, *(b.Identity(v) if i in places else v for i, v in enumerate(node.inputs)))


@node_pass(
    "Mul Div",
    "legalise",
    fires=[
        "(float[4] x) => (y) <float c = {7}> { q = Div(x, c) y = Floor(q) }",
        "(float x) => (y) <float c = {0}> { y = Mul(x, c) }",
    ],
    stays=["(float[4] x) => (y) <float c = {7}> { y = Div(x, c) }"],
)
def hide_scalar(b: Site, node: Node) -> Value | None:
    """TVM takes `x * 0` for 0 even where x is not finite, and Relay multiplies by a divisor's
    reciprocal. Neither sees the value of a constant that has an axis."""
    if not any(defect.matches("times-zero", "reciprocal") for defect in b.defects(node)):
        return None
    _, place = arithmetic.misused_scalar(node)
    operands = [b.Unsqueeze(v, [0]) if i == place else v for i, v in enumerate(node.operands)]
    (result,) = b.remake(node, *operands)
    return result if node.y.shape != () else b.reshape(result, [])


@node_pass(
    "Sub Equal",
    "legalise",
    fires=[
        "(float[4] x) => (y) <float big = {12582912}> { up = Add(x, big) y = Sub(up, big) }",
        "(float[9] x) => (y) { r = Sqrt(x) y = Equal(r, r) }",
    ],
    stays=["(int32[4] x, int32[4] z) => (y) { s = Add(x, z) y = Sub(s, z) }"],
)
def avoid_cancelling(b: Site, node: Node) -> Value | None:
    """TVM takes `(x + y) - y` for x, `x - x` for 0 and `x == x` for true, which undoes rounding by
    a large number and the usual tests for NaN. Add the negative, and compare with numbers."""
    if not any(defect.matches("cancelled") for defect in b.defects(node)):
        return None
    x, other = node.operands
    if node.kind == "Sub":
        return x + -other
    return b.cast(x < 1, "int32") + b.cast(x > -1, "int32") > 0
