"""Unroll Loop and Scan."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, flow
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value
from onnx_rewrite.passes.control import conditions
from onnx_rewrite.passes.control.budget import check_budget, spend_budget, unrolled_size
from onnx_rewrite.passes.control.speculation import chosen, speculated
from onnx_rewrite.passes.parts.bounds import largest, upper
from onnx_rewrite.passes.parts.padded import Padded, Padder, is_read
from onnx_rewrite.passes.parts.shaping import stack, unstack
from onnx_rewrite.passes.parts.subgraphs import inlined

_NODES_PER_MASK = 2


def _stacked(b: Site, rows: Sequence[Value], like: Value, axis: int = 0) -> Value:
    if rows:
        return stack(b, rows, axis)
    shape = list(like.dims)
    shape[axis] = 0
    return b.full(shape, 0, like.dtype)


_BODY = "body = step (int64 i, bool more, float[2] sum) => (bool again, float[2] next"


@node_pass(
    "Loop",
    "legalise",
    fires=[
        """(float[n,2] x) => (y, all) <int64 trips = {3}> {
          y, all = Loop(trips, "", x) <body = step (int64 i, bool more, float[n,2] sum)
            => (bool again, float[n,2] next, float[n,2] seen) {
            again = Identity(more) next = Mul(sum, x) seen = Neg(next) }> }""",
        f"""(float[2] x) => (y) <bool go = {{1}}, int64 last = {{2}}> {{
          y = Loop("", go, x) <{_BODY}) {{ again = Less(i, last) next = Add(sum, x) }}> }}""",
        f"""(float[2] x) => (y) <int64 trips = {{4}}, bool go = {{1}}, float top = {{0.5}}> {{
          y = Loop(trips, go, x) <{_BODY}) {{ next = Add(sum, x)
            most = ReduceMax<keepdims = 0>(next) again = Less(most, top) }}> }}""",
    ],
    stays=[
        f"""(float[2] x) => (y) <int64 trips = {{1000000}}, bool go = {{1}}> {{
          y = Loop(trips, go, x) <{_BODY}) {{ again = Identity(more) next = Add(sum, x) }}> }}"""
    ],
)
def unroll_loop(b: Site, node: Node) -> list[Value]:
    """Relax has no Loop. Copy the body for each iteration that can happen. Where the data decides
    when to stop, run them all and keep the results of those that were meant to run."""
    p = Padder(b)
    return [p.trimmed(result) for result in unrolled(p, node)]


def unrolled(p: Padder, node: Node) -> list[Padded]:
    """The results of a Loop, padded where the step at which it stops decides their size."""
    b, body, limit = p.b, node.attrs["body"], node.optional(0)
    most = max(int(min(largest(limit), dims.ENDLESS)), 0)
    size, state = unrolled_size(body), [node.input(i) for i in range(2, len(node.inputs))]
    if flow.trip_count(node) is not None and flow.truth(node.optional(1)):
        check_budget(b, most * size)
    is_limit_open = limit is not None and not isinstance(flow.trip_limit(node), int)
    if most and not is_limit_open and flow.truth(node.optional(1)):
        _learn_from_first_step(node)
    finals, again = [p[value] for value in state], node.optional(1)
    active: Value | None = None  # whether this iteration happens, unless it always does
    rows, happened, start = [], [], len(b.nodes)
    for step in range(most):
        goes_on = conditions.decided(again)
        if goes_on is False:
            break
        tests = [] if again is None or goes_on else [b.reshape(p[again].tensor, [])]
        if limit is not None and is_limit_open:
            tests.append(b.reshape(p[limit].tensor, []) > step)
        for test in (test for test in tests if not flow.truth(test)):
            active = test if active is None else active & test
        if step and active and not conditions.counts(again):  # nothing else will end it
            if most == dims.ENDLESS:
                raise Unknown("nothing bounds its trip count")
            check_budget(b, most * (size + _NODES_PER_MASK * len(state)))
        check_budget(b, max(len(b.nodes) - start, step * size))
        # The state goes on unmasked, so that a counter in it stays known.
        again, *made = p.run(body, [*_counters(b, body, step), *state], active)
        state, scanned = made[: len(state)], made[len(state) :]
        for i, value in enumerate(state):
            if active and any(map(is_read, node.outputs[i : i + 1])):
                finals[i] = p.either(active, p[value], finals[i])
            else:
                finals[i] = p[value]
        rows.append([p[value] for value in scanned])
        happened.append(active or b.const(True))
    count = active and b.ReduceSum(b.cast(stack(b, happened, 0), "int64"), keepdims=0)
    for i, like in enumerate(node.outputs[len(state) :]):
        if any(row[i].axes for row in rows):
            raise Unknown("the data decides the size of a row of a scan output")
        tensor = _stacked(b, [row[i].tensor for row in rows], like)
        finals.append(Padded.whole(tensor).along(0, tensor, count))
    spend_budget(b)
    return finals


def _counters(b: Builder, body: Graph, step: int) -> list[Value]:
    pairs = zip(body.inputs, (step, 1), strict=False)
    return [b.const(np.full(value.sizes, number, value.dtype)) for value, number in pairs]


def _learn_from_first_step(loop: Node) -> None:
    """A decoder appends `x[-1:]`, which is empty for an empty prompt, so that its length gets more
    intricate with each step. But where that element is read, no run succeeds without it."""
    if loop.id < 0 or loop.graph.owner or all(value.static for value in loop.operands):
        return
    trial, body = Builder(loop.graph), loop.attrs["body"]
    inlined(trial, body, [*_counters(trial, body, 0), *map(loop.input, range(2, len(loop.inputs)))])
    for node in trial.nodes:
        if node.kind == "Gather" and node.input(1).shape == () and node.x.shape:
            size = node.x.dims[node.x.axis(node.arg("axis"))]
            if isinstance(size, Expr) and upper(size) == 1:
                loop.graph.model.equal_dims[size] = 1


def _slices(b: Site, x: Value, axis: int, is_backwards: bool) -> list[Value]:
    """In the order of the steps. Those past a dynamic length are padding."""
    axis = x.axis(axis)
    if isinstance(length := x.dims[axis], int):
        return unstack(b, x, axis)[:: -1 if is_backwards else 1]
    most = int(upper(length))
    x = Padder(b).resized(x, axis, most)
    if is_backwards:
        x = b.Gather(x, b.Max(b.Sub([length - 1], b.ramp(most)), 0), axis=axis)
    return unstack(b, x, axis)


def _scanned(b: Site, node: Node, operands: Sequence[Value]) -> list[Value]:
    body, count = node.attrs["body"], len(operands) - node.attrs["num_scan_inputs"]

    def each(*names: str) -> itertools.chain[int]:
        listed = (node.attrs.get(name, ()) for name in names)
        return itertools.chain(*listed, itertools.repeat(0))

    ways = each("scan_input_directions", "directions")
    inputs = list(zip(operands[count:], each("scan_input_axes"), ways, strict=False))
    lengths = [x.dims[axis] for x, axis, _ in inputs]
    if any(upper(length) == math.inf for length in lengths):
        raise Unknown("nothing bounds its length")
    length = lengths[0]
    check_budget(b, len(b.nodes) + int(upper(length)) * unrolled_size(body))
    slices = [_slices(b, x, axis, bool(backwards)) for x, axis, backwards in inputs]
    if len(set(map(len, slices))) != 1:
        raise Unknown("the scanned inputs differ in length")
    state, rows = list(operands[:count]), []
    for step, parts in enumerate(zip(*slices, strict=True)):
        if isinstance(length, int):
            made = inlined(b, body, [*state, *parts])
            state = made[:count]
        else:
            made = speculated(b, body, [*state, *parts], active := b.value(length) > step)
            state = [chosen(b, active, new, old) for new, old in zip(made, state, strict=False)]
        rows.append(made[count:])
    outputs = node.outputs[count:], each("scan_output_axes"), each("scan_output_directions")
    for i, (like, axis, backwards) in enumerate(zip(*outputs, strict=False)):
        column = [row[i] for row in rows]
        if isinstance(length, int):
            state.append(_stacked(b, column[:: -1 if backwards else 1], like, axis))
        else:
            places = b.Sub([length - 1], b.ramp(length)) if backwards else b.ramp(length)
            state.append(b.Gather(stack(b, column, axis), places, axis=axis))
    return state


@node_pass(
    "Scan",
    "legalise",
    fires=[
        """(float[n] start, float[n,3] x) => (y, all) {
          y, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_output_directions = [1], body = step (float[n] sum, float[n] item)
            => (float[n] next, float[n] seen) { next = Add(sum, item) seen = Neg(next) }> }""",
        """opset 8 (float[2,2] start, float[2,3,2] x) => (y, all) {
          y, all = Scan("", start, x) <num_scan_inputs = 1,
            body = step (float[2] sum, float[2] item)
            => (float[2] next, float[2] seen) { next = Add(sum, item) seen = Neg(next) }> }""",
    ],
)
def unroll_scan(b: Site, node: Node) -> list[Value]:
    """Relax has no Scan. Copy the body for each slice."""
    if node.version >= 9:
        results = _scanned(b, node, node.operands)
    elif node.optional(0) is not None or 0 in node.operands[-1].dims[:2]:
        raise Unknown("its sequences are empty, or have lengths of their own")
    else:
        check_budget(b, node.input(1).size(0))
        batch = zip(*(unstack(b, x, 0) for x in node.operands), strict=True)
        runs = [_scanned(b, node, operands) for operands in batch]
        results = [stack(b, column, 0) for column in zip(*runs, strict=True)]
    spend_budget(b)
    return results
