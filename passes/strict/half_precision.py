"""float16 as onnxruntime computes it on the CPU: in float32."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import schema
from onnx_rewrite.graph.model import Node, Value

_ARITHMETIC = "Add Div Erf Exp Gelu Log Mul Pow Reciprocal Sigmoid Sqrt Sub Sum Tanh"


@node_pass(
    " ".join([*sorted(schema.SUMMING_OPS), _ARITHMETIC]),
    exactness="close",
    fires=["(float16[2,64] x, float16[64,2] w) => (y) { y = MatMul(x, w) }"],
)
def sum_float16_in_float32(b: Site, node: Node) -> list[Value] | None:
    """TVM adds float16 up in float16, so a long sum drifts. Compute in float32, and do not round
    between two such ops, as onnxruntime does not. The weights stay float16."""
    if node.x.dtype != "float16":
        return None
    inputs = [_unrounded(b, x) if x and x.dtype == "float16" else x for x in node.inputs]
    results = zip(b.remake(node, *inputs), node.outputs, strict=False)
    return [b.cast(new, old.dtype) for new, old in results]


def _unrounded(b: Site, x: Value) -> Value:
    """A Cast that the model itself has is meant to round, and stays."""
    cast = x.made_by("Cast")
    is_ours = cast and cast.origin and cast.origin.op not in ("Cast", "CastLike")
    return cast.x if cast and is_ours and cast.x.dtype == "float32" else b.cast(x, "float32")
