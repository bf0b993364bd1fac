"""Unroll Loop and Scan."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, flow
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.control.budget import check_budget, spend_budget, unrolled_size
from onnx_rewrite.passes.control.speculation import chosen, inlined, speculated
from onnx_rewrite.passes.parts.shaping import stack, unstack

_NODES_PER_MASK = 2


def _conjuncts(condition: Value | None, depth: int = 8) -> list[bool | None]:
    """What is known of each of the tests that all have to hold."""
    known = flow.truth(condition)
    node = condition and condition.made_by("And", "Identity", "Cast", "Squeeze", "Reshape", "If")
    if known is not None or not node or node.x.dtype != "bool" or not depth:
        return [known]
    parts = node.operands if node.kind == "And" else [node.x]
    if node.kind == "If":  # as torch exports `and`
        taken = flow.truth(node.x)
        if taken is None or len(node.outputs) > 1:
            return [None]
        branch = node.attrs["then_branch" if taken else "else_branch"]
        return [True, *_conjuncts(branch.outputs[0], depth - 1)]
    return [each for part in parts for each in _conjuncts(part, depth - 1)]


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
        f"""(float[2] x) => (y, all) <int64 trips = {{4}}, bool go = {{1}}, float top = {{0.5}}> {{
          y, all = Loop(trips, go, x) <{_BODY}, float[2] seen) {{ next = Add(sum, x)
            seen = Neg(sum) most = ReduceMax<keepdims = 0>(next) again = Less(most, top) }}> }}""",
    ],
    stays=[
        f"""(float[2] x) => (y) <int64 trips = {{1000000}}, bool go = {{1}}> {{
          y = Loop(trips, go, x) <{_BODY}) {{ again = Identity(more) next = Add(sum, x) }}> }}"""
    ],
)
def unroll_loop(b: Site, node: Node) -> list[Value]:
    """Relax has no Loop. Copy the body for each iteration that can happen. Where the data decides
    when to stop, run them all and keep the results of those that were meant to run."""
    body, limit = node.attrs["body"], flow.trip_limit(node)
    if node.optional(0) is not None and not isinstance(limit, int):
        raise Unknown("the trip count is only known when the model runs")
    most = limit if isinstance(limit, int) else dims.ENDLESS
    size, state = unrolled_size(body), [node.input(i) for i in range(2, len(node.inputs))]
    if flow.trip_count(node) is not None and flow.truth(node.optional(1)):
        check_budget(b, most * size)
    finals, again = state, node.optional(1)
    active: Value | None = None  # whether this iteration happens, unless it always does
    rows, happened = [], []
    for step in range(most):
        tests = _conjuncts(again)
        if False in tests:
            break
        if again is not None and None in tests:
            active = b.reshape(again, []) if active is None else active & b.reshape(again, [])
            if step and True not in tests:  # no counter will end it early
                check_budget(b, most * (size + _NODES_PER_MASK * len(state)))
        check_budget(b, max(len(b.nodes), step * size))
        counter, holds = (
            np.full(v.sizes, n, v.dtype) for v, n in zip(body.inputs, (step, 1), strict=False)
        )
        inputs = [b.const(counter), b.const(holds), *state]
        # The state goes on unmasked, so that a counter in it stays known.
        again, *made = speculated(b, body, inputs, active) if active else inlined(b, body, inputs)
        state, scanned = made[: len(state)], made[len(state) :]
        pairs = zip(state, finals, strict=True)
        finals = [chosen(b, active, new, old) for new, old in pairs] if active else state
        rows.append(scanned)
        happened.append(active or b.const(True))
    columns = enumerate(node.outputs[len(state) :])
    scanned = [_stacked(b, [row[i] for row in rows], like) for i, like in columns]
    if active is not None:
        scanned = [b.Compress(value, stack(b, happened, 0), axis=0) for value in scanned]
    spend_budget(b)
    return [*finals, *scanned]


def _scanned(b: Site, node: Node, operands: Sequence[Value]) -> list[Value]:
    body, count = node.attrs["body"], len(operands) - node.attrs["num_scan_inputs"]

    def each(*names: str) -> itertools.chain[int]:
        listed = (node.attrs.get(name, ()) for name in names)
        return itertools.chain(*listed, itertools.repeat(0))

    ways = each("scan_input_directions", "directions")
    inputs = list(zip(operands[count:], each("scan_input_axes"), ways, strict=False))
    check_budget(b, len(b.nodes) + inputs[0][0].size(inputs[0][1]) * unrolled_size(body))
    slices = [unstack(b, x, axis)[:: -1 if backwards else 1] for x, axis, backwards in inputs]
    if len(set(map(len, slices))) != 1:
        raise Unknown("the scanned inputs differ in length")
    state, rows = list(operands[:count]), []
    for parts in zip(*slices, strict=True):
        made = inlined(b, body, [*state, *parts])
        state = made[:count]
        rows.append(made[count:])
    outputs = node.outputs[count:], each("scan_output_axes"), each("scan_output_directions")
    return state + [
        _stacked(b, [row[i] for row in rows][:: -1 if backwards else 1], like, axis)
        for i, (like, axis, backwards) in enumerate(zip(*outputs, strict=False))
    ]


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
