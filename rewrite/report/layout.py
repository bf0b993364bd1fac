"""Lay out the nodes of one side of a step in layers, from the top down."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import networkx as nx

from onnx_rewrite.base.records import NodeRecord

MOST_DRAWN = 40  # nodes; an unrolled loop is no clearer for showing all of them
_MOST_ENDS = 24  # values that enter or leave a drawing

Edges = tuple[tuple[int, int], ...]


class Sketch(NamedTuple):
    """Boxes for nodes, then for the values that enter and leave, with the edges between them."""

    nodes: Sequence[NodeRecord]
    values: Sequence[str]
    edges: Edges

    @property
    def topology(self) -> tuple[int, Edges]:
        return len(self.nodes) + len(self.values), self.edges


def sketch(records: Sequence[NodeRecord]) -> Sketch:
    nodes = records[:MOST_DRAWN]
    makers = {name: i for i, node in enumerate(nodes) for name in node.outputs if name}
    read = dict.fromkeys(name for node in nodes for name in node.inputs if name)
    leaving = [name for name in makers if name not in read][: _MOST_ENDS // 2]
    entering = [name for name in read if name not in makers][: _MOST_ENDS - len(leaving)]
    values = [*entering, *leaving]
    boxes = {name: i for i, name in enumerate(values, len(nodes))}
    sources = boxes | makers
    edges = [(sources[n], i) for i, node in enumerate(nodes) for n in node.inputs if n in sources]
    edges += [(makers[name], boxes[name]) for name in leaving]
    return Sketch(nodes, values, tuple(dict.fromkeys(edges)))


def lay_out(count: int, edges: Edges) -> dict[str, Any]:
    """The column and row of each box, and the points that each edge passes through."""
    if not count:
        return {"boxes": [], "edges": []}
    graph = nx.DiGraph()
    graph.add_nodes_from(range(count))
    graph.add_edges_from(edges)
    while not nx.is_directed_acyclic_graph(graph):  # sibling subgraphs may reuse a name
        graph.remove_edge(*nx.find_cycle(graph)[-1])
    # Counted from the bottom, an operand sits just above its first reader.
    layers = [list(layer) for layer in nx.topological_generations(graph.reverse(copy=False))][::-1]
    rows = {box: row for row, layer in enumerate(layers) for box in layer}
    routed, routes, bends = nx.DiGraph(), [], itertools.count(count)
    routed.add_nodes_from(graph)
    for source, target in graph.edges:  # an edge gets a place of its own in each layer it crosses
        route = [source]
        for row in range(rows[source] + 1, rows[target]):
            route.append(next(bends))
            layers[row].append(route[-1])
        routes.append([*route, target])
        nx.add_path(routed, routes[-1])
    _untangle(routed, layers)
    places = _places(routed, layers)
    return {
        "boxes": [places[box] for box in range(count)],
        "edges": [[places[point] for point in route] for route in routes],
    }


def _untangle(graph: Any, layers: list[list[int]]) -> None:
    """Order each layer by the mean place of its neighbours, which undoes most crossings."""
    for neighbours, order in ((graph.succ, -1), (graph.pred, 1), (graph.succ, -1)):
        spots = {box: i - len(layer) / 2 for layer in layers for i, box in enumerate(layer)}
        for layer in layers[::order]:
            pulls = {
                b: fmean([spots[other] for other in neighbours[b]] or [spots[b]]) for b in layer
            }
            layer.sort(key=pulls.__getitem__)
            spots |= {box: i - len(layer) / 2 for i, box in enumerate(layer)}


def _places(graph: Any, layers: list[list[int]]) -> dict[int, list[float]]:
    """networkx's layered layout, scaled so that neighbours are 1 apart and the corner is 0."""
    found = nx.multipartite_layout(graph, dict(enumerate(layers)), align="horizontal")
    left, top = (min(place[axis] for place in found.values()) for axis in (0, 1))
    right, bottom = (max(place[axis] for place in found.values()) for axis in (0, 1))
    steps = max(map(len, layers)) - 1 + len(layers) - 1
    unit = (right - left + bottom - top) / steps if steps else 1
    return {
        box: [round(float(x - left) / unit, 1), round(float(y - top) / unit)]
        for box, (x, y) in found.items()
    }
