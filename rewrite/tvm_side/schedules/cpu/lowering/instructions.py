"""Put in what LLVM does not find by itself: prefetches and vectorised functions."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import tirx

from ....dims import ceil_div, is_static
from ... import approximations
from ...stages import find, substitute, uses
from ..marks import IS_STREAMED, PANEL_STEPS, ROW_TILES
from .statements import loop_like, rewrite, sequence

_CACHE_LINE = 64
_PAGE = 4096
_FETCHED_RUN = 256  # of a stream: the CPU fetches the lines after the first by itself


def approximate(call: tvm.ir.Call) -> Any:
    name = getattr(call.op, "name", "").rpartition(".")[2]
    if name not in (*approximations.BY_NAME, "pow") or str(call.ty.dtype) != "float32":
        return call
    if name != "pow":
        return approximations.BY_NAME[name](call.args[0])
    base, exponent = call.args
    if isinstance(exponent, tirx.FloatImm) and exponent.value in (2, 3):
        return approximations.let(base, lambda x: x * x if exponent.value == 2 else x * x * x)
    return call


def prefetch_next_panel(tiles: tirx.For) -> tirx.Stmt:
    """Each tile that reads a panel of weights fetches its share of the next one from memory."""
    if ROW_TILES not in tiles.annotations:
        return tiles

    def with_prefetch(steps: tirx.For) -> tirx.Stmt:
        if PANEL_STEPS not in steps.annotations:
            return steps
        inner = find(steps.body, tirx.For)
        last = find(steps.body, tirx.BufferStore)[-1]
        loads = [x for x in find(last.value, tvm.ir.TensorLoad) if uses(x, steps.loop_var)]
        if not loads:  # the product has one step
            return steps
        panels = loads[-1].source
        if len(panels.shape) != 3 or not is_static(*panels.shape):
            return steps
        first = {each.loop_var: 0 for each in inner}
        panel, step, _ = (substitute(index, first) for index in loads[-1].indices)
        count, (_, depth, width) = int(tiles.extent), map(int, panels.shape)
        line = _CACHE_LINE * 8 // tvm.DataType(str(panels.dtype)).bits
        share = ceil_div(width, count)  # of each row of the panel
        start = tiles.loop_var * (depth * share) + step * share
        reach = int(steps.annotations[PANEL_STEPS]) * share
        places = [[panel + 1, 0, start + offset] for offset in range(0, reach, line)]
        fetches = [prefetch(tirx.BufferLoad(panels, place)) for place in places]
        return loop_like(steps, sequence([*fetches, steps.body]))

    return loop_like(tiles, rewrite(tiles.body, tirx.For, with_prefetch))


def prefetch_ahead(steps: tirx.For) -> tirx.Stmt:
    """One row reads each weight once, and waits for memory unless it asks a page ahead."""
    if IS_STREAMED not in steps.annotations:
        return steps
    first = {each.loop_var: 0 for each in find(steps.body, tirx.For)}
    loads = [x for x in find(steps.body, tvm.ir.TensorLoad) if _reads_panel(x, steps.loop_var)]
    fetches = []
    for load in {load.source: load for load in reversed(loads)}.values():
        panel, step, _ = (substitute(index, first) for index in load.indices)
        following = substitute(step, {steps.loop_var: steps.loop_var + 1})
        rows = tvm.sym.Analyzer().simplify(following - step)
        size = tvm.DataType(str(load.source.dtype)).itemsize
        reach = int(load.source.shape[2]) * size * (int(rows) if is_static(rows) else 1)
        places = ((_PAGE + offset) // size for offset in range(0, reach, _FETCHED_RUN))
        fetches += [prefetch(tirx.BufferLoad(load.source, [panel, step, at])) for at in places]
    return loop_like(steps, sequence([*fetches, steps.body]))


def _reads_panel(load: tvm.ir.TensorLoad, step: tirx.Var) -> bool:
    shape = load.source.shape
    return (
        len(shape) == 3 and is_static(*shape) and int(shape[0]) > 1 and uses(load.indices[1], step)
    )


def prefetch(element: Any) -> tirx.Stmt:
    """To read, into the second-level cache. An address past the end does no harm."""
    address = tirx.address_of(element)
    return tirx.Evaluate(tirx.call_intrin("void", "tirx.prefetch", address, 0, 2, 1))
