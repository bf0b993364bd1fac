"""Depthwise convolutions: a vector of channels for each of a few pixels of a row, in registers."""

from __future__ import annotations

from ...stages import Stage
from ..marks import WINDOW_ROW, WINDOW_TILE
from ..processor import Processor
from .inlining import epilogue_of
from .loops import spread_over_threads


def depthwise(stage: Stage, _: Processor) -> list[Stage]:
    if not stage.mark(WINDOW_TILE):
        return []
    sch, work, rank = stage.sch, stage.extents, len(stage.dims)
    count, lanes = map(int, stage.mark(WINDOW_TILE))
    final, loops = epilogue_of(stage), stage.loops
    (*outer, pixels, channels), taps = loops[:rank], loops[rank:]
    runs, pixel = sch.split(pixels, [None, count], disable_predication=True)
    vectors, vector = sch.split(channels, [None, lanes])
    sch.reorder(runs, vectors, *taps, pixel, vector)
    if final:
        sch.reverse_compute_at(final.handle, vectors, preserve_unit_loops=True)
        sch.vectorize(final.loops[-1])
    sch.vectorize(vector)
    sch.unroll(pixel)
    sch.unroll(taps[-1])
    spread_over_threads(sch, [*outer, runs], work)
    sch.decompose_reduction(stage.handle, taps[0])
    sch.annotate(taps[-2] if len(taps) > 1 else sch.add_unit_loop(taps[0]), WINDOW_ROW, 1)
    return [stage, final] if final else [stage]
