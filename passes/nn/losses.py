"""The two classification losses."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.precision import working_dtype


@node_pass(
    "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss",
    "legalise",
    "close",
    fires=[
        """(float[n,3] x, int64[n] t) => (y) <float[3] w = {1, 2, 3}> {
          y = NegativeLogLikelihoodLoss<ignore_index = -1>(x, t, w)
        }""",
        """(float[2,3,2] x, int64[2,2] t) => (y, p) {
          y, p = SoftmaxCrossEntropyLoss<reduction = "none", ignore_index = 1>(x, t)
        }""",
    ],
)
def lower_loss(b: Site, node: Node) -> list[Value]:
    """Spell out a loss as a GatherElements and sums. Relax lacks these ops, and Relay reads out of
    bounds at an ignored label. Half precision is summed as float32."""
    dtype = working_dtype(node.x)
    log_probs = b.cast(node.x, dtype)
    if node.op == "SoftmaxCrossEntropyLoss":
        log_probs = b.LogSoftmax(log_probs, axis=1)
    labels, ignored = b.cast(node.input(1), "int64"), None
    if (ignore_index := node.arg("ignore_index")) is not None:
        ignored = b.Equal(labels, ignore_index)
        labels = b.Where(ignored, 0, labels)
    losses = -b.Squeeze(b.GatherElements(log_probs, b.Unsqueeze(labels, [1]), axis=1), [1])
    weights = None
    if by_class := node.optional(2):
        weights = b.Gather(b.cast(by_class, dtype), labels)
        losses = losses * weights
    if ignored is not None:
        losses = b.Where(ignored, 0, losses)
        weights = b.Where(ignored, 0, weights) if weights else b.cast(~ignored, dtype)
    loss = _reduced(b, losses, weights, node.arg("reduction"))
    return [b.cast(loss, node.x.dtype), b.cast(log_probs, node.x.dtype)]


def _reduced(b: Site, losses: Value, weights: Value | None, reduction: str) -> Value:
    if reduction == "none":
        return losses
    if reduction == "sum":
        return b.ReduceSum(losses, keepdims=0)
    if reduction != "mean":
        raise Unknown(f"the reduction {reduction!r} is unknown")
    if weights is None:
        return b.ReduceMean(losses, keepdims=0)
    return b.ReduceSum(losses, keepdims=0) / b.ReduceSum(weights, keepdims=0)
