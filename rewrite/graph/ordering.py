"""Put the nodes of a file in an order that can run, or say why there is none."""

from __future__ import annotations

import heapq
from collections.abc import Container, Iterator

from onnx_rewrite.base import limits
from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.graph.protos import AttributeProto, NodeProto


def check_depth(depth: int) -> None:
    if depth > limits.NESTING:
        raise ModelError(f"subgraphs are nested deeper than the limit of {limits.NESTING}")


def reads(node: NodeProto, depth: int = 0) -> Iterator[str]:
    """The names that a node needs from around it, also for its subgraphs."""
    check_depth(depth)
    yield from filter(None, node.input)
    for attribute in node.attribute:
        if attribute.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS, 0):
            for graph in (attribute.g, *attribute.graphs):
                own = {item.name for item in graph.input} | {t.name for t in graph.initializer}
                own |= {sparse.values.name for sparse in graph.sparse_initializer}
                own |= {name for inner in graph.node for name in inner.output}
                needed = [name for inner in graph.node for name in reads(inner, depth + 1)]
                needed += [output.name for output in graph.output]
                yield from (name for name in needed if name not in own)


def runnable(nodes: list[NodeProto], defined: Container[str]) -> list[NodeProto]:
    """An order that can run, as near to the given one as possible."""
    writers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    readers: list[list[int]] = [[] for _ in nodes]
    needs: list[set[int]] = [set() for _ in nodes]
    for i, node in enumerate(nodes):
        for name in reads(node):
            if name in defined:
                continue
            if name not in writers:
                label = node.name or node.op_type
                raise ModelError(f"node {label!r} reads {name!r}, which nothing defines")
            if writers[name] not in needs[i]:
                needs[i].add(writers[name])
                readers[writers[name]].append(i)
    ready, order = [i for i, waits in enumerate(needs) if not waits], []
    while ready:
        order.append(i := heapq.heappop(ready))
        for reader in readers[i]:
            needs[reader].remove(i)
            if not needs[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        i, seen = next(i for i, waits in enumerate(needs) if waits), set()
        while i not in seen:
            seen.add(i)
            i = min(needs[i])
        label = nodes[i].name or nodes[i].output[0]
        raise ModelError(f"the graph has a cycle through node {label!r}")
    return [nodes[i] for i in order]
