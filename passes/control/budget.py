"""How many nodes unrolling may make."""

from __future__ import annotations

from onnx_rewrite.base import limits
from onnx_rewrite.engine.rule import Site
from onnx_rewrite.graph import flow
from onnx_rewrite.graph.model import Graph, Unknown

_NODES_PER_RECURRENT_STEP = 12


def check_budget(b: Site, nodes: int) -> None:
    """Decline an unrolling that is too large by itself, or with those before it."""
    if nodes > limits.UNROLLED_NODES:
        raise Unknown(f"unrolled, it would pass the limit of {limits.UNROLLED_NODES:,} nodes")
    if b.memory.get("unrolled", 0) + nodes > limits.ADDED_NODES // 2:
        raise Unknown("too much of the model has been unrolled already")


def spend_budget(b: Site) -> None:
    check_budget(b, len(b.nodes))
    b.memory["unrolled"] = b.memory.get("unrolled", 0) + len(b.nodes)


def unrolled_size(graph: Graph) -> int:
    """About as many nodes as one pass through the graph becomes."""
    total = 0
    for node in graph:
        inside, steps = sum(map(unrolled_size, node.subgraphs)), None
        if node.kind == "Loop":
            steps = flow.trip_count(node)
        elif node.kind == "Scan" and (scanned := node.operands[-1].shape):
            axis = (node.attrs.get("scan_input_axes") or [int(node.version < 9)])[-1]
            steps = scanned[axis % len(scanned)]
        elif node.kind in ("LSTM", "GRU", "RNN") and len(node.x.shape or ()) == 3:
            inside, steps = _NODES_PER_RECURRENT_STEP, node.x.dims[node.arg("layout", 0)]
        total += (node.kind != "Constant") + inside * (steps if isinstance(steps, int) else 1)
    return max(total, 1)
