"""Take the nodes of a branch or a body into the graph around it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnx_rewrite.graph import flow
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.copying import inline
from onnx_rewrite.graph.editor import needed
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value
from onnx_rewrite.passes.parts.precision import select

_NEVER_FAIL = ("NonZero", "Unique")  # though the data decides their shapes


def inlined(b: Builder, graph: Graph, inputs: Sequence[Value] = ()) -> list[Value]:
    results = inline(b, graph, inputs)
    if None in results:
        raise Unknown("a subgraph leaves an output undefined")
    return [value for value in results if value is not None]


def loop_body(
    b: Builder,
    carried: Sequence[Value],
    step: Callable[[Builder, Value, Sequence[Value]], Sequence[Value]],
) -> Graph:
    """`step` takes the count so far and the carried values. It gives the next ones, then rows."""
    body = Graph(b.model)
    for like in (b.const(0), b.const(True), *carried):
        body.inputs.append(value := Value("", body))
        value.dtype, value.shape = like.dtype, like.shape
    with Builder(body).active() as inner:
        count, again, *state = body.inputs
        body.outputs = [inner.Identity(value) for value in (again, *step(inner, count, state))]
    for value in body.outputs:
        value.is_output = True
    for made in needed(inner.nodes, body.outputs):
        body.link(made)
    return body


def guard(b: Builder, node: Node, wanted: Value) -> None:
    """Make a node that is not in the graph yet unable to fail where `wanted` is false."""
    is_open = any(value.shape is None or value.own_dims for value in node.outputs)
    hides_trap = any(flow.can_trap(inner) for sub in node.subgraphs for inner in sub.walk())
    if (is_open and node.kind not in _NEVER_FAIL) or hides_trap or node.kind == "Loop":
        raise Unknown(f"its {node.kind} may fail where it was not meant to run")
    if flow.can_trap(node):
        harmless = 0 if node.kind in flow.INDEXING_OPS else 1
        node.inputs[1] = select(b, wanted, node.input(1), harmless)
