"""Ops that are a comparison of positions."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.parts.indices import positions, wrapped
from onnx_rewrite.passes.parts.precision import select


@node_pass(
    "OneHot",
    "legalise",
    fires=[
        "(float[n,2] i, float[2] v) => (y) <float d = {3}> { y = OneHot<axis = 1>(i, d, v) }",
        "(int64[3] i, int64[2] v) => (y) <int64[1] d = {2}> { y = OneHot(i, d, v) }",
    ],
)
def one_hot_by_comparison(b: Site, node: Node) -> Value:
    """The importers take few of OneHot's types. Compare the indices with 0, 1, ... instead."""
    indices, _, values = node.operands
    axis = node.y.axis(node.arg("axis"))
    depth = node.y.dims[axis]
    places = b.Unsqueeze(wrapped(b, indices, depth), [axis])
    is_hot = b.Equal(places, positions(b, depth, axis, node.y.rank))
    return select(b, is_hot, b.Gather(values, 1), b.Gather(values, 0))


@node_pass(
    "Trilu",
    "legalise",
    fires=[
        "(float[n,m] x) => (y) { y = Trilu<upper = 0>(x) }",
        "(bool[2,3,3] x, int64[1] k) => (y) { y = Trilu(x, k) }",
    ],
    stays=["(float[3,3] x) => (y) { y = Trilu(x) }"],
)
def trilu_by_mask(b: Site, node: Node) -> Value:
    """Relay cannot work out the shape of a dynamic Trilu. Compare rows with columns instead."""
    x, k = node.x, node.optional(1)
    rows, columns = positions(b, x.dims[-2], 0, 2), positions(b, x.dims[-1], 1, 2)
    diagonal = rows if k is None else rows + k
    return select(b, columns < diagonal if node.arg("upper") else columns > diagonal, 0, x)
