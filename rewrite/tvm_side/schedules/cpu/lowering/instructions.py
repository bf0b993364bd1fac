"""Put in what LLVM does not find by itself: dot products, prefetches and vectorised functions."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import tirx
from tvm.target import codegen

from ....dims import ceil_div, is_static
from ... import approximations
from ...stages import find, substitute, uses
from ..marks import DOT_PRODUCT, PANEL_STEPS, ROW_TILES
from ..microkernels import MICROKERNELS
from .statements import loop_like, rewrite, sequence

_CACHE_LINE = 64
# From this release on, LLVM declares the operands of vpdpbusd as bytes, not as words.
_LLVM_WITH_BYTE_OPERANDS = 22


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


def use_dot_product(loop: tirx.For) -> tirx.Stmt:
    """The loop is `total[lane] += left[k] * right[lane * terms] + left[k + 1] * ...`."""
    store, lane = loop.body, loop.loop_var
    if DOT_PRODUCT not in loop.annotations or not isinstance(store, tirx.BufferStore):
        return loop
    loads = find(store.value, tvm.ir.TensorLoad)
    if len(loads) < 3:  # it sets the totals to zero
        return loop
    how, lanes = MICROKERNELS[str(loop.annotations[DOT_PRODUCT])], int(loop.extent)

    def vector(load: Any, count: int) -> Any:
        *outer, first = (substitute(index, {lane: 0}) for index in load.indices)
        ramp = tirx.Ramp(first, tirx.IntImm(first.ty.dtype, 1), count)
        return tirx.BufferLoad(load.source, [*outer, ramp])

    words, size = f"int32x{lanes}", lanes * how.terms
    total = vector(loads[0], lanes)
    word = tirx.reinterpret("int32", vector(loads[1], how.terms))
    left = tirx.reinterpret(f"{how.left}x{size}", tirx.Broadcast(word, lanes))
    right = vector(loads[2], size).astype(f"{how.right}x{size}")
    if "vpdpbusd" in how.intrinsic and codegen.llvm_version_major() < _LLVM_WITH_BYTE_OPERANDS:
        left, right = (tirx.reinterpret(words, operand) for operand in (left, right))
    if how.accumulates:
        value = tirx.call_llvm_pure_intrin(words, how.intrinsic, total, left, right)
    else:
        value = total + tirx.call_llvm_pure_intrin(words, how.intrinsic, left, right)
    return tirx.BufferStore(store.buffer, value, total.indices)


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
        fetches = [_prefetch(tirx.BufferLoad(panels, place)) for place in places]
        return loop_like(steps, sequence([*fetches, steps.body]))

    return loop_like(tiles, rewrite(tiles.body, tirx.For, with_prefetch))


def _prefetch(element: Any) -> tirx.Stmt:
    """To read, into the second-level cache. An address past the end does no harm."""
    address = tirx.address_of(element)
    return tirx.Evaluate(tirx.call_intrin("void", "tirx.prefetch", address, 0, 2, 1))
