"""Cut a failing case down to the nodes that it needs to fail."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import onnx

from onnx_rewrite.probe.sketch import Case, Feeds, assemble
from onnx_rewrite.verify import oracle


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    """A case that still fails, but does not with an output, a node or its dynamic dims less."""
    tried: set[bytes] = set()

    def is_new_failure(candidate: Case) -> bool:
        content = candidate.model.SerializeToString()
        is_new = content not in tried
        tried.add(content)
        return is_new and fails(candidate)

    while smaller := next(filter(is_new_failure, _smaller(case)), None):
        case = smaller
    return case


def _smaller(case: Case) -> Iterator[Case]:
    graph, opset = case.model.graph, case.model.opset_import[0].version
    nodes, outputs = list(graph.node), [info.name for info in graph.output]
    if any(attribute.HasField("g") for node in nodes for attribute in node.attribute):
        return  # a subgraph reads values that are not among its node's inputs

    def rebuilt(nodes: Sequence[onnx.NodeProto], feeds: Feeds, outputs: Sequence[str]) -> Case:
        model, feeds = assemble(nodes, graph.initializer, feeds, outputs, opset)
        return replace(case, model=model, feeds=feeds)

    made = [name for node in nodes for name in node.output if name]
    try:
        runs, _ = oracle.answers(rebuilt(nodes, case.feeds, made).model, case.feeds)
    except oracle.NoAnswer:
        return
    known = [
        feeds | dict(zip(made, run, strict=True))
        for feeds, run in zip(case.feeds, runs, strict=True)
    ]
    inner = [name for name in made if any(name in node.input for node in nodes)]

    def type_of(name: str) -> list[object]:
        return [(arrays[name].dtype, arrays[name].shape) for arrays in known if name in arrays]

    if len(outputs) > 1:
        yield from (rebuilt(nodes, case.feeds, [name]) for name in outputs)
    for name in (name for name in reversed(inner) if name not in outputs):
        yield rebuilt(nodes, case.feeds, [name])
        fed = [each | {name: arrays[name]} for each, arrays in zip(case.feeds, known, strict=True)]
        if not any(name in node.output and len(node.output) > 1 for node in nodes):
            yield rebuilt(nodes, fed, outputs)
    for node in nodes:
        name = node.output[0]
        for operand in node.input:
            if name in inner and name not in outputs and type_of(operand) == type_of(name):
                bypassed = [_reading(each, name, operand) for each in nodes]
                yield rebuilt(bypassed, case.feeds, outputs)
    if any(dim.dim_param for info in graph.input for dim in info.type.tensor_type.shape.dim):
        yield from (rebuilt(nodes, [feeds], outputs) for feeds in case.feeds)


def _reading(node: onnx.NodeProto, old: str, new: str) -> onnx.NodeProto:
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = [new if name == old else name for name in node.input]
    return copy
