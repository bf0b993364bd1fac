"""Run a branch or a loop body whether or not its turn has come, and drop what is not wanted."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import flow
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value
from onnx_rewrite.passes.parts.precision import select
from onnx_rewrite.passes.parts.subgraphs import guard, inlined


def speculated(b: Site, graph: Graph, inputs: Sequence[Value], wanted: Value) -> list[Value]:
    """The graph's outputs, by a copy of it that cannot fail where the scalar `wanted` is false."""
    start = len(b.nodes)
    results = inlined(b, graph, inputs)
    copied, b.nodes[start:] = b.nodes[start:], []
    for node in copied:
        guard(b, node, wanted)
        b.nodes.append(node)
    return results


def chosen(b: Site, condition: Value, yes: Value, no: Value) -> Value:
    if yes.dims != no.dims:
        raise Unknown("the shape of a result depends on the condition")
    return yes if yes is no else select(b, condition, yes, no)


@node_pass(
    "If",
    "legalise",
    fires=[
        """(int64[3] x, int64 d) => (y) <int64 zero = {0}> { c = Greater(d, zero)
          y = If(c) <then_branch = a () => (p) { p = Div(x, d) },
                     else_branch = b () => (q) { q = Neg(x) }> }""",
        """(float[1,2] x, int64 i) => (y) <int64 one = {1}, int64 zero = {0}> { c = Less(i, one)
          y = If(c) <then_branch = a () => (p) { p = Gather(x, i) },
                     else_branch = b () => (q) { q = Gather(x, zero) }> }""",
    ],
)
def select_between_branches(b: Site, node: Node) -> list[Value]:
    """Relax runs both branches of an If, also one whose index or divisor the condition guards.
    Run both with harmless operands in the one that is not taken, and select."""
    branches = node.attrs["then_branch"], node.attrs["else_branch"]
    shapes = {value.dims for value in branches[0].outputs}
    if not all(v.static or v.shape in shapes for g in branches for v in flow.tensors(g)):
        raise Unknown("a branch may fail on dims that are meant for the other")
    taken = b.reshape(node.x, [])
    yes, no = speculated(b, branches[0], [], taken), speculated(b, branches[1], [], ~taken)
    return [chosen(b, taken, *pair) for pair in zip(yes, no, strict=True)]


@node_pass(
    "If",
    "legalise",
    "assumed",
    fires=[
        """(float[4] x, float[1] t) => (y) <int64[2] s = {2, 2}, float big = {99}> {
          c = Less(t, big) n = Neg(t)
          y = If(c) <then_branch = a () => (p) { p = Reshape(x, s) },
                     else_branch = b () => (q) { both = Concat<axis = 0>(x, n) z = Shape(x)
                                                 r = Reshape(both, z) q = Reshape(r, s) }> }"""
    ],
)
def inline_only_runnable_branch(b: Site, node: Node) -> list[Value] | None:
    """TVM compiles both branches of an If, and fails if one does not fit the shapes. No run that
    succeeds takes that branch, so keep the other."""
    runnable = [name for name, branch in node.attrs.items() if not flow.fails(branch)]
    if len(runnable) != 1:
        return None
    b.note = f"its {runnable[0]}, as the other cannot run with these shapes"
    return inlined(b, node.attrs[runnable[0]])
