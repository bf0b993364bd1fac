"""Softmax as exporters and old opsets have it."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.reader import function_key
from onnx_rewrite.graph.upgrading import flattened_softmax

_NAMES = ("softmax", "customsoftmax", "mysoftmax")


@node_pass(
    "*",
    exactness="assumed",
    may_match=lambda node: node.schema is None,
    fires=[
        "(float[2,3] x) => (y) { y = MyDomain.CustomSoftmax(x) }",
        "opset 11 (float[2,3,4] x) => (y) { y = acme.my_softmax<dim = 1>(x) }",
    ],
    stays=[
        "(float[2,3] x) => (y) { y = acme.Softmax<temperature = 2.0>(x) }",
        "(float[2,3] x) => (y) { y = acme.LogSoftmax(x) }",
    ],
)
def convert_custom_softmax(b: Site, node: Node) -> Value | None:
    """Take a foreign op without a body as Softmax, if it is named Softmax, CustomSoftmax or
    MySoftmax, has one input and one output, and no attribute but `axis` or `dim`."""
    if node.schema is not None or node.op.replace("_", "").lower() not in _NAMES:
        return None
    if function_key(node) in b.model.functions:
        raise Unknown("it has a body, which is its meaning")
    if b.targets.have_op(node):
        raise Unknown("the user's TVM has this op")
    if len(node.operands) != 1 or len(node.outputs) != 1 or node.attrs.keys() - {"axis", "dim"}:
        raise Unknown("it has other operands than one input and an axis")
    axis, *others = list(node.attrs.values()) or [-1]
    if not isinstance(axis, int) or any(other != axis for other in others):
        raise Unknown("its axis is not one whole number")
    if node.x.shape is not None:
        node.x.axis(axis)
    b.note = f"Softmax over {'the last axis' if axis == -1 else f'axis {axis}'}"
    return b.Softmax(node.x, axis=axis)


@node_pass(
    "Softmax LogSoftmax Hardmax",
    "legalise",
    fires=[
        "opset 11 (float[n,3,4] x) => (y) { y = Softmax<axis = 1>(x) }",
        "opset 9 (float[n,3,4] x) => (y) { y = LogSoftmax<axis = 0>(x) }",
        "opset 11 (float[n,3,4] x) => (y) { y = Hardmax(x) }",
    ],
    stays=["opset 11 (float[2,3,4] x) => (y) { y = Softmax<axis = 2>(x) }"],
)
def flatten_old_softmax(b: Site, node: Node) -> Value | None:
    """Before opset 13 these ops flatten the trailing axes, which Relay gets wrong.
    Flatten by a Reshape, and work on the last axis."""
    if node.version >= 13 or node.x.axis(node.arg("axis")) == node.x.rank - 1:
        return None
    return flattened_softmax(b, node.op, node.x, node.arg("axis"))
