"""Infinities through reductions."""

from __future__ import annotations

import math

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Value


@node_pass(
    "ReduceMax ReduceMin",
    fires=[
        "(float[3,1] x) => (y) <float z = {0}, int64[1] a = {1}> "
        "{ d = Div(x, z) y = ReduceMax(d, a) }"
    ],
)
def keep_infinite_extremes(b: Site, node: Node) -> Value | None:
    """TVM starts a maximum at the lowest finite number, so that is what it gives where all elements
    are -inf; likewise a minimum."""
    is_guarded = all(user.op == "Where" and user.x.made_by("Cast") for user in node.y.uses)
    if node.x.dtype not in dtypes.FLOATS or (is_guarded and not node.y.is_output):
        return None
    start = -math.inf if node.op == "ReduceMax" else math.inf
    others = b.Cast(~b.Equal(b.cast(node.x, "float64"), start), to="int32")
    has_others = b.Cast(b.ReduceMax(others, **_how(node)), to="bool")
    return b.Where(has_others, b.remake(node)[0], start)


def _how(node: Node) -> dict[str, object]:
    return {name: node.operand(name) for name in ("axes", "keepdims", "noop_with_empty_axes")}
