"""Attention in one kernel: an online softmax over tiles of keys, so no scores are stored."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tvm import tirx
from tvm.script.ir_builder import tirx as T  # noqa: N812

from ...dims import Dim, ceil_div, product
from . import emit

WIDEST_HEAD = 128  # whose tiles fit in 48 KiB of shared memory
_LANES = 16  # threads that share a query; there are as many such groups
_ROWS = 2  # queries of a group
_QUERIES = _LANES * _ROWS
_FLOAT = "float32"

Element = Callable[[Sequence[Any]], Any]  # of a tensor, by its indices


class Attention(NamedTuple):
    """`softmax(score(q @ k)) @ v`."""

    batch: Sequence[Dim]
    queries: Dim
    keys: Dim
    head: int
    value_head: int
    q: Element
    k: Element
    v: Element
    score: Callable[[Any, Sequence[Any]], Any]  # scales and masks a product, given its indices


def write(attention: Attention, result: Any) -> None:
    grid = [*attention.batch, ceil_div(attention.queries, _QUERIES)]
    with emit.kernel(product(grid), _LANES * _LANES) as (index, thread):
        *batch, tile = emit.coordinates(index, grid)
        block = _Block(attention, batch, tile * _QUERIES, thread)
        block.start()
        with emit.loops([ceil_div(attention.keys, block.keys)]) as (step,):
            block.score(emit.wide(step) * block.keys)
            block.weigh()
            block.add_values(emit.wide(step) * block.keys)
        block.finish(result)


class _Block:
    """A thread has two queries, and every sixteenth key and column of the result."""

    def __init__(self, attention: Attention, batch: Sequence[Any], first: Any, thread: Any) -> None:
        self.attention, self.batch, self.first, self.thread = attention, batch, first, thread
        self.lane, self.top = thread % _LANES, thread // _LANES * _ROWS
        self.columns = ceil_div(attention.value_head, _LANES)
        width = max(attention.head, self.columns * _LANES)
        self.keys = 64 if width <= WIDEST_HEAD // 2 else 32
        self.own_keys = self.keys // _LANES
        # An odd pitch puts each row in another bank.
        self.q = emit.Shared(_QUERIES, attention.head | 1, _FLOAT)
        self.kv = emit.Shared(self.keys, width | 1, _FLOAT)
        self.weights = emit.Shared(_QUERIES, self.keys + 1, _FLOAT)
        self.scores = emit.array([_ROWS, self.own_keys], _FLOAT)
        self.totals = emit.array([_ROWS, self.columns], _FLOAT)
        self.peak, self.mass = emit.array([_ROWS], _FLOAT), emit.array([_ROWS], _FLOAT)

    def start(self) -> None:
        a = self.attention
        self._fill(self.q, _QUERIES, a.head, self.first, a.queries, a.q)
        with emit.unrolled(_ROWS) as (i,):
            emit.store(self.peak, [i], _number(-math.inf))
            emit.store(self.mass, [i], _number(0))
            with emit.unrolled(self.columns) as (j,):
                emit.store(self.totals, [i, j], _number(0))

    def score(self, first_key: Any) -> None:
        a, scores = self.attention, self.scores
        self._fill(
            self.kv, self.keys, a.head, first_key, a.keys, lambda i: a.k([*i[:-2], *i[:-3:-1]])
        )
        with emit.unrolled(_ROWS, self.own_keys) as place:
            emit.store(scores, place, _number(0))
        with emit.loops([a.head]) as (d,), emit.unrolled(_ROWS, self.own_keys) as (i, j):
            term = self.q[self.top + i, d] * self.kv[j * _LANES + self.lane, d]
            emit.store(scores, [i, j], scores[i, j] + term)
        with emit.unrolled(_ROWS, self.own_keys) as (i, j):
            query, key = self.first + self.top + i, first_key + j * _LANES + self.lane
            score = a.score(scores[i, j], [*self.batch, query, key])
            exists = tirx.all(query < a.queries, key < a.keys)
            emit.store(scores, [i, j], tirx.if_then_else(exists, score, _number(-math.inf)))

    def weigh(self) -> None:
        """Raise each row's peak to cover the new scores, and rescale what was summed before."""
        peak, base, decay = (emit.array([1], _FLOAT) for _ in range(3))
        with emit.unrolled(_ROWS) as (i,):
            emit.store(peak, [0], self.peak[i])
            with emit.unrolled(self.own_keys) as (j,):
                emit.store(peak, [0], tirx.max(peak[0], self.scores[i, j]))
            self._across_lanes(peak, 0, tirx.max)
            # While all of a row is masked, the peak is -inf, and subtracting that would give NaN.
            emit.store(base, [0], tirx.Select(peak[0] > _number(-math.inf), peak[0], _number(0)))
            emit.store(decay, [0], tirx.exp(self.peak[i] - base[0]))
            emit.store(self.peak, [i], peak[0])
            emit.store(self.mass, [i], self.mass[i] * decay[0])
            with emit.unrolled(self.columns) as (j,):
                emit.store(self.totals, [i, j], self.totals[i, j] * decay[0])
            with emit.unrolled(self.own_keys) as (j,):
                emit.store(self.scores, [i, j], tirx.exp(self.scores[i, j] - base[0]))
                emit.store(self.mass, [i], self.mass[i] + self.scores[i, j])
                self.weights.store(self.top + i, j * _LANES + self.lane, self.scores[i, j])

    def add_values(self, first_key: Any) -> None:
        a, totals = self.attention, self.totals
        self._fill(self.kv, self.keys, a.value_head, first_key, a.keys, a.v)
        with emit.loops([self.keys]) as (key,), emit.unrolled(_ROWS, self.columns) as (i, j):
            term = self.weights[self.top + i, key] * self.kv[key, j * _LANES + self.lane]
            emit.store(totals, [i, j], totals[i, j] + term)

    def finish(self, result: Any) -> None:
        a = self.attention
        with emit.unrolled(_ROWS) as (i,):
            self._across_lanes(self.mass, i, tirx.Add)
            with emit.unrolled(self.columns) as (j,):
                query, column = self.first + self.top + i, j * _LANES + self.lane
                with emit.when(tirx.all(query < a.queries, column < a.value_head)):
                    place = [*self.batch, query, emit.wide(column)]
                    mean = self.totals[i, j] / self.mass[i]
                    emit.store(result, place, emit.or_zero(emit.wide(a.keys) > 0, mean))

    def _fill(
        self, tile: emit.Shared, rows: int, width: int, first: Any, end: Dim, source: Element
    ) -> None:
        threads = _LANES * _LANES
        emit.barrier()
        with emit.loops([ceil_div(rows * width, threads)]) as (i,):
            flat = i * threads + self.thread
            row, column = flat // width, flat % width
            with emit.when(row < rows):
                value = source([*self.batch, first + row, emit.wide(column)])
                tile.store(row, column, emit.or_zero(first + row < end, value))
        emit.barrier()

    def _across_lanes(self, values: Any, i: Any, combine: Callable[[Any, Any], Any]) -> None:
        whole_warp, other = tirx.const(0xFFFFFFFF, "uint32"), emit.array([1], _FLOAT)
        for distance in (8, 4, 2, 1):
            theirs = T.tvm_warp_shuffle_xor(whole_warp, values[i], distance, emit.WARP, emit.WARP)
            emit.store(other, [0], theirs)
            emit.store(values, [i], combine(values[i], other[0]))


def _number(value: float) -> Any:
    return tirx.const(value, _FLOAT)
