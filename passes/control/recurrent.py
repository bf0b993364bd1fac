"""LSTM, GRU and RNN as their steps: unrolled, or as a Loop where the length is dynamic."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value
from onnx_rewrite.passes.control.budget import check_budget, spend_budget
from onnx_rewrite.passes.control.cells import Cell, Rounding
from onnx_rewrite.passes.parts.bounds import upper
from onnx_rewrite.passes.parts.padded import Padder
from onnx_rewrite.passes.parts.shaping import concat, split, stack, unstack
from onnx_rewrite.passes.parts.subgraphs import loop_body

# Runs one direction from a state, backwards or not. Gives all of h, and then the last state.
Run = Callable[[Cell, list[Value], bool], list[Value]]


class _Layer:
    def __init__(self, b: Site, node: Node, rounding: Rounding | None = None) -> None:
        self.b, self.node, self.rounding = b, node, rounding
        self.layout = node.arg("layout", 0)
        if node.version < 7 or node.x.rank != 3:
            raise Unknown("it is older than opset 7, or its input has not three axes")
        self.steps, self.batch = node.x.dims[self.layout], node.x.dims[1 - self.layout]
        lengths = node.operand("sequence_lens")
        is_full = lengths and lengths.const and set(lengths.numpy().tolist()) == {self.steps}
        self.lengths = None
        if lengths and not is_full:
            self.lengths = self.per_sample(b.Unsqueeze(b.cast(lengths, "int64"), [1]))

    def per_sample(self, x: Value) -> Value:
        """With the input's batch dim, which the model may have given another name."""
        return x if x.dims[0] in (self.batch, 1) else self.b.Reshape(x, [self.batch, x.size(1)])

    def step(
        self, b: Builder, cell: Cell, projected: Value, state: Sequence[Value], time: Value | int
    ) -> list[Value]:
        """The output at that time, and the next state."""
        following = cell.step(b, projected, state)
        if self.lengths is None:
            return [following[0], *following]
        is_live = b.Greater(self.lengths, time)
        pairs = zip([following[0], *following], [0, *state], strict=True)
        return [b.Where(is_live, new, old) for new, old in pairs]

    def outputs(self, run: Run, time_axis: int) -> list[Value]:
        """`run` gives all of h with time on that axis, and the batch on the other."""
        b, node, direction = self.b, self.node, self.node.arg("direction")
        runs = []
        for index in range(2 if direction == "bidirectional" else 1):
            cell = Cell(b, node, index, self.rounding)
            state = [
                self.per_sample(unstack(b, given, self.layout)[index])
                if (given := node.operand(name))
                else b.const(np.zeros((1, cell.hidden)), node.x.dtype)
                for name in ("initial_h", "initial_c")[: 1 + (node.op == "LSTM")]
            ]
            every, *last = run(cell, state, index == 1 or direction == "reverse")
            if self.lengths is not None:  # as onnxruntime has an empty sequence
                last = [b.Where(self.lengths > 0, value, 0) for value in last]
            runs.append([every, *last])
        everies, *lasts = zip(*runs, strict=True)
        order = [0, 1, 2] if time_axis == self.layout else [1, 0, 2]
        y = stack(b, [b.transpose(every, order) for every in everies], 1 + self.layout)
        return [y, *(stack(b, last, self.layout) for last in lasts)][: len(node.outputs)]


def _projected(b: Site, cell: Cell, x: Value, shape: Sequence[Dim]) -> Value:
    rows = b.reshape(x, [x.dims[0] * x.dims[1], x.size(2)])
    return b.reshape(cell.project(b, rows), shape)


@node_pass(
    "LSTM GRU RNN",
    "legalise",
    "close",
    fires=[
        """(float[2,n,3] x, float[1,8,3] w, float[1,8,2] r, float[1,16] bias) => (y, h, c) {
          y, h, c = LSTM<hidden_size = 2, direction = "reverse">(x, w, r, bias) }""",
        """(float[2,3,1] x, float[2,6,1] w, float[2,6,2] r, int32[3] lengths) => (y, h) {
          y, h = GRU<hidden_size = 2, direction = "bidirectional">(x, w, r, "", lengths) }""",
    ],
    stays=[
        """(float[9000,1,1] x, float[1,4,1] w, float[1,4,1] r) => (y) {
          y = LSTM<hidden_size = 1>(x, w, r) }"""
    ],
)
def unroll_recurrent_layer(b: Site, node: Node) -> list[Value]:
    """Relax has no recurrent layers, and Relay ignores much of what they can say. Write out each
    step, where the length is known or has a bound. The batch may be dynamic."""
    if b.targets.is_build_target:
        raise Unknown("the target runs a Loop, which costs only the steps that it takes")
    return unrolled_layer(b, node)


def unrolled_layer(b: Site, node: Node, rounding: Rounding | None = None) -> list[Value]:
    layer = _Layer(b, node, rounding)
    if not 0 < upper(layer.steps) < math.inf:
        raise Unknown("the sequence is empty, or nothing bounds its length")
    steps, batch = int(upper(layer.steps)), layer.batch
    check_budget(b, steps * 3)
    x = b.transpose(
        Padder(b).resized(node.x, layer.layout, steps), [1 - layer.layout, layer.layout, 2]
    )
    if steps != layer.steps and layer.lengths is None:
        layer.lengths = b.value(layer.steps)

    def run(cell: Cell, state: list[Value], backwards: bool) -> list[Value]:
        projected = _projected(b, cell, x, [batch, steps * cell.width])
        parts, outputs = split(b, projected, 1, [cell.width] * steps), {}
        for time in range(steps)[:: -1 if backwards else 1]:
            before = len(b.nodes)
            outputs[time], *state = layer.step(b, cell, parts[time], state, time)
            check_budget(b, len(b.nodes) + (len(b.nodes) - before) * (steps - len(outputs)))
        every = concat(b, [outputs[time] for time in range(steps)], 1)
        every = b.reshape(every, [batch, steps, cell.hidden])
        return [Padder(b).resized(every, 1, layer.steps), *state]

    results = layer.outputs(run, time_axis=1)
    spend_budget(b)
    return results


def _loop_body(b: Site, layer: _Layer, cell: Cell, carried: list[Value], backwards: bool) -> Graph:
    """It carries the projected input too, which Relay would otherwise compute in every step."""

    def step(inner: Builder, count: Value, values: Sequence[Value]) -> list[Value]:
        projected, *state = values
        time = inner.Gather(inner.Shape(projected), 0) - 1 - count if backwards else count
        output, *state = layer.step(inner, cell, inner.Gather(projected, time), state, time)
        return [projected, *state, output]

    return loop_body(b, carried, step)


@node_pass(
    "LSTM GRU RNN",
    "legalise",
    "close",
    fires=[
        """target relay (float[n,2,1] x, float[1,8,1] w, float[1,8,2] r) => (y, h) {
          y, h = LSTM<hidden_size = 2>(x, w, r) }"""
    ],
)
def loop_over_recurrent_steps(b: Site, node: Node) -> list[Value] | None:
    """Relay unrolls a recurrent layer as it imports it, so it needs a static length. It does run
    a Loop over a dynamic one, and so does the fast pipeline over any."""
    layer = _Layer(b, node)
    steps, batch = layer.steps, layer.batch
    is_for_relay = b.is_only_for("relay") and isinstance(batch, int) and not isinstance(steps, int)
    if not (is_for_relay or b.targets.is_build_target):
        return None
    x = b.transpose(node.x, [1, 0, 2] if layer.layout else [0, 1, 2])

    def run(cell: Cell, state: list[Value], backwards: bool) -> list[Value]:
        carried = [_projected(b, cell, x, [steps, batch, cell.width])]
        carried += [b.Expand(value, [batch, cell.hidden]) for value in state]
        body = _loop_body(b, layer, cell, carried, backwards)
        _, *state, every = b.multi("Loop", len(carried) + 1, steps, True, *carried, body=body)
        if backwards:
            every = b.Gather(every, b.Sub([steps - 1], b.ramp(steps)))
        return [every, *state]

    return layer.outputs(run, time_axis=0)
