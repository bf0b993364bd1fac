"""Find the caches that may have room behind each head; see `runtime/linked/caches.c`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from onnx import helper

from . import guard_nodes

ATTRIBUTE = "onnx_rewrite_grows"
_PAST, _PRESENT = "past_key_values.", "present."


def mark(graph: Any) -> bool:
    """Each attention whose caches come and go by a stream's names, and meet no other kernel; and
    the Concats that extend those. Gives whether there is one."""
    reads, marked = Counter(_read(graph)), []
    ranks = {port.name: len(port.type.tensor_type.shape.dim) for port in graph.input}
    outputs = {port.name for port in graph.output}
    joins = {node.output[0]: node for node in graph.node if node.op_type == "Concat"}

    def is_carried(past: str, present: str, readers: int = 0) -> bool:
        is_pair = past.startswith(_PAST) and present == _PRESENT + past[len(_PAST) :]
        is_port = ranks.get(past) == 4 and past not in outputs and present in outputs
        return is_pair and is_port and (reads[past], reads[present]) == (1, readers)

    def is_joined(present: str) -> bool:
        node = joins.get(present)
        is_along = node is not None and len(node.input) == 2 and _number(node, "axis") in (2, -2)
        return is_along and is_carried(joins[present].input[0], present, readers=1)

    for node in graph.node:
        if node.op_type == "GroupQueryAttention" and len(node.output) >= 3:
            marked += [node] * all(map(is_carried, node.input[3:5], node.output[1:3]))
        is_plain = node.op_type == "Attention" and not _number(node, "is_causal")
        if is_plain and all(map(is_joined, node.input[1:3])):
            marked += [node, *(joins[name] for name in node.input[1:3])]
    for node in marked:
        node.attribute.append(helper.make_attribute(ATTRIBUTE, 1))
    return bool(marked)


def _number(node: Any, name: str) -> int:
    return next((int(each.i) for each in node.attribute if each.name == name), 0)


def _read(graph: Any) -> Iterator[str]:
    """The tensors whose elements a node reads."""
    for node in graph.node:
        is_guard = any(each.name == guard_nodes.ATTRIBUTE for each in node.attribute)
        if node.op_type not in ("Shape", "Size"):
            yield from node.input[-1:] if is_guard else node.input
        for attribute in node.attribute:
            yield from _read(attribute.g)
            yield from (port.name for port in attribute.g.output)
