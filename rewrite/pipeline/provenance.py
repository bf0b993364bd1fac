"""Follow a node back to the input, or on to the output, through the steps of a trace."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import networkx as nx

from onnx_rewrite.base.records import NodeRecord, Step

_NODE, _STEP = "node", "step"


class Provenance:
    """Nodes go by their ids, and steps by their places in the trace."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self.records: dict[int, NodeRecord] = {}
        self.added_by: dict[int, int] = {}
        self.removed_by: dict[int, int] = {}
        self._flow = nx.DiGraph()  # from a node to the step that took it, and on to what that made
        for index, step in enumerate(steps):
            self.records |= {node.id: node for node in (*step.removed, *step.added)}
            self.added_by |= {node.id: index for node in step.added}
            self.removed_by |= {node.id: index for node in step.removed}
            taken = [*(node.id for node in step.removed), *step.sources]
            self._flow.add_edges_from(((_NODE, node), (_STEP, index)) for node in taken)
            self._flow.add_edges_from(((_STEP, index), (_NODE, node.id)) for node in step.added)

    def origins(self, node: int) -> list[int]:
        """The nodes of the input that this one stands for; itself, if it is one."""
        nodes = self._reached([node], _NODE, backward=True)
        return [other for other in nodes if other not in self.added_by]

    def heirs(self, node: int) -> list[int]:
        """The nodes of the output that stand for this one; itself, if it is one."""
        return [other for other in self._reached([node], _NODE) if other not in self.removed_by]

    def history(self, node: int) -> list[int]:
        """The steps that led to the node."""
        return self._reached([node], _STEP, backward=True)

    def fate(self, nodes: Iterable[int]) -> list[int]:
        """The steps that took these nodes, or what was made of them."""
        return self._reached(nodes, _STEP)

    def _reached(self, nodes: Iterable[int], kind: str, backward: bool = False) -> list[int]:
        starts = {(_NODE, node) for node in nodes}
        flow = self._flow.reverse(copy=False) if backward else self._flow
        layers = nx.bfs_layers(flow, [start for start in starts if start in flow])
        return sorted(number for what, number in starts.union(*layers) if what == kind)
