"""A reduction along a row, with a partial result in each lane that is folded at the end.

The `rfactor` primitive says the same, but `compute_at` then drops the test of the row's tail.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tvm_ffi
from tvm import tirx

from ....dims import is_static, plain
from ...stages import substitute
from ..marks import PARTIAL_SUMS
from .statements import new_loop, sequence

_IDENTITIES = {tirx.Add: 0, tirx.Mul: 1, tirx.Max: None, tirx.Min: None}


def reduce_in_lanes(loop: tirx.For) -> tirx.Stmt:
    store, var, length = loop.body, loop.loop_var, plain(loop.extent)
    if PARTIAL_SUMS not in loop.annotations or not isinstance(store, tirx.BufferStore):
        return loop
    combine, total = type(store.value), tirx.BufferLoad(store.buffer, store.indices)
    if combine not in _IDENTITIES or not tvm_ffi.structural_equal(store.value.a, total):
        return loop
    lanes, count = map(int, loop.annotations[PARTIAL_SUMS])
    width, dtype = lanes * count, str(store.buffer.dtype)
    partial = tirx.decl_buffer([width], dtype, "partial", layout=None)

    def vector(size: int, value: Callable[[Any], Any], start: int = 0) -> tirx.Stmt:
        def body(lane: Any) -> tirx.Stmt:
            return tirx.BufferStore(partial, value(lane), [lane + start])

        return new_loop(var, size, body, tirx.ForKind.VECTORIZED)

    def part(index: Any) -> Any:
        return tirx.BufferLoad(partial, [index])

    def add(size: int, place: Any) -> tirx.Stmt:
        return vector(size, lambda i: combine(part(i), substitute(store.value.b, {var: place + i})))

    def fold(half: int) -> tirx.Stmt:
        return vector(half, lambda i: combine(part(i), part(i + half)))

    def repeat(times: Any, body: Callable[[Any], tirx.Stmt]) -> list[tirx.Stmt]:
        return [] if is_static(times) and times == 0 else [new_loop(var, times, body)]

    identity = _IDENTITIES[combine]
    in_blocks, in_vectors = length // width * width, length // lanes * lanes
    halves = [width >> shift for shift in range(1, width.bit_length())]
    steps = [
        tirx.AllocBuffer(partial),
        vector(width, lambda _: total if identity is None else tirx.const(identity, dtype)),
        *repeat(length // width, lambda step: add(width, step * width)),
        *(fold(half) for half in halves if half >= lanes),
        *repeat(length % width // lanes, lambda step: add(lanes, in_blocks + step * lanes)),
        *(fold(half) for half in halves if half < lanes),
        tirx.BufferStore(store.buffer, combine(total, part(0)), store.indices),
        *repeat(length % lanes, lambda step: substitute(store, {var: in_vectors + step})),
    ]
    return sequence(steps)
