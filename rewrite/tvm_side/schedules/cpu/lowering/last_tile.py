"""A tile that turns out to have one row, as in each step of a decoder, sums only that."""

from __future__ import annotations

from tvm import tirx

from ...stages import find, substitute, uses
from ..marks import IS_STREAMED, PANEL_STEPS, TILE_ROWS, TILE_SUMS
from .statements import loop_like, rewrite


def sum_lone_row(sums: tirx.For) -> tirx.Stmt:
    if TILE_SUMS not in sums.annotations:
        return sums
    if sums.annotations[TILE_SUMS]:
        return rewrite(sums, tirx.For, _first_row)
    for rows in (loop for loop in find(sums.body, tirx.For) if TILE_ROWS in loop.annotations):
        # The rows past the end read the last one.
        for clamp in (x for x in find(rows.body, tirx.Min) if uses(x.a, rows.loop_var)):
            is_alone = substitute(clamp.a, {rows.loop_var: 0}) >= clamp.b
            return tirx.IfThenElse(is_alone, rewrite(sums, tirx.For, _first_row), sums)
    return sums


def _first_row(loop: tirx.For) -> tirx.Stmt:
    if PANEL_STEPS in loop.annotations:
        return tirx.For(
            loop.loop_var, loop.min, loop.extent, loop.kind, loop.body, None, {IS_STREAMED: 1}
        )
    return loop_like(loop, loop.body, 1) if TILE_ROWS in loop.annotations else loop
