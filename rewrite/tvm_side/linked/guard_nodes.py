"""Put the guards into an ONNX graph, as nodes that hand an operand on once they have passed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from onnx import helper

from ..records import Guard

ATTRIBUTE = "onnx_rewrite_guard"  # the place of the node's guard in the list


def insert(graph: Any, guards: Sequence[Guard], op: str) -> None:
    """Each takes the tensors of its guard and then the operand."""
    by_node: dict[str, list[int]] = {}
    for number, guard in enumerate(guards):
        if guard.node:
            by_node.setdefault(guard.node, []).append(number)

    def within(graph: Any) -> None:
        for place in reversed(range(len(graph.node))):
            node = graph.node[place]
            for attribute in node.attribute:
                within(attribute.g)
            own = by_node.get(next(filter(None, node.output), ""), ())
            for at, number in enumerate(own, place):  # one may hand its operand to the next
                guard, name = guards[number], f"onnx_rewrite.guard.{number}"
                inputs = [*guard.tensors, node.input[guard.operand]]
                node.input[guard.operand] = name
                graph.node.insert(at, helper.make_node(op, inputs, [name], name))
                graph.node[at].attribute.append(helper.make_attribute(ATTRIBUTE, number))

    within(graph)
