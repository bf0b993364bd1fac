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
    """Each attention whose caches come and go by a stream's names, and meet no other kernel.
    Gives whether there is one."""
    reads, found = Counter(_read(graph)), False
    inputs, outputs = ({port.name for port in ports} for ports in (graph.input, graph.output))

    def is_its_own(past: str, present: str) -> bool:
        is_pair = past.startswith(_PAST) and present == _PRESENT + past[len(_PAST) :]
        is_carried = is_pair and past in inputs - outputs and present in outputs
        return is_carried and (reads[past], reads[present]) == (1, 0)

    for node in graph.node:
        is_cached = node.op_type == "GroupQueryAttention" and len(node.output) >= 3
        if is_cached and all(map(is_its_own, node.input[3:5], node.output[1:3])):
            node.attribute.append(helper.make_attribute(ATTRIBUTE, 1))
            found = True
    return found


def _read(graph: Any) -> Iterator[str]:
    """The tensors whose elements a node reads."""
    for node in graph.node:
        is_guard = any(each.name == guard_nodes.ATTRIBUTE for each in node.attribute)
        if node.op_type not in ("Shape", "Size"):
            yield from node.input[-1:] if is_guard else node.input
        for attribute in node.attribute:
            yield from _read(attribute.g)
            yield from (port.name for port in attribute.g.output)
