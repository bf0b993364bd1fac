"""Gathers and scatters in the variants that the importers get right."""

from __future__ import annotations

import functools

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, signs
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.parts.indices import positions, wrapped
from onnx_rewrite.passes.parts.shaping import flattened


def _covers_other_axes(node: Node, first: int = 0) -> bool:
    x, indices = node.x, node.input(1)
    axis = x.axis(node.arg("axis"))
    return all(i == axis or x.dims[i] == indices.dims[i] for i in range(first, x.rank))


def _flat_indices(b: Site, node: Node) -> Value:
    """Where in the flattened data each index of a GatherElements or ScatterElements points."""
    x, indices = node.x, node.input(1)
    axis, terms = x.axis(node.arg("axis")), []
    for i, count in enumerate(indices.dims):
        if i == axis or count != 1:
            place = wrapped(b, indices, x.dims[i]) if i == axis else positions(b, count, i, x.rank)
            stride = dims.product(x.dims[i + 1 :])
            terms.append(place if stride == 1 else place * stride)
    return functools.reduce(b.Add, terms)


@node_pass(
    "GatherElements",
    "legalise",
    fires=["(float[n,4] x, int64[2,3] i) => (y) { y = GatherElements<axis = 1>(x, i) }"],
    stays=["(float[n,4] x, int64[n,3] i) => (y) { y = GatherElements<axis = 1>(x, i) }"],
)
def gather_elements_from_flat(b: Site, node: Node) -> Value | None:
    """Relay needs indices that are as large as the data on the other axes. Gather from the
    flattened data instead."""
    if _covers_other_axes(node):
        return None
    return b.Gather(flattened(b, node.x), _flat_indices(b, node))


@node_pass(
    "Scatter ScatterElements",
    "legalise",
    fires=[
        """(float[3,4] x, int64[1,2] i, float[1,2] u) => (y) {
          y = ScatterElements<reduction = "add">(x, i, u) }"""
    ],
    stays=["(float[3,4] x, int64[1,4] i, float[1,4] u) => (y) { y = ScatterElements(x, i, u) }"],
)
def scatter_elements_into_flat(b: Site, node: Node) -> Value | None:
    """Both importers misplace the updates where the indices are smaller than the data on another
    axis. Scatter into the flattened data instead."""
    if _covers_other_axes(node, first=1):
        return None
    operands = (node.x, _flat_indices(b, node), node.input(2))
    flat = b.ScatterElements(*(flattened(b, v) for v in operands), reduction=node.arg("reduction"))
    return b.reshape(flat, node.x.dims)


@node_pass(
    "GatherND ScatterND",
    "legalise",
    fires=[
        "(float[n,3,4] x, int64[5,2] i) => (y) { y = GatherND(x, i) }",
        "(float[3,4] x, int64[1,1] i, float[1,4] u) => (y) { y = ScatterND(x, i, u) }",
        "opset 29 (float[3,4] x) => (y) <int32[1,2] i = {1, 2}> { y = GatherND(x, i) }",
    ],
    stays=["(float[3,4] x) => (y) <int64[1,2] i = {1, 2}> { y = GatherND(x, i) }"],
)
def wrap_coordinates(b: Site, node: Node) -> list[Value] | None:
    """Make the coordinates int64 and count them from the front. Relay reads or writes outside the
    tensor at a negative one."""
    indices, first = node.input(1), node.arg("batch_dims", 0)
    is_misread = any(defect.id == "negative-indices" for defect in b.defects(node))
    if "relay" not in b.targets.families and not is_misread:
        places = b.cast(indices, "int64")
    elif indices.size(-1):
        places = wrapped(b, indices, list(node.x.dims[first : first + indices.size(-1)]))
    else:
        return None
    is_shown = signs.nonnegative(places) or indices.dtype != "int64"
    return b.remake(node, node.x, places) if places is not indices and is_shown else None
