"""The steps of a recurrent layer as one kernel.

A panel of the weights has all gates of some hidden units, so their sums become the next state
while they are still in registers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relax, tirx

from ....dims import ceil_div, dims_of, is_static
from ....importing.recurrent import GRU, LSTM, Recur
from ....weights_file import Handle
from ...approximations import sigmoid, tanh
from .. import handwritten
from ..handwritten import Array, Code, index, spread
from ..views import Graph, View

_LEAST_SUMS = 8  # so many vectors keep two units busy whose results take four cycles


def recur(graph: Graph, op: Recur, call: relax.Call) -> View:
    dims = dims_of(call)
    vectors = max(_LEAST_SUMS // op.gates, 1)
    width = min(dims[3], graph.cpu.lanes * vectors)
    rows = max((graph.cpu.registers - 4) // (op.gates * vectors), 1)
    given = {"lengths": op.lengths, "first_h": op.first_h, "first_c": op.first_c}
    given = {name: x for name, x in given.items() if x is not None}
    operands = [graph.tensor(graph.view(x)) for x in (op.projected, *given.values())]

    def write(code: Code, panels: Array, projected: Array, *rest: Array) -> None:
        *arrays, result = rest
        batch, optional = result.dims[2], dict(zip(given, arrays, strict=True))
        most = min(rows, batch) if is_static(batch) else rows
        for count in {1, most}:
            with code.when(most == 1 or (batch <= 1 if count == 1 else batch > 1)):
                _Kernel(code, op, panels, projected, result, count, **optional).write()

    panels = _panels(graph, op, width)
    return View.of(handwritten.kernel(graph, "recur", write, [panels, *operands], dims, "float32"))


def _panels(graph: Graph, op: Recur, width: int) -> relax.Expr:
    """[directions, panels, hidden + 1, gates, width], whose last row is the bias. The last panel
    overlaps the one before it, so that none reads past a tensor."""
    directions, _, hidden = dims_of(op.recurrence)
    starts = [min(start, hidden - width) for start in range(0, hidden, width)]

    def pack() -> list[Any]:
        weights = graph.constants[op.recurrence]
        both = np.zeros((directions, 2 * weights.shape[1]), "float32")
        both = both if op.bias is None else graph.constants[op.bias]
        rows = np.concatenate([weights, both[:, weights.shape[1] :, None]], axis=2)
        rows = rows.reshape(directions, op.gates, hidden, hidden + 1).transpose(0, 3, 1, 2)
        return [np.stack([rows[..., start : start + width] for start in starts], axis=1)]

    shape = directions, len(starts), hidden + 1, op.gates, width
    return graph.constants.declare(Handle(shape, "float32", pack))


@dataclass(frozen=True)
class _Step:
    """Of one direction, for a few samples."""

    direction: Any
    count: Any  # of the steps before it
    samples: Sequence[Any]
    times: Sequence[Any]
    old: Any  # the half of the state that it reads


@dataclass
class _Kernel:
    code: Code
    op: Recur
    panels: Array
    projected: Array
    result: Array
    rows: int  # the samples that share a pass over the weights
    lengths: Array | None = None
    first_h: Array | None = None
    first_c: Array | None = None

    def __post_init__(self) -> None:
        _, self.directions, self.batch, self.hidden = self.result.dims
        self.steps, self.width = index(self.projected.dims[0]), self.panels.dims[4]

    def write(self) -> None:
        groups = ceil_div(self.batch, self.rows)
        with self.code.loop(self.directions * groups, in_threads=True) as task:
            direction, group = self.code.unravelled(task, [self.directions, groups])
            places = (tirx.min(group * self.rows + row, self.batch - 1) for row in range(self.rows))
            self._run(direction, list(map(self.code.value, places)))

    def _length(self, sample: Any) -> Any:
        if self.lengths is None:
            return self.steps
        given = self.lengths.load(sample).astype("int64")
        return self.code.value(tirx.min(tirx.max(given, 0), self.steps))

    def _run(self, direction: Any, samples: Sequence[Any]) -> None:
        code, lengths = self.code, list(map(self._length, samples))
        self.h, self.c = (code.array("float32", 2, self.rows, self.hidden) for _ in range(2))
        for state, first in ((self.h, self.first_h), (self.c, self.first_c)):
            for row, sample in enumerate(samples):
                with code.loop(self.hidden) as unit:
                    given = first.load(direction, sample, unit) if first else spread(0.0, 1)
                    state.store(given, 0, row, unit)
        is_reversed = direction + self.op.is_reversed > 0
        with code.loop(self.steps) as count:
            backs = (
                tirx.Select(tirx.And(is_reversed, count < n), n - 1 - count, count) for n in lengths
            )
            step = _Step(direction, count, samples, list(map(code.value, backs)), count % 2)
            self._advance(step)
            for row, length in enumerate(lengths):
                self._give(step, row, length)
        for place, state in enumerate((self.h, self.c)):
            for row, (sample, length) in enumerate(zip(samples, lengths, strict=True)):
                with code.loop(self.hidden) as unit:  # onnxruntime has zeros for no steps
                    last = tirx.Select(
                        length > 0, state.load(self.steps % 2, row, unit), spread(0.0, 1)
                    )
                    self.result.store(last, self.steps + place, direction, sample, unit)

    def _give(self, step: _Step, row: int, length: Any) -> None:
        """Past a sample's length its state stays, and its output is zeros."""
        code, at = self.code, (step.times[row], step.direction, step.samples[row])
        with code.when(step.count < length), code.loop(self.hidden) as unit:
            self.result.store(self.h.load(1 - step.old, row, unit), *at, unit)
        with (
            code.when(self.lengths is not None and step.count >= length),
            code.loop(self.hidden) as unit,
        ):
            self.result.store(spread(0.0, 1), *at, unit)
            for state in (self.h, self.c):
                state.store(state.load(step.old, row, unit), 1 - step.old, row, unit)

    def _advance(self, step: _Step) -> None:
        code, old, new = self.code, step.old, 1 - step.old

        def h(row: int, unit: Any, lanes: int = 1) -> Any:
            return self.h.load(old, row, unit, lanes=lanes)

        def lstm(row: int, unit: Any, given: list[Any], sums: list[Any]) -> None:
            *gates, candidate = (a + b for a, b in zip(given, sums, strict=True))
            admit, show, keep = (code.by_lane(sigmoid, gate) for gate in gates)
            cell = self.c.load(old, row, unit, lanes=self.width)
            cell = code.value(keep * cell + admit * code.by_lane(tanh, candidate))
            self.c.store(cell, new, row, unit)
            self.h.store(show * code.by_lane(tanh, cell), new, row, unit)

        def blend(row: int, unit: Any, keep: Any, candidate: Any) -> None:
            fresh = (spread(1.0, self.width) - keep) * code.by_lane(tanh, candidate)
            self.h.store(fresh + keep * h(row, unit, self.width), new, row, unit)

        def gru(row: int, unit: Any, given: list[Any], sums: list[Any]) -> None:
            keep, reset = (code.by_lane(sigmoid, given[i] + sums[i]) for i in range(2))
            blend(row, unit, keep, given[2] + reset * sums[2])

        def gates_of_gru(row: int, unit: Any, given: list[Any], sums: list[Any]) -> None:
            """A GRU has no c, so the gate that keeps and the state after its reset wait there."""
            keep, reset = (code.by_lane(sigmoid, given[i] + sums[i]) for i in range(2))
            self.c.store(keep, 0, row, unit)
            self.c.store(reset * h(row, unit, self.width), 1, row, unit)

        def rest_of_gru(row: int, unit: Any, given: list[Any], sums: list[Any]) -> None:
            blend(row, unit, self.c.load(0, row, unit, lanes=self.width), given[0] + sums[0])

        def rnn(row: int, unit: Any, given: list[Any], sums: list[Any]) -> None:
            self.h.store(code.by_lane(tanh, given[0] + sums[0]), new, row, unit)

        if self.op.gates == GRU and not self.op.resets_late:
            self._multiply(step, range(2), h, gates_of_gru)
            self._multiply(step, [2], lambda row, unit: self.c.load(1, row, unit), rest_of_gru)
        else:
            self._multiply(
                step, range(self.op.gates), h, {LSTM: lstm, GRU: gru}.get(self.op.gates, rnn)
            )

    def _multiply(
        self, step: _Step, gates: Sequence[int], state: Callable[[int, Any], Any],
        finish: Callable[[int, Any, list[Any], list[Any]], None],
    ) -> None:  # fmt: skip
        """`finish` gets a row, its first unit, and by gate the input's sums and the state's."""
        code, count, width = self.code, self.panels.dims[1], self.width
        with code.loop(count) as turn:
            # Back and forth, so that a step starts with the weights that are still in the cache.
            panel = code.value(tirx.Select(step.old > 0, count - 1 - turn, turn))

            def weights(unit: Any, gate: int) -> Any:
                return self.panels.load(step.direction, panel, unit, gate, 0, lanes=width)

            sums = [[code.variable(weights(self.hidden, g)) for g in gates] for _ in step.samples]
            with code.loop(self.hidden) as unit:
                for row, totals in enumerate(sums):
                    factor = spread(state(row, unit), width)
                    for gate, total in zip(gates, totals, strict=True):
                        total.set(factor * weights(unit, gate) + total.get())
            first = code.value(tirx.min(panel * width, self.hidden - width))
            for row, (time, sample) in enumerate(zip(step.times, step.samples, strict=True)):
                columns = (
                    (step.direction * self.op.gates + g) * self.hidden + first for g in gates
                )
                given = [self.projected.load(time, sample, each, lanes=width) for each in columns]
                finish(row, first, given, [total.get() for total in sums[row]])
