"""NonMaxSuppression with the operands under which TVM selects the boxes that ONNX does."""

from __future__ import annotations

import math

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Value

_MOST_BOXES = 2**31 - 1  # TVM counts them in int32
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
    most, overlap, least = (node.optional(index) for index in (2, 3, 4))
    count = node.input(1).dims[2]
    limits: dict[str, object] = {}
    if most is None or most.const is not None:
        wanted = 0 if most is None else most.numpy().item()
        if wanted <= 0:
            return [b.const(np.zeros((0, 3), np.int64))]
        if wanted > (enough := count if isinstance(count, int) else _MOST_BOXES):
            limits["max_output_boxes_per_class"] = [enough]
    if overlap is None or overlap.const is not None:
        threshold = 0 if overlap is None else overlap.numpy().item()
        if threshold < 1 and _is_round(threshold):
            limits["iou_threshold"] = [max(threshold * _NUDGE, _LEAST_OVERLAP)]
    if least is None:
        limits["score_threshold"] = [-math.inf]
    return b.remake(node, **limits) if limits else None
