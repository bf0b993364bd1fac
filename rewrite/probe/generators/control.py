"""If, Loop and Scan with small bodies, and sequences that start and end as tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from onnx_rewrite.graph import dtypes
from onnx_rewrite.probe.sketch import Sketch, generates

Typed = tuple[str, int]  # a dtype and a rank


def _subgraph(
    s: Sketch, inputs: Sequence[Typed], outputs: Sequence[Typed], fill: Callable[..., list[str]]
) -> onnx.GraphProto:
    """`fill` gets the inputs' names, adds nodes and constants, and gives the outputs' names."""

    def declared(names: Sequence[str], types: Sequence[Typed]) -> list[onnx.ValueInfoProto]:
        return [
            helper.make_tensor_value_info(name, dtypes.CODES[dtype], [None] * rank)
            for name, (dtype, rank) in zip(names, types, strict=True)
        ]

    around, s.nodes, s.constants = (s.nodes, s.constants), [], []
    names = [s.name("in") for _ in inputs]
    results = declared(fill(*names), outputs)
    graph = helper.make_graph(s.nodes, s.name("g"), declared(names, inputs), results, s.constants)
    s.nodes, s.constants = around
    return graph


def _finish(s: Sketch) -> None:
    """The last node's outputs are the model's, some by way of another op."""
    made = list(s.nodes[-1].output)
    s.outputs = [s.node(name, op="Neg") if s.chance(0.4) else name for name in made]


def _sum_is_below(s: Sketch, x: str, bound: float) -> str:
    return s.node(s.node(x, op="ReduceSum", keepdims=0), s.const(bound), op="Less")


@generates("If", cases=20)
def branches(s: Sketch) -> None:
    s.opset = max(s.opset, 9)
    shape, count = [*s.shape(1, 2), 3], s.between(1, 2)
    x, types = s.node(s.input(shape), op="Tanh"), [("float32", len(shape))] * count

    def result(depth: int) -> str:
        match s.pick("Add", "Add", "Identity", "Gather", "If" if depth else "Relu"):
            case "Add":
                return s.node(s.node(x, op="Exp"), s.const(s.pick([1.5], [1.0, 2, 3])), op="Add")
            case "Gather":
                return s.node(x, s.input([3], "int64", 0, 2), op="Gather", axis=len(shape) - 1)
            case "If":
                return s.node(_sum_is_below(s, x, 0.0), op="If", **both(types[:1], depth - 1))
            case op:
                return s.node(x, op=op)

    def both(results: list[Typed], depth: int) -> dict[str, Any]:
        return {
            name: _subgraph(s, [], results, lambda: [result(depth) for _ in results])
            for name in ("then_branch", "else_branch")
        }

    given = s.input(s.pick([], [1]), "bool") if s.chance() else _sum_is_below(s, x, 0.0)
    s.node(given, outputs=count, **both(types, 1))
    _finish(s)


@generates("Loop", cases=24)
def loop(s: Sketch) -> None:
    s.opset = max(s.opset, 9)
    shape, most = s.shape(1, 2), s.between(1, 3)
    table, start = s.node(s.input([most, *shape]), op="Tanh"), s.input(shape)
    ending, scans = s.pick("count", "count", "data", "counter"), s.chance(0.6)
    tensor: Typed = ("float32", len(shape))

    def fill(counter: str, more: str, total: str) -> list[str]:
        total = s.node(total, s.node(table, counter, op="Gather"), op="Add")
        if ending == "count":
            again = s.node(more, op="Identity")
        elif ending == "counter":
            again = s.node(counter, s.const(most - 1), op="Less")
        else:
            again = _sum_is_below(s, total, 0.0)
        return [again, total, *([s.node(total, op="Relu")] if scans else [])]

    inputs = [("int64", 0), ("bool", 0), tensor]
    body = _subgraph(s, inputs, [("bool", 0), *[tensor] * (1 + scans)], fill)
    limit = s.const(most) if s.chance(0.8) else s.input([], "int64", 1, most)
    go = s.const(np.array(True)) if ending != "count" or s.chance(0.7) else None
    s.node(None if ending == "counter" else limit, go, start, outputs=1 + scans, body=body)
    _finish(s)


@generates("Scan", cases=16)
def scan(s: Sketch) -> None:
    shape, steps = s.shape(0, 2), s.between(1, 3)
    states, tensor = s.between(0, 1), ("float32", len(shape))
    batch, operands = [2] * (s.opset < 9), dict[str, Any]()
    axis = 0 if batch else s.axis(len(shape) + 1)
    whole = list(shape)
    whole.insert(axis % (len(shape) + 1), steps)

    def fill(*names: str) -> list[str]:
        total = s.node(names[0], names[-1], op="Add")
        return [total] * states + [s.node(total, op="Tanh")]

    operands["body"] = _subgraph(s, [tensor] * (states + 1), [tensor] * (states + 1), fill)
    operands["directions" if batch else "scan_input_directions"] = s.maybe([0], [1], [1])
    s.node(
        *[None] * len(batch),
        *[s.input(batch + shape) for _ in range(states)],
        s.input(batch + whole),
        outputs=states + 1,
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_output_axes=s.maybe([s.axis(len(shape) + 1)]),
        scan_output_directions=s.maybe([0], [1], [1]),
        **operands,
    )
    _finish(s)


@generates("SplitToSequence")
def sequence(s: Sketch) -> None:
    shape = s.shape(1, 3)
    axis = s.axis(len(shape))
    shape[axis] = 4
    given = s.pick(None, 1, 2, 3, [1, 3])
    keeps = s.maybe(0, 1) if given in (None, 1) else None
    items = s.node(s.input(shape, s.dtype()), split=given, axis=axis, keepdims=keeps)
    if s.chance():
        first = s.node(items, s.const(0), op="SequenceAt")
        items = s.node(items, first, op="SequenceInsert", position=s.maybe(-1, 1, 2))
    if s.chance():
        items = s.node(items, op="SequenceErase", position=s.maybe(-2, 0))
    s.node(items, op="SequenceLength")
    s.node(items, op="ConcatFromSequence", axis=axis, new_axis=int(keeps == 0))
    if given in (None, 1):
        s.node(items, s.input([], "int64", -3, 2), op="SequenceAt")
