"""Reductions and softmax, in vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tvm import te, tir

from ..approximations import exp_of_nonpositive
from ..cpu.processor import Processor
from . import stages
from .stages import extents

_SOFTMAX_STAGES = ("max_lanes", "max", "exp", "sum_lanes", "sum", "scale")


def softmax(attrs: Any, inputs: Sequence[Any], cpu: Processor) -> Any:
    """Along the last axis."""
    (data,) = inputs
    *rows, _ = extents(data)
    largest = _folded(te.max, data, "max", cpu)
    exp = te.compute(data.shape, lambda *at: exp_of_nonpositive(data[at] - largest[at[:-1]]), "exp")
    total = _folded(te.sum, exp, "sum", cpu)
    scale = te.compute(rows, lambda *at: 1 / total[at], "scale")
    return te.compute(data.shape, lambda *at: exp[at] * scale[at[:-1]], "product")


def _folded(reduce: Callable[..., Any], data: Any, name: str, cpu: Processor) -> Any:
    """Whole vectors lane by lane, and then the lanes with what is left of the row."""
    *rows, length = extents(data)
    lanes = min(cpu.lanes * (2 if length >= 8 * cpu.lanes else 1), length)
    k, rest = te.reduce_axis((0, length // lanes), "k"), length % lanes
    by_lane = te.compute(
        (*rows, lanes), lambda *at: reduce(data[(*at[:-1], k * lanes + at[-1])], k), f"{name}_lanes"
    )
    r = te.reduce_axis((0, lanes + rest), "r")

    def total(*at: Any) -> Any:
        if not rest:
            return reduce(by_lane[(*at, r)], r)
        left_over = data[(*at, length - rest - lanes + r)]
        return reduce(te.if_then_else(r < lanes, by_lane[(*at, r)], left_over), r)

    return te.compute(rows, total, name)


def schedule_softmax(outs: Sequence[Any], cpu: Processor) -> Any:
    result, named = stages.inlined(outs, _SOFTMAX_STAGES)
    out, shape = result[outs[0]], extents(outs[0])
    row = stages.share(out, list(out.op.axis)[:-1], math.prod(shape))
    stages.vectorise(out, out.op.axis[-1], shape[-1], cpu)
    for name, op in named.items():
        stage = result[op]
        stage.compute_at(out, row)
        if name.endswith("_lanes"):
            stage.reorder(*op.reduce_axis, op.axis[-1])
            stage.vectorize(op.axis[-1])
        elif name == "exp":
            stages.vectorise(stage, op.axis[-1], extents(op.output(0))[-1], cpu)
    return result


def is_plain_reduction(outs: Sequence[Any]) -> bool:
    """One sum, maximum or the like of floats, and nothing after it that changes the shape."""
    found = [op for op in stages.stages_of(outs) if op.reduce_axis]
    if len(outs) != 1 or len(found) != 1 or found[0].num_outputs != 1:
        return False
    (op,) = found
    return (
        isinstance(op.body[0].source[0], tir.ProducerLoad)
        and stages.are_static_floats([op.output(0), *op.input_tensors])
        and extents(op.output(0)) == extents(outs[0])
    )


def schedule_reduction(outs: Sequence[Any], cpu: Processor) -> Any:
    """Vectors run along the input's last axis, be that one of the sum's or one of the result's."""
    result, _ = stages.inlined(outs)
    (op,) = (op for op in stages.stages_of(outs) if op.reduce_axis)
    read, shape = op.body[0].source[0], extents(outs[0])
    sizes = extents(read.producer)
    last = max((i for i, size in enumerate(sizes) if size > 1), default=-1)
    length = sizes[last] if sizes else 1
    width = length if length <= 2 * cpu.lanes else math.gcd(length, 4 * cpu.lanes)
    is_summed = [bool(sizes) and read.indices[last].same_as(k.var) for k in op.reduce_axis]
    sums = result.cache_write(outs[0], "global") if op == outs[0].op else op.output(0)
    out, tile = result[outs[0]], result[sums]
    loops = [loop for i, loop in enumerate(out.op.axis) if shape[i] > 1]
    if any(is_summed) and width > 1:
        lane = tile.split(tile.op.reduce_axis[is_summed.index(True)], width)[1]
        by_lane = result[result.rfactor(sums, lane, factor_axis=-1)]
        by_lane.reorder(*by_lane.op.reduce_axis, by_lane.op.axis[-1])
        by_lane.vectorize(by_lane.op.axis[-1])
        if loops:
            row = stages.share(out, out.op.axis, math.prod(sizes))
            by_lane.compute_at(out, row)
            result[sums].compute_at(out, row)
    elif loops and not any(is_summed):
        place = max(i for i, size in enumerate(shape) if size > 1)
        chunk, lane = out.split(loops[-1], width if width > 1 else length)
        outer = [*(each for i, each in enumerate(out.op.axis) if i != place), chunk]
        out.reorder(*outer, lane)
        tile.compute_at(out, stages.share(out, outer, math.prod(sizes)))
        tile.reorder(*tile.op.reduce_axis, tile.op.axis[place])
        if width > 1:
            tile.vectorize(tile.op.axis[place])
            out.vectorize(lane)
    elif loops:
        tile.compute_at(out, stages.share(out, out.op.axis, math.prod(sizes)))
    return result
