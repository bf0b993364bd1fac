"""NonMaxSuppression on padded boxes, with a padded result and with limits that are inputs."""

from __future__ import annotations

import math

from onnx_rewrite.base import limits
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.nn.suppression import positive_scores
from onnx_rewrite.passes.parts.bounds import largest, upper
from onnx_rewrite.passes.parts.indices import positions
from onnx_rewrite.passes.parts.padded import Padded, Padder, least, lowers
from onnx_rewrite.passes.parts.shaping import concat, flattened, split, stack

_MOST_PAIRS = 1 << 22  # of boxes, whose overlaps are worked out all at once
_NODES_PER_STEP = {True: 6, False: 24}  # with those overlaps at hand, and without


@lowers("NonMaxSuppression")
def _suppress(p: Padder, node: Node) -> Padded:
    b, limit, overlap = p.b, node.optional(2), node.optional(3)
    boxes, scores = p.alike([p[node.x], p[node.input(1)]], [1, 2])
    if limit is None or largest(limit) <= 0 or set(boxes.axes) - {1} or set(scores.axes) - {2}:
        raise Unknown("it selects nothing, or its images or classes are padded")
    boxes, scores = p.at_most(boxes, 1), p.at_most(scores, 2)
    least_score = node.optional(4)
    if least_score is not None and least_score.const is not None and least_score.numpy() >= 0:
        ranked = p.filled(scores, 0)
    else:
        positive = positive_scores(b, scores.tensor, least_score)
        ranked, least_score = p.filled(Padded(positive, scores.counts), 0), b.const([0.0])
    held, most = ranked.dims[2], largest(limit)
    each = least([int(most), held]) if most < dims.ENDLESS else held
    is_native = b.targets.have_op(node)
    if overlap is not None and (not is_native or overlap.const is None or overlap.numpy() >= 1):
        rows, is_real = _by_steps(
            b, node, boxes.tensor, b.Where(ranked > least_score, ranked, 0), each
        )
    else:
        rows, is_real = _natively(b, node, boxes.tensor, ranked, least_score, each)
        if limit.const is not None:
            count = b.ReduceSum(b.cast(is_real, "int64"), keepdims=0)
            return Padded(b.Max(rows, 0), [count, None])
    if limit.const is None:
        is_real = is_real & _within_limit(b, rows, ranked.dims[1], b.reshape(limit, []))
    places, count = p.compact(is_real)
    return Padded(b.Gather(b.Max(rows, 0), places), [count, None])


def _natively(
    b: Builder, node: Node, boxes: Value, ranked: Value, least_score: Value, each: Dim
) -> tuple[Value, Value]:
    """The selected rows and then rows of -1, and which are real."""
    limit = each if isinstance(each, int) else dtypes.int_range("int64")[1]
    changes = {"max_output_boxes_per_class": [limit], "score_threshold": least_score}
    (picks,) = b.remake(node, boxes, ranked, **changes)
    total = dims.product([*ranked.dims[:2], each])
    spare, places = b.full([total], -1, "int64"), b.ramp(total)

    def column(axis: int) -> Value:
        if axis < 2 and ranked.dims[axis] == 1:
            return b.full([total], 0, "int64")
        return b.Gather(b.Concat(b.Gather(picks, axis, axis=1), spare, axis=0), places)

    columns = [column(axis) for axis in range(3)]
    return stack(b, columns, 1), columns[2] >= 0


def _within_limit(b: Builder, rows: Value, classes: Dim, limit: Value) -> Value:
    """The rows of a class stand together, so one is over the limit if that many places earlier
    there is one of its class."""
    group = b.Gather(rows, 0, axis=1) * classes + b.Gather(rows, 1, axis=1)
    earlier = b.ramp(rows.dims[0]) - b.Max(limit, 0)
    return (earlier < 0) | ~b.Equal(b.Gather(group, b.Max(earlier, 0)), group)


def _by_steps(
    b: Builder, node: Node, boxes: Value, ranked: Value, each: Dim
) -> tuple[Value, Value]:
    """For a threshold that TVM cannot take: pick the best box and strike out those that overlap
    it, as many times as there can be picks."""
    images, classes, held = ranked.dims
    has_table = upper(images * held * held) <= _MOST_PAIRS
    steps = upper(each)
    if steps == math.inf or steps * _NODES_PER_STEP[has_table] > limits.UNROLLED_NODES:
        raise Unknown("there are too many boxes to pick one by one")
    steps = int(steps)
    if dims.same(held, 0) is not False:
        boxes = b.Concat(boxes, b.full([images, 1, 4], 0, boxes.dtype), axis=1)
        ranked = b.Concat(ranked, b.full([images, classes, 1], 0, ranked.dtype), axis=2)
        held += 1
    sides = _sides(b, boxes, bool(node.arg("center_point_box")))
    columns = [b.transpose(side, [0, 2, 1]) for side in sides]
    threshold, places = b.reshape(node.input(3), []), b.ramp(held)
    if has_table:
        is_self = b.Equal(positions(b, held, 1, 3), places)
        table = b.reshape(_overlaps(b, sides, columns, threshold) | is_self, [images * held, held])
    else:
        table = b.reshape(concat(b, sides, 2), [images * held, len(sides)])
    firsts, picks, tops = positions(b, images, 0, 2) * held, [], []
    for _ in range(steps):
        best = b.ArgMax(ranked, axis=2, keepdims=0)
        picks.append(best)
        tops.append(b.ReduceMax(ranked, axes=[2], keepdims=1))
        row = b.Gather(table, best if images == 1 else best + firsts)
        if not has_table:
            is_best = b.Equal(b.Unsqueeze(best, [2]), places)
            row = _overlaps(b, split(b, row, 2, [1] * len(sides)), columns, threshold) | is_best
        ranked = b.Where(row, 0, ranked)
    shape = [images, classes, steps]
    groups = [b.Expand(positions(b, shape[axis], axis, 3), shape) for axis in (0, 1)]
    rows = b.reshape(stack(b, [*groups, stack(b, picks, 2)], 3), [dims.product(shape), 3])
    return rows, flattened(b, concat(b, tops, 2)) > 0


def _sides(b: Builder, boxes: Value, is_centred: bool) -> list[Value]:
    """Two low sides, two high sides and the area, each as [images, boxes, 1]."""
    p, q, r, s = split(b, boxes, 2, [1] * 4)
    if is_centred:
        return [p - r / 2, q - s / 2, p + r / 2, q + s / 2, r * s]
    low, high = [b.Min(p, r), b.Min(q, s)], [b.Max(p, r), b.Max(q, s)]
    return [*low, *high, (high[0] - low[0]) * (high[1] - low[1])]


def _overlaps(b: Builder, these: list[Value], those: list[Value], threshold: Value) -> Value:
    height, width = (
        b.Relu(b.Min(these[i + 2], those[i + 2]) - b.Max(these[i], those[i])) for i in (0, 1)
    )
    shared = height * width
    return (shared > 0) & (shared / (these[4] + those[4] - shared) > threshold)
