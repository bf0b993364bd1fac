"""Exact ties, as ONNX rounds them."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.quantised.quantisation import quantised


@node_pass(
    "QuantizeLinear",
    "harden",
    fires=[
        "(float[2,3] x) => (y) <float s = {0.0137}, int8 z = {3}> { y = QuantizeLinear(x, s, z) }"
    ],
    stays=[
        "target relax (float[2,3] x) => (y) <float s = {0.0137}, int8 z = {3}> "
        "{ y = QuantizeLinear(x, s, z) }"
    ],
)
def quantise_ties_to_even(b: Site, node: Node) -> Value | None:
    """Relay's QuantizeLinear rounds a tie away from zero, which is a whole step off."""
    if not b.has_corner(node, "quantize-ties") or node.y.dtype not in dtypes.INTS:
        return None
    return b.cast(quantised(b, node, node.y.dtype, by_adding=True), node.y.dtype)
