"""Dropout outside training."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import flow
from onnx_rewrite.graph.model import Node, Unknown, Value


@node_pass(
    "Dropout",
    "convert",
    fires=[
        "(float[n,3] x) => (y, mask) { y, mask = Dropout(x) }",
        "opset 10 (float[3] x) => (y) { y = Dropout<ratio = 0.2>(x) }",
        "(float[3] x, bool t) => (y) <float r = {0}> { y = Dropout(x, r, t) }",
    ],
    stays=["(float[3] x) => (y) <float r = {0.5}, bool t = {1}> { y = Dropout(x, r, t) }"],
)
def remove_idle_dropout(b: Site, node: Node) -> list[Value | None]:
    """Outside training, or with a ratio of 0, Dropout passes its input on."""
    training = node.optional(2)
    may_train = training is not None and flow.truth(training) is not False
    if may_train and node.arg("ratio", 0.5) not in (0, [0]):
        raise Unknown("it may drop elements at random")
    if not node.wants(1):
        return [node.x]
    # Before opset 12 the mask is not defined outside training, and onnxruntime clears it.
    return [node.x, b.full(node.x.dims, node.version >= 12, node.outputs[1].dtype)]
