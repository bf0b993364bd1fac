"""Any stage that reduces nothing: elementwise chains, transposes, concats, resizes and gathers."""

from __future__ import annotations

from typing import Any

from ....dims import is_one
from ...stages import Stage, uses
from ..processor import Processor
from .loops import is_contiguous, lanes_along, outermost, spread_over_threads

_FLOATS_IN_CACHE_LINE = 16


def elementwise(stage: Stage, cpu: Processor) -> list[Stage]:
    if stage.is_reduction:
        return []
    sch, work = stage.sch, stage.extents
    spread_over_threads(sch, outermost(sch, vectorise_elementwise(stage, cpu)), work)
    return [stage]


def vectorise_elementwise(stage: Stage, cpu: Processor, first: int = 0) -> list[Any]:
    """Along an axis from `first` on. Returns its loops around the vector, outermost first."""
    sch, loops = stage.sch, stage.own_loops
    moving = [i for i in range(first, len(loops)) if not is_one(sch.get(loops[i]).extent)]
    if not moving:
        return []
    axes, last = stage.axes, moving[-1]
    if (lanes := lanes_along(stage, axes[last], cpu)) == 1:
        return loops[: last + 1]
    var = axes[last].var
    strided = [x for x in stage.loads if uses(x, var) and not is_contiguous(x, var)]
    across = [i for i in moving[:-1] if any(is_contiguous(x, axes[i].var) for x in strided)]
    loops = loops[: last + 1]
    loops[last], vector = sch.split(loops[last], [None, lanes])
    if across:
        # A transpose: the cache lines that a vector gathers from are used up before it moves on.
        loops[across[0]], line = sch.split(loops[across[0]], [None, _FLOATS_IN_CACHE_LINE])
        loops.append(line)
        sch.reorder(*loops)
    sch.vectorize(vector)
    return loops
