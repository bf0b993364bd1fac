"""NonMaxSuppression with the operands under which TVM selects the boxes that ONNX does."""

from __future__ import annotations

import math

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import ranges
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.infer.tensors import slice_specs
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.parts.bounds import upper

_NUDGE = 1 + 2**-22  # a few float32 steps
_LEAST_OVERLAP = 1e-30
_MOST_SELECTED = 1 << 20  # for each class, as the target relax has it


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
    count = upper(node.input(1).dims[2])
    limits: dict[str, object] = {}
    if most is None or most.const is not None:
        wanted = 0 if most is None else most.numpy().item()
        if wanted <= 0:
            return [b.const(np.zeros((0, 3), np.int64))]
        if wanted > count:
            limits["max_output_boxes_per_class"] = [int(count)]
    if overlap is None or overlap.const is not None:
        threshold = 0 if overlap is None else overlap.numpy().item()
        if threshold < 1 and _is_round(threshold):
            limits["iou_threshold"] = [max(threshold * _NUDGE, _LEAST_OVERLAP)]
    return b.remake(node, **limits) if limits else None


@node_pass(
    "NonMaxSuppression",
    "legalise",
    fires=[
        "(float[1,6,4] boxes, float[1,1,6] scores, float[1] least) => (y) "
        "<int64 most = {4}, float overlap = {0.0123}> "
        "{ y = NonMaxSuppression(boxes, scores, most, overlap, least) }",
        "target relax (float[1,n,4] boxes, float[1,1,n] scores) => (y) "
        "<int64 most = {4}, float overlap = {0.0123}> "
        "{ y = NonMaxSuppression(boxes, scores, most, overlap) }",
    ],
)
def make_scores_positive(b: Site, node: Node) -> list[Value] | None:
    """TVM suppresses only boxes with a positive score. Only the order of the scores matters, so
    map them to positive numbers, and those at or below the threshold to zero."""
    scores, least = node.input(1), node.optional(4)
    if least is not None and least.const is not None and least.numpy().item() >= 0:
        return None
    return b.remake(node, node.x, positive_scores(b, scores, least), score_threshold=[0.0])


def positive_scores(b: Builder, scores: Value, least: Value | None) -> Value:
    """Positive and in the same order, but zero where a score is not above `least`. There are more
    floats than positive ones, so where the scores may have both signs, it takes their ranks."""
    reach, count = ranges.of(scores), scores.dims[2]
    if reach.low >= 0 and reach.high <= 2.0**64:
        ranked = b.Where(scores > 0, scores * 2.0**32, 2.0**-120)
    elif isinstance(count, int):
        _, order = b.multi("TopK", 2, scores, [count], axis=2)
        ranks = b.Expand(b.cast(count - b.ramp(count), scores.dtype), list(scores.dims))
        ranked = b.ScatterElements(scores, order, ranks, axis=2)
    else:
        ranked = _ranked_by_pairs(b, scores, least)
    return ranked if least is None else b.Where(scores > least, ranked, 0)


def _ranked_by_pairs(b: Builder, scores: Value, least: Value | None) -> Value:
    """TVM sorts no dynamic number of scores. Compare them all, but only in a run that needs it."""
    is_low = scores <= 0 if least is None else (scores <= 0) & (scores > least)
    has_low = b.ReduceMax(b.cast(is_low, "int32"), keepdims=0) > 0
    others = b.Gather(scores, b.Range(0, b.Where(has_low, b.value(scores.dims[2]), 1), 1), axis=2)
    is_ahead = b.Unsqueeze(scores, [3]) >= b.Unsqueeze(others, [2])
    ranks = b.ReduceSum(b.cast(is_ahead, scores.dtype), axes=[3], keepdims=0)
    return b.Where(has_low, ranks, scores)


@node_pass(
    "NonMaxSuppression",
    "harden",
    "close",
    fires=[
        """(float[1,6,4] boxes, float[1,1,6] scores) => (y)
          <int64[1] most = {6}, float[1] overlap = {0.0123}, float[1] least = {0}> {
          y = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap, least) }"""
    ],
)
def give_boxes_by_corners(b: Site, node: Node) -> list[Value] | None:
    """A box of negative size overlaps nothing, and TVM turns it inside out. Give it no size."""
    if not b.has_corner(node, "nms-negative-size"):
        return None
    centres, sizes = b.slice(node.x, 2, 0, 2), b.slice(node.x, 2, 2, 4)
    halves = b.Where(sizes > 0, sizes, 0) * 0.5
    return b.remake(
        node, b.Concat(centres - halves, centres + halves, axis=2), center_point_box=None
    )


@node_pass(
    "NonMaxSuppression",
    "simplify",
    fires=[
        """(float[1,6,4] boxes, float[1,1,6] scores) => (y)
          <int64[1] most = {6}, float[1] overlap = {0.3}, int64[1] zero = {0}, int64[1] two = {2}> {
          all = NonMaxSuppression(boxes, scores, most, overlap) y = Slice(all, zero, two, zero) }"""
    ],
)
def limit_suppression_to_what_is_read(b: Site, node: Node) -> list[Value] | None:
    """Where only the first rows of a NonMaxSuppression are read, let it stop after that many."""
    read = _rows_read(node.y)
    if not 0 < read < node.input(2).numpy().item():
        return None
    return b.remake(node, max_output_boxes_per_class=[int(read)])


def _rows_read(rows: Value) -> float:
    found: list[float] = [0]
    if rows.is_output:
        owner = rows.graph.owner
        if owner is None or owner.kind != "If" or rows.graph.outputs.count(rows) > 1:
            return math.inf
        found.append(_rows_read(owner.outputs[rows.graph.outputs.index(rows)]))
    for user in rows.uses:
        if user.kind == "Slice" and user.x is rows:
            cuts = (spec[2] for spec in slice_specs(user) if (*spec[:2], spec[3]) == (0, 0, 1))
            end = next(cuts, None)
            found.append(end if isinstance(end, int) and end >= 0 else math.inf)
        elif user.kind in ("Gather", "Squeeze", "Reshape", "Cast") and user.x is rows:
            is_by_row = user.y.dims[:1] == rows.dims[:1] and user.arg("axis", 1) in (1, -1)
            found.append(_rows_read(user.y) if is_by_row and rows.rank == 2 else math.inf)
        else:
            return math.inf
    return max(found)


@node_pass(
    "NonMaxSuppression",
    "legalise",
    "assumed",
    fires=[
        """target relax (float[1,n,4] boxes, float[1,1,n] scores) => (y)
          <int64[1] most = {9223372036854775807}, float[1] overlap = {0.3}> {
          y = NonMaxSuppression(boxes, scores, most, overlap) }"""
    ],
)
def cap_suppression_limit(b: Site, node: Node) -> list[Value] | None:
    """TVM sets memory aside for as many boxes as are allowed. Where nothing bounds the number of
    boxes, take "no limit" as 1,048,576 for each class."""
    if min(node.input(2).numpy().item(), upper(node.input(1).dims[2])) <= _MOST_SELECTED:
        return None
    b.note = f"selecting at most {_MOST_SELECTED:,} boxes of a class"
    return b.remake(node, max_output_boxes_per_class=[_MOST_SELECTED])
