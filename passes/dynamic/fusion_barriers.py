"""Keep Relay and Relax from fusing what they cannot compile or run as one."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.infer.tensors import BROADCASTING
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets.relax.fusion import computed_from_dims
from onnx_rewrite.targets.relay.fusion import FUSING_OPS, INLINED_DTYPES, hazards

_PAST_ANY_SUM = 2**40  # of a tensor's dims


@node_pass(
    " ".join(sorted(FUSING_OPS)),
    "cut",
    fires=[
        "(float[n] x, float c) => (y) { y = Sub(x, c) }",
        "(bool[2,n] x) => (y) <int64[1,1] i = {0}> { f = Not(x) y = GatherND(f, i) }",
        "(float[n,4] x) => (y) <int64[3] s = {0, 2, 2}> "
        "{ r = Reshape(x, s) y = Concat<axis = 0>(r, r) }",
    ],
    stays=["(float[2] x, float c) => (y) { y = Sub(x, c) }"],
)
def end_fused_group(b: Site, node: Node) -> list[Value] | None:
    """With dynamic dims, Relay's VM fails on an op that it has fused with a scalar or a Reshape,
    and its compiler does not finish a fused nest of Where, Max and the like. Put a sum over one
    element between them, which it does not fuse; give a constant a copy of its own."""
    if not any(defect.matches("relay") for defect in b.defects(node)):
        return None
    risky = hazards(node)
    if node.op == "GatherND" and node.x in risky and _summable(node.x) != node.x.dtype:
        (wide,) = b.remake(node, b.cast(node.x, _summable(node.x)))  # a Cast back would be fused
        return [b.cast(wide, node.x.dtype)]
    apart = {value: unfused(b, value) for value in risky}
    if not apart:
        return None
    results = b.remake(node, *(apart.get(value, value) if value else None for value in node.inputs))
    if node.op == "Gather" and results[0].rank > node.y.rank:  # the index has gained an axis
        return [b.Squeeze(results[0], [node.x.axis(node.arg("axis"))])]
    if results[0].rank > node.y.rank:  # so have all operands of an op on scalars
        return [b.reshape(results[0], [])]
    return results


def _summable(x: Value) -> str:
    if x.dtype in INLINED_DTYPES and x.dtype != "bool":
        return x.dtype
    return "float32" if dtypes.is_float(x.dtype) else "int64"


def unfused(b: Builder, x: Value) -> Value:
    """`x`, such that TVM does not fuse its readers with what computes it."""
    if x.const is not None:
        own = Value("", b.graph).hold(x.const)
        return own if x.dtype in INLINED_DTYPES else b.Unsqueeze(own, [0])
    column = b.Unsqueeze(b.cast(x, _summable(x)), [x.rank])
    return b.cast(b.ReduceSum(column, axes=[x.rank], keepdims=int(not x.rank)), x.dtype)


@node_pass(
    BROADCASTING,
    "cut",
    fires=[
        """(float[n,8] x, float[m] z) => (y) <int64[1] flat = {-1}> {
          r = Reshape(x, flat) e = Softmax(r) s = Shape(z) f = Cast<to = 1>(s) y = Mul(e, f) }"""
    ],
    stays=["(float[n,8] x, float[m] z) => (y) { s = Shape(z) f = Cast<to = 1>(s) y = Mul(x, f) }"],
)
def end_group_of_dims(b: Site, node: Node) -> list[Value] | None:
    """Relax fails where it fuses what is computed from dims with a tensor that has a dim such as
    8 * n. Put a sum over one element between them, which ends the group."""
    if not any(defect.id == "fused-with-dims" for defect in b.defects(node)):
        return None
    apart = {value: unfused(b, value) for value in computed_from_dims(node)}
    return b.remake(node, *(apart.get(value, value) for value in node.operands))


@node_pass(
    "Gather GatherND GatherElements",
    "legalise",
    fires=[
        """(float[m] x, int64[n,8] i) => (y) <int64[1] flat = {-1}> {
          r = Reshape(i, flat) y = Gather(x, r) }"""
    ],
    stays=["(float[m] x, int64[n] i) => (y) { y = Gather(x, i) }"],
)
def share_dims_with_indices(b: Site, node: Node) -> Value | None:
    """Relax fails where it fuses the dims of the data with indices that have a dim such as 8 * n.
    Give the indices an axis of 1 that is computed from the former, so all come as one shape."""
    if not any(defect.id == "indices-fused-with-dims" for defect in b.defects(node)):
        return None
    x, indices = node.operands
    one = dims.total(x.dims) // _PAST_ANY_SUM + 1
    axis = {} if node.op == "GatherND" else {"axis": x.axis(node.arg("axis"))}
    if node.op == "GatherElements":
        x = b.reshape(x, [*x.dims, one])
    shape = list(indices.dims)
    shape.insert(0 if node.op == "Gather" else indices.rank - (node.op == "GatherND"), one)
    (y,) = b.remake(node, x, b.reshape(indices, shape), **axis)
    return b.reshape(y, node.y.dims)
