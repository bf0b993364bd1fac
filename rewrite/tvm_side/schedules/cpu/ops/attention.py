"""Attention as one kernel, which keeps the scores of only a few keys at a time.

A vector holds neighbouring queries. So the softmax needs no sum across lanes, and the keys and
values are read where they lie, a number at a time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relax, tirx

from ....dims import Dim, ceil_div, dims_of, dtype_of, has_known_dims, is_one, is_static
from ....importing.kernel_ops import Attend
from ...approximations import exp_of_nonpositive, tanh
from .. import handwritten
from ..handwritten import Array, Code, index, spread
from ..processor import Processor
from ..products.tiles import pack_at_run_time
from ..views import Graph, View
from . import layout

_BY_POSITION = (0, 2, 1, 3)  # the order of the result, in which the next product reads it
_SCORE_BYTES = 24 << 10  # of a block of keys, which stay in the first-level cache
_ALONE_COST = 6  # of a query that is taken by itself, over its share of a full block
_LOWEST = float(np.finfo("float32").min)


def attention(graph: Graph, op: Attend, call: relax.Call) -> View:
    views = [graph.view(each) for each in (op.queries, op.keys, op.values)]
    orders = [view.order_ending_in(3) for view in views]
    operands = [graph.stored(view, order) for view, order in zip(views, orders, strict=True)]
    dims, scale = dims_of(call), graph.constants[op.scale].item()
    width = graph.cpu.lanes * _vectors(graph.cpu, dims[2])
    cap = 0.0 if op.cap is None else graph.constants[op.cap].item()
    extras = {}
    if op.mask is not None:
        extras["bias"] = graph.once((op.mask, width), lambda: _bias(graph, op.mask, width))
    if op.last_keys is not None:
        extras["last_keys"] = graph.tensor(graph.view(op.last_keys))

    def write(code: Code, *arrays: Array) -> None:
        q, k, v = (_Heads(*pair) for pair in zip(arrays, orders, strict=False))
        given = dict(zip(extras, arrays[3:], strict=False))
        result = _Heads(arrays[-1], _BY_POSITION)
        _Kernel(code, graph.cpu, op, q, k, v, result, scale, cap, width, **given).write()

    operands += extras.values()
    stored = [dims[axis] for axis in _BY_POSITION]
    result = handwritten.kernel(graph, "attention", write, operands, stored, "float32")
    return View(result, dims, _BY_POSITION)


def _places(lanes: int) -> Any:
    return tirx.Ramp(tirx.const(0), tirx.const(1), lanes)


def _vectors(cpu: Processor, queries: Dim) -> int:
    """Of a block of queries."""
    if not is_static(queries):
        return 2
    counts = range(cpu.registers // 8, 0, -1)
    return min(counts, key=lambda n: ceil_div(queries, n * cpu.lanes) * (n + 0.25))


def _bias(graph: Graph, mask: relax.Expr, width: int) -> relax.Expr:
    """What is added to the scores: [batch, heads, blocks of queries, keys, queries of a block].
    It has 1 for each of those that it does not depend on."""
    expansion = graph.call_of(mask, "relax.broadcast_to")
    if expansion is not None and has_known_dims(expansion.args[0].ty):
        mask = expansion.args[0]
    view = graph.view(mask)
    if dtype_of(mask) == "bool":
        choice = relax.op.where(mask, relax.const(0.0), relax.const(-math.inf))
        choice = graph.builder.normalize(choice)
        view = layout.elementwise(graph, choice) or View.of(graph.emit(choice))
    view = view.with_rank(4)
    width = 1 if is_one(view.dims[2]) else width
    return pack_at_run_time(graph, graph.tensor(view), [0, 1, 3, 2], 2, width)


@dataclass(frozen=True)
class _Heads:
    """A tensor of [batch, heads, positions, size], whose axes lie in some order."""

    array: Array
    order: Sequence[int]

    @property
    def dims(self) -> list[Dim]:
        return [self.array.dims[list(self.order).index(axis)] for axis in range(4)]

    def load(self, *at: Dim, lanes: int = 1) -> Any:
        return self.array.widened(*(at[axis] for axis in self.order), lanes=lanes)

    def store(self, value: Any, *at: Dim) -> None:
        self.array.store(value, *(at[axis] for axis in self.order))


@dataclass(frozen=True)
class _Kernel:
    code: Code
    cpu: Processor
    op: Attend
    q: _Heads
    k: _Heads
    v: _Heads
    result: _Heads
    scale: float
    cap: float
    width: int  # the queries of a block
    bias: Array | None = None
    last_keys: Array | None = None

    def write(self) -> None:
        code, (batch, heads, queries, _) = self.code, self.q.dims
        few = max(self.width // _ALONE_COST, 1)

        def each(count: Dim, attend: Callable[[Any, Any, Any], None]) -> None:
            with code.loop(batch * heads * count, in_threads=True) as task:
                sample, head, part = code.unravelled(task, [batch, heads, count])
                attend(sample, head, part)

        with code.when(queries <= few):
            each(queries, self._one_query)
        with code.when(queries > few):
            each(ceil_div(queries, self.width), self._block_of_queries)

    def _shared(self, head: Any) -> Any:
        return head // (self.q.dims[1] // self.k.dims[1])

    def _end(self, sample: Any) -> Any:
        """Of the sample's keys."""
        keys = index(self.k.dims[2])
        if self.last_keys is None:
            return keys
        return tirx.min(self.last_keys.load(sample).astype("int64") + 1, keys)

    def _position(self, sample: Any, query: Any) -> Any:
        if self.last_keys is None:
            return query
        return query + tirx.max(self._end(sample) - self.q.dims[2], 0)

    def _keys_seen(self, sample: Any, first_query: Any, count: int) -> tuple[Any, Any]:
        """By any of so many queries: the first, and the one past the last."""
        position, end = self._position(sample, first_query), self._end(sample)
        newest = tirx.min(position, end - 1) if self.cap else position
        start = tirx.max(newest - self.op.window + 1, 0) if self.op.window else index(0)
        end = tirx.min(end, position + count) if self.op.is_causal else end
        return self.code.value(start), self.code.value(tirx.max(end, start))

    def _added(self, *at: Any, lanes: int) -> Any:
        """The bias at a sample, a head, a block, a key and a query, however it is broadcast."""
        assert self.bias is not None
        *outer, last = self.bias.dims
        place = [0 if is_one(n) else tirx.min(i, n - 1) for i, n in zip(at, outer, strict=False)]
        if is_one(last):
            return spread(self.bias.load(*place, 0), lanes)
        return self.bias.load(*place, at[-1], lanes=lanes)

    def _power(self, exponent: Any) -> Any:
        return self.code.by_lane(exp_of_nonpositive, exponent)

    def _capped(self, scores: Any) -> Any:
        return self.code.by_lane(lambda x: tanh(x * (1 / self.cap)) * self.cap, scores)

    def _share(self, total: Any) -> Any:
        """A query that sees no key gives zeros."""
        zero, one = (spread(n, handwritten.lanes_of(total)) for n in (0.0, 1.0))
        return self.code.value(tirx.Select(tirx.EQ(total, zero), zero, one / total))

    def _one_query(self, sample: Any, head: Any, query: Any) -> None:
        """Here a vector runs along a head, and then along the keys."""
        code, lanes, shared = self.code, self.cpu.lanes, self._shared(head)
        size, value_size = self.q.dims[3], self.v.dims[3]
        start, end = self._keys_seen(sample, query, 1)
        scaled = code.value(
            self.q.load(sample, head, query, 0, lanes=size) * spread(self.scale, size)
        )
        peak, total = code.variable(spread(_LOWEST, 1)), code.variable(spread(0.0, lanes))
        mixed, scores = code.variable(spread(0.0, value_size)), code.array("float32", lanes)
        with code.loop(ceil_div(end - start, lanes)) as block:
            first = code.value(start + block * lanes)
            count = tirx.min(end - first, lanes)
            scores.store(spread(-math.inf, lanes), 0)
            with code.loop(count) as i:
                key = self.k.load(sample, shared, first + i, 0, lanes=size)
                score = code.folded(tirx.Add, scaled * key)
                if self.bias is not None:
                    at = sample, head, query // self.width, first + i, query % self.width
                    score += self._added(*at, lanes=1)
                scores.store(score, i)
            every = code.value(scores.load(0, lanes=lanes))
            if self.cap:
                is_key = _places(lanes) < spread(count.astype("int32"), lanes)
                every = code.value(tirx.Select(is_key, self._capped(every), every))
            higher = code.value(tirx.max(code.folded(tirx.Max, every), peak.get()))
            fading = self._power(peak.get() - higher)
            scores.store(self._power(every - spread(higher, lanes)), 0)
            peak.set(higher)
            total.set(total.get() * spread(fading, lanes) + scores.load(0, lanes=lanes))
            mixed.set(mixed.get() * spread(fading, value_size))
            with code.loop(count) as i:
                value = self.v.load(sample, shared, first + i, 0, lanes=value_size)
                mixed.set(value * spread(scores.load(i), value_size) + mixed.get())
        share = self._share(code.folded(tirx.Add, total.get()))
        self.result.store(mixed.get() * spread(share, value_size), sample, head, query, 0)

    @property
    def _starts(self) -> range:
        """Of the vectors of a block of queries."""
        return range(0, self.width, self.cpu.lanes)

    @property
    def _height(self) -> int:
        """Of a tile of sums."""
        return max(n for n in range(1, 13) if self.cpu.holds(n, len(self._starts), spare=1))

    def _block_of_queries(self, sample: Any, head: Any, block: Any) -> None:
        code, lanes, width, height = self.code, self.cpu.lanes, self.width, self._height
        reach = _SCORE_BYTES // (4 * width * height) * height
        (begin, end), shared = self._keys_seen(sample, block * width, width), self._shared(head)
        queries = self._turned_queries(sample, head, block * width)
        scores, mixed = (code.array("float32", n, width) for n in (reach, self.v.dims[3]))
        peaks, totals, fadings = (code.array("float32", width) for _ in range(3))
        peaks.store(spread(_LOWEST, width), 0)
        totals.store(spread(0.0, width), 0)
        with code.loop(self.v.dims[3]) as row:
            mixed.store(spread(0.0, width), row, 0)
        with code.loop(ceil_div(end - begin, reach)) as part:
            first = code.value(begin + part * reach)
            count = tirx.min(end - first, reach)
            with code.loop(ceil_div(count, height)) as tile:
                keys = [tirx.min(first + tile * height + i, end - 1) for i in range(height)]
                sums = self._scores(queries, sample, head, block, keys)
                for (row, start), each in sums.items():
                    scores.store(each, tile * height + row, start)
            self._soften(scores, count, peaks, totals, fadings)

            def value(key: Any, row: Any) -> Any:
                return self.v.load(sample, shared, first + key, row)

            self._mix(scores, count, value, fadings, mixed)
        for start in self._starts:
            fadings.store(self._share(totals.load(start, lanes=lanes)), start)
        self._store(mixed, fadings, sample, head, block * width)

    def _turned_queries(self, sample: Any, head: Any, first: Any) -> Array:
        """[size, queries], scaled. Those past the end repeat the last."""
        code, (*_, count, size) = self.code, self.q.dims
        side, turned = math.gcd(size, self.cpu.lanes), code.array("float32", size, self.width)
        with code.loop(self.width // side) as i, code.loop(size // side) as j:
            places = (tirx.min(first + i * side + n, count - 1) for n in range(side))
            rows = [self.q.load(sample, head, place, j * side, lanes=side) for place in places]
            for n, column in enumerate(code.transposed(rows)):
                turned.store(column * spread(self.scale, side), j * side + n, i * side)
        return turned

    def _scores(
        self, queries: Array, sample: Any, head: Any, block: Any, keys: Sequence[Any]
    ) -> dict[tuple[int, int], Any]:
        code, lanes, shared = self.code, self.cpu.lanes, self._shared(head)
        keys = [code.value(key) for key in keys]
        position = code.value(self._position(sample, block * self.width))
        places = [(row, start) for row in range(len(keys)) for start in self._starts]
        sums = {place: code.variable(spread(0.0, lanes)) for place in places}
        with code.loop(self.q.dims[3]) as step:
            for (row, start), total in sums.items():
                key = spread(self.k.load(sample, shared, keys[row], step), lanes)
                total.set(key * queries.load(step, start, lanes=lanes) + total.get())

        def finished(row: int, start: int) -> Any:
            score = sums[row, start].get()
            score = self._capped(score) if self.cap else score
            if self.bias is not None:
                score += self._added(sample, head, block, keys[row], start, lanes=lanes)
            if not self.op.is_causal:
                return score
            ahead = (keys[row] - (position + start)).astype("int32")
            behind = _places(lanes) - spread(ahead, lanes)
            is_hidden = behind < spread(0, lanes)
            if self.op.window:
                if self.cap:
                    to_last = (self._end(sample) - 1 - keys[row]).astype("int32")
                    behind = tirx.Min(behind, spread(to_last, lanes))
                is_hidden = tirx.Or(is_hidden, behind >= spread(self.op.window, lanes))
            return tirx.Select(is_hidden, spread(-math.inf, lanes), score)

        return {place: finished(*place) for place in places}

    def _soften(
        self, scores: Array, count: Any, peaks: Array, totals: Array, fadings: Array
    ) -> None:
        """Scores become weights. `fadings` gets the factor for what has been summed so far."""
        code, lanes = self.code, self.cpu.lanes
        highest = {start: code.variable(peaks.load(start, lanes=lanes)) for start in self._starts}
        with code.loop(count) as key:
            for start, peak in highest.items():
                peak.set(tirx.max(scores.load(key, start, lanes=lanes), peak.get()))
        sums = {}
        for start, peak in highest.items():
            fadings.store(fading := self._power(peaks.load(start, lanes=lanes) - peak.get()), start)
            peaks.store(peak.get(), start)
            sums[start] = code.variable(totals.load(start, lanes=lanes) * fading)
        with code.loop(count) as key:
            for start, total in sums.items():
                weight = self._power(scores.load(key, start, lanes=lanes) - highest[start].get())
                scores.store(weight, key, start)
                total.set(total.get() + weight)
        for start, total in sums.items():
            totals.store(total.get(), start)

    def _mix(
        self, weights: Array, count: Any, value: Callable[[Any, Any], Any], fadings: Array,
        mixed: Array,
    ) -> None:  # fmt: skip
        code, lanes, size = self.code, self.cpu.lanes, self.v.dims[3]
        height = ceil_div(size, ceil_div(size, self._height))

        def tile(top: Any, rows: int) -> None:
            at = functools.partial(mixed.load, lanes=lanes)
            sums = {
                (row, start): code.variable(at(top + row, start) * fadings.load(start, lanes=lanes))
                for row in range(rows)
                for start in self._starts
            }
            with code.loop(count) as key:
                for (row, start), total in sums.items():
                    factor = spread(value(key, top + row), lanes)
                    total.set(factor * weights.load(key, start, lanes=lanes) + total.get())
            for (row, start), total in sums.items():
                mixed.store(total.get(), top + row, start)

        with code.loop(size // height) as number:
            tile(number * height, height)
        if size % height:
            tile(size - size % height, size % height)

    def _store(self, mixed: Array, shares: Array, sample: Any, head: Any, first: Any) -> None:
        code, count, size = self.code, self.q.dims[2], self.v.dims[3]
        side = math.gcd(size, self.cpu.lanes)
        with code.loop(self.width // side) as i, code.loop(size // side) as j:
            share = shares.load(i * side, lanes=side)
            columns = [mixed.load(j * side + n, i * side, lanes=side) * share for n in range(side)]
            for n, row in enumerate(code.transposed(columns)):
                with code.when(first + i * side + n < count):
                    self.result.store(row, sample, head, first + i * side + n, j * side)
