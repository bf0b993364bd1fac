"""Reductions, pools and products of few rows, with vectors along whichever axis is contiguous."""

from __future__ import annotations

from tvm import tirx

from ....dims import is_one, is_static
from ...stages import Stage, uses
from ..marks import PARTIAL_SUMS
from ..processor import Processor
from .inlining import epilogue_of
from .loops import is_contiguous, lanes_along, outermost, spread_over_threads, vectorise

# Independent sums, to hide the latency of an addition.
_SUMS_IN_ROW, _SUMS_IN_COLUMNS = 4, 8


def row_reduction(stage: Stage, cpu: Processor) -> list[Stage]:
    if not stage.is_reduction:
        return []
    sch, work = stage.sch, stage.extents
    spread_over_threads(sch, stage.loops[: len(stage.dims)], work)
    reduce_along_row(stage, cpu, stage.loops[len(stage.dims) - len(work) :])
    return [stage]


def reduce_along_row(stage: Stage, cpu: Processor, reducing: list[object]) -> None:
    """`reducing` are the loops of the axes that it reduces."""
    sch, rank = stage.sch, len(stage.dims)
    if moving := _moving(stage, tirx.IterVar.CommReduce):
        axis = stage.axes[moving[-1]]
        lanes, extent = lanes_along(stage, axis, cpu), axis.dom.extent
        is_along_row = any(is_contiguous(load, axis.var) for load in stage.loads)
        if lanes > 1 and is_along_row and str(stage.buffer.dtype) != "bool":
            is_short = is_static(extent) and int(extent) < _SUMS_IN_ROW * lanes
            sums = [lanes, 1 if is_short else _SUMS_IN_ROW]
            sch.annotate(reducing[moving[-1] - rank], PARTIAL_SUMS, sums)
    sch.decompose_reduction(stage.handle, reducing[0])


def column_reduction(stage: Stage, cpu: Processor) -> list[Stage]:
    if not stage.is_reduction or (axis := column_axis(stage, cpu)) is None:
        return []
    sch, work, rank = stage.sch, stage.extents, len(stage.dims)
    lanes, count = lanes_along(stage, stage.axes[axis], cpu), _SUMS_IN_COLUMNS
    if is_static(work[axis]):
        vectors = -(-work[axis] // lanes)
        count = next((n for n in range(count, 2, -1) if vectors % n == 0), min(count, vectors))
    final, loops = epilogue_of(stage), stage.loops
    tiles, tile = sch.split(loops[axis], [None, count * lanes])
    sch.reorder(*loops[axis + 1 :], tile)
    if final:
        sch.reverse_compute_at(final.handle, tiles, preserve_unit_loops=True)
        vectorise(sch, final.own_loops[axis], lanes)
    sch.unroll(vectorise(sch, tile, lanes))
    spread_over_threads(sch, outermost(sch, [*loops[:axis], tiles]), work)
    sch.decompose_reduction(stage.handle, loops[rank])
    return [stage, final] if final else [stage]


def _moving(stage: Stage, kind: int) -> list[int]:
    axes = enumerate(stage.axes)
    return [i for i, axis in axes if axis.iter_type == kind and not is_one(axis.dom.extent)]


def column_axis(stage: Stage, cpu: Processor) -> int | None:
    """The last axis of the result, if the operands are contiguous along it."""
    if not (moving := _moving(stage, tirx.IterVar.DataPar)):
        return None
    axis = stage.axes[moving[-1]]
    loads = [load for load in stage.loads if uses(load, axis.var)]
    if lanes_along(stage, axis, cpu) == 1 or not all(is_contiguous(x, axis.var) for x in loads):
        return None
    return moving[-1]
