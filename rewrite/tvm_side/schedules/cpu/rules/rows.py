"""Softmax and the norms: all stages of one row run together, while it is in the cache."""

from __future__ import annotations

from collections.abc import Sequence

from ....dims import all_equal, is_one, product
from ...stages import Stage
from ..processor import Processor
from .elementwise import vectorise_elementwise
from .inlining import reads_in_step
from .loops import spread_over_threads
from .reduction import column_axis, reduce_along_row


def row_by_row(stages: Sequence[Stage], cpu: Processor) -> list[Stage]:
    """Takes all stages of a kernel, or none."""
    *earlier, final = stages
    reductions = [stage for stage in stages if stage.is_reduction]
    if not earlier or not reductions or any(column_axis(s, cpu) is not None for s in reductions):
        return []
    if any(stage.is_result or not stage.consumers for stage in earlier):
        return []
    count = min(len(stage.dims) for stage in stages)
    while count and not all(_shares_rows(stage, final, count) for stage in earlier):
        count -= 1
    if is_one(product(final.dims[:count])):
        return []
    sch, work, rows = final.sch, reductions[0].extents, final.loops[:count]
    for stage in reversed(earlier):
        sch.compute_at(stage.handle, rows[-1], preserve_unit_loops=True)
    reducing = [stage.own_loops[len(stage.dims) :] for stage in reductions]
    for stage in stages:
        if not stage.is_reduction and (stage is not final or count < len(final.dims)):
            vectorise_elementwise(stage, cpu, first=count)
    spread_over_threads(sch, rows, [*work, len(stages)])
    for stage, loops in zip(reductions, reducing, strict=True):
        reduce_along_row(stage, cpu, loops)
    return list(stages)


def _shares_rows(stage: Stage, final: Stage, count: int) -> bool:
    if not all_equal(stage.dims[:count], final.dims[:count]):
        return False
    return all(reads_in_step(consumer, stage, count) for consumer in stage.consumers)
