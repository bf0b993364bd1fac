"""NonMaxSuppression with the operands under which TVM selects the boxes that ONNX does."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Value

_NUDGE = 1 + 2**-22  # a few float32 steps
_LEAST_OVERLAP = 1e-30


def _is_round(threshold: float) -> bool:
    """Whether it is a simple fraction, which the overlap of two boxes can hit exactly. The targets
    ask the same."""
    multiples = threshold * np.arange(1, 101)
    return bool((np.abs(multiples - multiples.round()) <= multiples * 2**-24).any())


@node_pass(
    "NonMaxSuppression",
    "legalise",
    "close",
    fires=[
        "(float[1,6,4] boxes, float[1,1,6] scores) => (y) "
        "<int64 most = {4}, float overlap = {0.5}> "
        "{ y = NonMaxSuppression(boxes, scores, most, overlap) }",
    ],
)
def state_suppression_limits(b: Site, node: Node) -> list[Value] | None:
    """TVM also drops a box whose overlap equals the threshold, so move that up by a rounding step.
    It has other defaults than ONNX, and sets memory aside for as many boxes as are allowed."""
    most, overlap = node.optional(2), node.optional(3)
    count = node.input(1).dims[2]
    limits: dict[str, object] = {}
    if most is None or most.const is not None:
        wanted = 0 if most is None else most.numpy().item()
        if wanted <= 0:
            return [b.const(np.zeros((0, 3), np.int64))]
        if isinstance(count, int) and wanted > count:
            limits["max_output_boxes_per_class"] = [count]
    if overlap is None or overlap.const is not None:
        threshold = 0 if overlap is None else overlap.numpy().item()
        if threshold < 1 and _is_round(threshold):
            limits["iou_threshold"] = [max(threshold * _NUDGE, _LEAST_OVERLAP)]
    return b.remake(node, **limits) if limits else None


@node_pass(
    "NonMaxSuppression",
    "legalise",
    "close",
    fires=[
        "(float[1,6,4] boxes, float[1,1,6] scores, float[1] least) => (y) "
        "<int64 most = {4}, float overlap = {0.0123}> "
        "{ y = NonMaxSuppression(boxes, scores, most, overlap, least) }",
    ],
)
def make_scores_positive(b: Site, node: Node) -> list[Value] | None:
    """TVM suppresses only boxes with a positive score. Only the order of the scores matters, so
    map them to positive numbers, and those at or below the threshold to zero."""
    scores, least = node.input(1), node.optional(4)
    if least is not None and least.const is not None and least.numpy().item() >= 0:
        return None
    # Powers of two keep positive scores apart; the others fall below them, by their reciprocals.
    above = scores * 2.0**64 + 2.0**-39
    below = 2.0**-80 / (2.0**-40 - scores) + 2.0**-120
    ranked = b.Where(scores > 0, above, below)
    if least is not None:
        ranked = b.Where(scores > least, ranked, 0)
    return b.remake(node, node.x, ranked, score_threshold=[0.0])
