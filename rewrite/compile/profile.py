"""Where a library spends its time, in terms of the user's own model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from onnx_rewrite.compile.outputs import Kernel
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.tvm_side.profiling import moments
from onnx_rewrite.verify import pieces
from onnx_rewrite.verify.inputs import Feeds
from onnx_rewrite.verify.runtime import RunError, Runnable
from onnx_rewrite.verify.scratch import scratch_folder

Call = dict[str, Any]  # see `tvm_side/profiling.py`

_VIEWS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")  # need no kernel of their own
_NEAR = 1e-3  # moments further apart, relative to their size, are those of another value
_VALUES_AT_A_TIME = 200


def kernels(calls: Sequence[Call], record: Record, feeds: Feeds) -> list[Kernel]:
    """The slowest first."""
    if any("moments" in call for call in calls):
        nodes = _by_value(calls, record, feeds)
    else:
        makers = {value.name: node for node in record.model.graph.walk() for value in node.outputs}
        nodes = [[makers[name] for name in call["values"] if name in makers] for call in calls]
    places: dict[str, list[int]] = {}
    for place, call in enumerate(calls):
        places.setdefault(call["kernel"], []).append(place)
    total = sum(call["seconds"] for call in calls) or 1
    found = []
    for name, own in places.items():
        seconds = sum(calls[place]["seconds"] for place in own)
        origins = _origins(node for place in own for node in nodes[place])
        found.append(Kernel(name, seconds, seconds / total, len(own), origins))
    return sorted(found, key=lambda kernel: -kernel.seconds)


def _origins(nodes: Iterable[Node]) -> tuple[str, ...]:
    origins = dict.fromkeys(node.origin or node for node in nodes if node.kind != "Constant")
    ordered = sorted(origins, key=lambda node: node.kind in _VIEWS)
    return tuple(f"{node.kind} {node.label!r}" for node in ordered)


def _by_value(calls: Sequence[Call], record: Record, feeds: Feeds) -> list[list[Node]]:
    """A call has the nodes from the value that it computes back to those that other calls do."""
    values, known = _moments_in_onnxruntime(record, feeds)
    is_view = np.array([v.producer.kind in _VIEWS for v in values if v.producer], bool)
    is_taken, results = np.zeros(len(values), bool), list[Value | None]()
    for call in calls:
        sizes = np.abs(known) + np.abs(call["moments"]) + np.finfo(float).tiny
        distance = (np.abs(known - call["moments"]) / sizes).max(axis=1, initial=0)
        near = np.flatnonzero((distance < _NEAR) & ~is_taken & ~is_view)
        results.append(values[best := near[distance[near].argmin()]] if len(near) else None)
        if len(near):
            is_taken[best] = True
    computed = set(results)
    nodes = [_nodes_behind(result, computed) if result else [] for result in results]
    # One that computes no value of the model, such as a change of layout, serves its neighbour.
    for place in reversed(range(len(calls))):
        for read in calls[place]["reads"]:
            nodes[read] = nodes[read] or nodes[place]
    for place, call in enumerate(calls):
        nodes[place] = nodes[place] or [node for read in call["reads"] for node in nodes[read]]
    return nodes


def _moments_in_onnxruntime(record: Record, feeds: Feeds) -> tuple[list[Value], Any]:
    found: dict[Value, list[float]] = {}
    with scratch_folder() as scratch, suppress(RunError):
        model = Runnable(record.model, scratch)
        made = (v for node in model.nodes for v in node.outputs if node.kind != "Constant")
        names = model.computable(v.name for v in made if v.name and v.dtype in dtypes.PLAIN)
        for start in range(0, len(names), _VALUES_AT_A_TIME):
            arrays = model.run(feeds, names[start : start + _VALUES_AT_A_TIME])
            found |= {model.values[name]: moments(array) for name, array in arrays.items()}
    return list(found), np.array(list(found.values())).reshape(len(found), len(moments(0)))


def _nodes_behind(result: Value, computed: set[Value | None]) -> list[Node]:
    found: dict[Node, None] = {}
    todo = [result]
    while todo:
        node = todo.pop().producer
        if node is not None and node not in found:
            found[node] = None
            todo += (v for v in pieces.reads(node) if v not in computed and v.sym is None)
    return list(reversed(found))
