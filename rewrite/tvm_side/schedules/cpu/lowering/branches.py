"""Take the tests of tails, seams and padding out of the inner loops.

TVM's vectoriser gives up on a loop with a test of its index, and a test in a tile's sum keeps the
sum out of the registers.
"""

from __future__ import annotations

import functools
from typing import Any

import tvm
from tvm import tirx

from ....dims import is_static, product, ravel
from ...stages import find, substitute, uses
from ..marks import ROW_TILES, SKIPS_TAPS, WINDOW_ROW
from .statements import (
    ORDERINGS,
    all_of,
    assume,
    conjuncts,
    excess,
    guarded,
    is_call,
    is_guard,
    largest,
    linear,
    loop_like,
    parts_of,
    reads_memory,
    rewrite,
    sequence,
)

_SCALAR_ONLY = ("sinh", "cosh")  # TVM vectorises these, and then cannot lower them


def hoist_guard(loop: tirx.For) -> tirx.Stmt:
    if not is_guard(loop.body):
        return loop
    tests = conjuncts(loop.body.condition)
    moves = [not uses(test, loop.loop_var) and not reads_memory(test) for test in tests]
    inner, outer = ([t for t, m in zip(tests, moves, strict=True) if m == side] for side in (0, 1))
    return guarded(outer, loop_like(loop, guarded(inner, loop.body.then_case))) if outer else loop


def skip_padding(loop: tirx.For) -> tirx.Stmt:
    """A row of padding is skipped, and a row that is clear of the edges runs without tests."""
    if WINDOW_ROW not in loop.annotations:
        return loop
    inner = find(loop.body, tirx.For)
    of_row, of_pixel, in_the_clear = [], [], []
    for call in find(loop.body, tvm.ir.Call):
        for test in conjuncts(call.args[0]) if call.op.name.endswith("if_then_else") else ():
            if not any(uses(test, each.loop_var) for each in inner):
                of_row.append(test)
            elif (over := excess(test)) is not None and (most := largest(over, inner)) is not None:
                of_pixel.append(test)
                in_the_clear.append(most < 0)
    body = assume(loop.body, of_row)
    if of_pixel:
        body = tirx.IfThenElse(all_of(in_the_clear), assume(body, of_pixel), body)
    return loop_like(loop, guarded(of_row, body))


def skip_tap(steps: tirx.For) -> tirx.Stmt:
    """A tile leaves out a tap at which all of its rows are padding."""
    if SKIPS_TAPS not in steps.annotations or not (choices := find(steps.body, tirx.Select)):
        return steps
    tests = [choices[-1].condition]
    for loop in find(steps.body, tirx.For):
        if uses(tests[0], loop.loop_var):
            each = range(int(loop.extent))
            tests = [substitute(test, {loop.loop_var: i}) for test in tests for i in each]
    body = rewrite(steps.body, tirx.Select, lambda choice: choice.true_value)
    return guarded([functools.reduce(tirx.Or, tests)], _in_registers(loop_like(steps, body)))


def _in_registers(steps: tirx.For) -> tirx.Stmt:
    """LLVM spills sums that live on around a test. So the loop has its own, added at its end."""
    store = find(steps.body, tirx.BufferStore)[-1]
    loops = [
        x
        for x in find(steps.body, tirx.For)
        if uses(store.indices[-1] + store.indices[-2], x.loop_var)
    ]
    sizes = [int(loop.extent) for loop in reversed(loops)]
    copy = tirx.decl_buffer([product(sizes)], str(store.buffer.dtype), "sums", layout=None)
    place = [ravel([loop.loop_var for loop in reversed(loops)], sizes)]

    def each(statement: tirx.Stmt) -> tirx.Stmt:
        for loop in loops:
            statement = tirx.For(loop.loop_var, loop.min, loop.extent, loop.kind, statement)
        return statement

    def load(x: tvm.ir.TensorLoad) -> Any:
        return tirx.BufferLoad(copy, place) if x.source.same_as(store.buffer) else x

    total = tirx.BufferLoad(store.buffer, store.indices) + tirx.BufferLoad(copy, place)
    summing = rewrite(steps, tvm.ir.TensorLoad, load)
    summing = rewrite(summing, tirx.BufferStore, lambda x: tirx.BufferStore(copy, x.value, place))
    return sequence(
        [
            tirx.AllocBuffer(copy),
            each(tirx.BufferStore(copy, tirx.const(0, str(copy.dtype)), place)),
            summing,
            each(tirx.BufferStore(store.buffer, total, store.indices)),
        ]
    )


def stop_at_last_tile(tiles: tirx.For) -> tirx.Stmt:
    """A block of tiles has a fixed size, however few rows there turn out to be."""
    guards = (x for x in parts_of(tiles.body) if is_guard(x))
    if ROW_TILES not in tiles.annotations or (guard := next(guards, None)) is None:
        return tiles
    for test in conjuncts(guard.condition):
        found = linear(over, [tiles.loop_var]) if (over := excess(test)) is not None else None
        if found is not None and found[0] == [1]:
            return loop_like(tiles, tiles.body, tirx.min(tiles.extent, 0 - found[1]))
    return tiles


def keep_vector_whole(loop: tirx.For) -> tirx.Stmt:
    """Run a vector whose lanes all take one branch as a vector, and any other lane by lane."""
    if loop.kind != tirx.ForKind.VECTORIZED:
        return loop
    calls = find(loop.body, tvm.ir.Call)
    if any(is_call(call, name) for call in calls for name in _SCALAR_ONLY):
        return _serial(loop)
    var, lanes = loop.loop_var, int(loop.extent)
    if is_guard(loop.body) and (tail := _tail(loop)):
        room, width = tail
        whole = keep_vector_whole(loop_like(loop, loop.body.then_case))
        if width is None:
            rest = guarded([room > 0], _serial(loop_like(loop, loop.body.then_case, room)))
        elif width:
            part = loop_like(loop, loop.body.then_case, width)
            rest = guarded([room > 0], keep_vector_whole(part) if width > 1 else _serial(part))
        else:
            rest = None
        return tirx.IfThenElse(room >= lanes, whole, rest)
    alike = []

    def of_first_lane(test: Any) -> Any:
        over = excess(test) if uses(test, var) else None
        if over is None or (found := linear(over, [var])) is None:
            return test
        first = substitute(test, {var: 0})
        if found[0] != [1] or _remainder(found[1], lanes) != 0:
            last = substitute(test, {var: lanes - 1})
            alike.append(tirx.Or(tirx.And(first, last), tirx.Not(tirx.Or(first, last))))
        return first

    vector = rewrite(loop, ORDERINGS, of_first_lane)
    return tirx.IfThenElse(all_of(alike), vector, _serial(loop)) if alike else vector


def _tail(loop: tirx.For) -> tuple[Any, int | None] | None:
    """How many lanes have work, and how many that is in the last vector, if that is known."""
    over = excess(loop.body.condition)
    found = None if over is None else linear(over, [loop.loop_var])
    if found is None or found[0] != [1]:
        return None
    room = 0 - found[1]
    return room, _remainder(room, int(loop.extent))


def _remainder(expr: Any, divisor: int) -> int | None:
    remainder = tvm.sym.Analyzer().simplify(expr % divisor)
    return int(remainder) if is_static(remainder) else None


def _serial(loop: tirx.For) -> tirx.For:
    return tirx.For(loop.loop_var, loop.min, loop.extent, tirx.ForKind.SERIAL, loop.body)
