"""What the schedules share: the stages of a fused kernel, and vector loops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tvm import te, tir

from ..cpu.processor import Processor

_LEAST_SHARED = 1 << 13  # elements; with fewer, waking the threads costs more than they save


def extents(tensor: Any) -> list[int]:
    return [int(extent) for extent in tensor.shape]


def are_static_floats(tensors: Sequence[Any]) -> bool:
    return all(each.dtype == "float32" for each in tensors) and are_static(tensors)


def are_static(tensors: Sequence[Any]) -> bool:
    return all(isinstance(n, tir.IntImm) and n.value > 0 for each in tensors for n in each.shape)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def clamped(index: Any, count: int, padded: int) -> Any:
    """A tile that overhangs repeats the last row, so that its inner loops need no test."""
    return index if count == padded else te.min(index, count - 1)


def stages_of(outs: Sequence[Any]) -> list[Any]:
    """Each before those that it reads."""
    found: dict[Any, None] = {}

    def visit(op: Any) -> None:
        if isinstance(op, te.ComputeOp) and op not in found:
            for tensor in op.input_tensors:
                visit(tensor.op)
            found[op] = None

    for out in outs:
        visit(out.op)
    return list(reversed(found))


def inlined(outs: Sequence[Any], kept: Sequence[str] = ()) -> tuple[Any, dict[str, Any]]:
    """A schedule with only the outputs, the reductions and the stages of these names left."""
    schedule, named = te.create_schedule([out.op for out in outs]), {}
    for op in stages_of(outs):
        if op.name in kept:
            named[op.name] = op
        elif op not in schedule.outputs and not op.reduce_axis:
            schedule[op].compute_inline()
    return schedule, named


def vectorise(stage: Any, loop: Any, extent: int, cpu: Processor) -> None:
    """TVM makes scalar code of a vector loop with a remainder, so a long one is left to LLVM."""
    width = math.gcd(extent, cpu.lanes)
    if extent <= cpu.lanes:
        stage.vectorize(loop)
    elif width == cpu.lanes or (width > 1 and extent < 8 * cpu.lanes):
        stage.vectorize(stage.split(loop, width)[1])


def share(stage: Any, loops: Sequence[Any], work: int) -> Any:
    """Fuse the loops, and share them among the threads where that pays."""
    fused = stage.fuse(*loops)
    if work >= _LEAST_SHARED:
        stage.parallel(fused)
    return fused


def elementwise(stage: Any, cpu: Processor) -> None:
    shape = extents(stage.op.output(0))
    loops = [(loop, shape[i]) for i, loop in enumerate(stage.op.axis) if shape[i] > 1]
    if not loops:
        return
    (inner, extent), outer = loops[-1], [loop for loop, _ in loops[:-1]]
    if not outer and extent % (64 * cpu.lanes) == 0:
        chunk, inner = stage.split(inner, extent := 64 * cpu.lanes)
        outer = [chunk]
    units = [loop for i, loop in enumerate(stage.op.axis) if shape[i] == 1]
    stage.reorder(*units, *outer, inner)
    if outer:
        share(stage, outer[:2], math.prod(shape))
    vectorise(stage, inner, extent, cpu)
