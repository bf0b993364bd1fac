"""float16 as onnxruntime computes it on the CPU: in float32."""

from __future__ import annotations

from onnx_rewrite.engine.rule import ANY_OP, Site, node_pass
from onnx_rewrite.graph.model import Node, Value

_ARITHMETIC = frozenset({
    "Add", "Div", "Erf", "Exp", "Gelu", "Log", "Mul", "Neg", "Pow", "Reciprocal", "Sigmoid", "Sqrt",
    "Sub", "Sum", "Tanh",
})  # fmt: skip
_MOST_SEEN = 24
_ROUNDED = "rounded to float16"  # in a site's memory: the results that this pass has widened


def _is_half(node: Node) -> bool:
    return bool(node.outputs) and node.y.dtype == "float16"


@node_pass(
    ANY_OP,
    "harden",
    "close",
    may_match=_is_half,
    fires=[
        "(float16[2,64] x, float16[64,2] w) => (y) { y = MatMul(x, w) }",
        "(float16[n,64] x) => (y) { s = Mul(x, x) t = ReduceSum(s) y = Sqrt(t) }",
    ],
    stays=["(float16[2] x) => (y) { s = Mul(x, x) y = Sqrt(s) }"],
)
def sum_float16_in_float32(b: Site, node: Node) -> list[Value] | None:
    """TVM adds float16 up in float16, so a long sum drifts. Compute it in float32, with the
    arithmetic before and after it, and do not round between those, as onnxruntime does not. The
    weights stay float16."""
    rounded = b.memory.setdefault(_ROUNDED, set())
    follows_sum = node.kind in _ARITHMETIC and not rounded.isdisjoint(node.operands)
    if not (follows_sum or _leads_to_sum(b, node)):
        return None
    inputs = [_unrounded(b, x) if x and x.dtype == "float16" else x for x in node.inputs]
    pairs = zip(b.remake(node, *inputs), node.outputs, strict=False)
    results = [b.cast(new, old.dtype) for new, old in pairs]
    rounded.update(results)
    return results


def _leads_to_sum(b: Site, node: Node) -> bool:
    todo = [node]
    for current in todo:
        if b.has_corner(current, "float16-sum"):
            return True
        if current.kind in _ARITHMETIC and len(todo) < _MOST_SEEN:
            todo += (user for user in current.y.uses if user not in todo)
    return False


def _unrounded(b: Site, x: Value) -> Value:
    """A Cast that the model itself has is meant to round, and stays."""
    cast = x.made_by("Cast")
    is_ours = cast and cast.origin and cast.origin.op not in ("Cast", "CastLike")
    return cast.x if cast and is_ours and cast.x.dtype == "float32" else b.cast(x, "float32")
