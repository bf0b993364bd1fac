"""Write the control flow that stays so that Relay imports it and its VM runs it."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes, flow
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.copying import copy_graph, copy_node
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.dynamic.fusion_barriers import unfused
from onnx_rewrite.targets.relay import fusion

_BODY = "body = step (int64 i, bool more, float[2] sum) => (bool again, float[2] next"


@node_pass(
    "Loop",
    "legalise",
    fires=[
        f"""target relay (float[2] x, int64[1] trips) => (y) {{
          y = Loop(trips, "", x) <{_BODY}) {{ again = Identity(more) next = Add(sum, x) }}> }}"""
    ],
)
def complete_loop_operands(b: Site, node: Node) -> list[Value] | None:
    """Relay needs both the trip count and the condition of a Loop, as scalars."""
    limit, condition = node.optional(0), node.optional(1)
    if not b.is_only_for("relay") or (limit and condition and not limit.rank + condition.rank):
        return None
    limit = b.reshape(limit, []) if limit else b.const(dtypes.int_range("int64")[1])
    condition = b.reshape(condition, []) if condition else b.const(True)
    return copy_node(b, node, [limit, condition, *node.inputs[2:]])


@node_pass(
    "Loop",
    "legalise",
    fires=[
        f"""target relay (float[2] x, int64 trips, bool go) => (y, z) {{
          y, all = Loop(trips, go, x) <{_BODY}, float[2] seen) {{
            again = Identity(more) next = Add(sum, x) seen = Neg(sum) }}>
          z = Relu(all) }}"""
    ],
)
def fence_loop_results(b: Site, node: Node) -> list[Value | None] | None:
    """Relay fuses the reading of a Loop's results into the next op, and its VM fails if that op
    is dynamic. Pass each through a Slice that it cannot fuse, and state the dims that it forgot."""
    carried = len(node.inputs) - 2
    is_returned = any(value.is_output for value in node.outputs[carried:])
    if not b.is_only_for("relay") or (
        all(map(fusion.has_barrier, node.outputs)) and not is_returned
    ):
        return None
    # The Slices end at a number that the Loop hands through, so that nothing can fold them.
    body = copy_graph(node.attrs["body"])
    body.inputs.append(handed := Value("", body))
    handed.dtype, handed.shape = "int64", (1,)
    inner = Builder(body)
    body.outputs.insert(1 + carried, inner.Identity(handed))
    body.outputs[1 + carried].is_output = True
    body.link(inner.nodes[0])
    far = b.const([dims.ENDLESS])
    results = list(b.multi("Loop", len(node.outputs) + 1, *node.inputs, far, body=body))
    end = results.pop(carried)

    def behind_barrier(value: Value) -> Value:
        shape = [dim if isinstance(dim, int) else -1 for dim in value.dims]
        if shape.count(-1) > 1 or 0 in shape:
            raise Unknown("a result is empty, or has several dynamic dims")
        return b.Reshape(b.Slice(value if shape else b.Unsqueeze(value, [0]), [0], end, [0]), shape)

    pairs = zip(node.outputs, results, strict=True)
    return [behind_barrier(new) if old.used else None for old, new in pairs]


@node_pass(
    "Loop",
    "legalise",
    fires=[
        f"""target relay (float[2] x, int64 trips, bool go) => (y, all) {{
          y, all = Loop(trips, go, x) <{_BODY}, float[2] seen) {{ again = Identity(more)
            next = Neg(sum) step = Cast<to = 1>(i) seen = Add(sum, step) }}> }}"""
    ],
)
def fence_scan_rows(b: Site, node: Node) -> list[Value] | None:
    """Relay fuses the making of a row with its appending to a scan output, and its VM fails if a
    scalar such as the counter takes part. End the group inside the body."""
    if not b.is_only_for("relay") or not (places := fusion.risky_rows(node)):
        return None
    body = copy_graph(node.attrs["body"])
    inner = Builder(body)
    for index in places:
        row = body.outputs[index]
        body.outputs[index] = apart = unfused(inner, row)
        row.is_output, apart.is_output = False, True
    for made in inner.nodes:
        body.link(made)
    return b.multi("Loop", len(node.outputs), *node.inputs, body=body)


@node_pass(
    "If Loop Scan",
    "legalise",
    fires=[
        """(float[2] x, bool c) => (y) { y = If(c) <then_branch = a () => (p) { p = Relu(x) },
                                                    else_branch = b () => (q) { q = Neg(x) }> }"""
    ],
)
def anchor_captured_inputs(b: Site, node: Node) -> list[Value] | None:
    """Relay loses an input of the model that is first read inside a loop, or inside both
    branches. Let them read it through an Identity."""
    loose = flow.loose_inputs(node)
    if not loose or not any(f.matches("relay") for f in b.defects(node)):
        return None
    if node.kind != "If" and not b.is_only_for("relay"):
        return None
    return copy_node(b, node, node.inputs, {value: b.Identity(value) for value in loose})
