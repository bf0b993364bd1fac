"""Tensors that are empty, or too short, only for some inputs."""

from __future__ import annotations

import functools
import math
import operator

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes, flow
from onnx_rewrite.graph.emptiness import may_be_negative
from onnx_rewrite.graph.infer.windows import windows
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.parts.precision import select
from onnx_rewrite.targets.empty_parts import (
    empty_sums,
    misread_zeros,
    stretched_axes,
    stretched_to_nothing,
)

_TAIL = "<int64[1] two = {2}, int64[1] end = {9223372036854775807}, float zero = {0}>"
_OF_NOTHING = {
    "ReduceProd": 1, "ReduceMin": math.inf,
    **dict.fromkeys(("ReduceMax", "ReduceLogSum", "ReduceLogSumExp"), -math.inf),
}  # fmt: skip


@node_pass(
    "Where",
    "legalise",
    fires=[
        f"""(float[n] x) => (y) {_TAIL} {{
          part = Slice(x, two, end) low = Less(part, zero) y = Where(low, zero, part) }}""",
        "(bool[n,1] c, float[m] x) => (y) <float zero = {0}> { y = Where(c, x, zero) }",
    ],
    stays=[f"(float[n] x) => (y) {_TAIL} {{ low = Less(x, zero) y = Where(low, x, x) }}"],
)
def stretch_before_selecting(b: Site, node: Node) -> list[Value] | None:
    """Relay's Where stretches a dim of 0 to 1. Its other ops broadcast as they should, so let those
    bring the operands to their full size."""
    if not any(defect.id == "where-to-empty" for defect in b.defects(node)):
        return None
    whole = next((v for v in node.operands if v not in stretched_to_nothing(node)), None)
    if whole is None or flow.from_dims(node.x):  # such a choice has to stay one of dims
        return _stretched(b, node, _falses(b, node))
    return _stretched(b, node, b.Xor(whole, whole) if whole.dtype == "bool" else whole < whole)


def _falses(b: Site, node: Node) -> Value:
    """With each dim of the result that may be 0."""
    ramps = {back: b.ramp(node.y.dims[~back]) < 0 for back in stretched_axes(node)}
    columns = (b.Unsqueeze(v, list(range(1, back + 1))) if back else v for back, v in ramps.items())
    return functools.reduce(operator.or_, columns)


def _stretched(b: Site, node: Node, falses: Value) -> list[Value]:
    def stretched(x: Value) -> Value:
        return x | falses if x.dtype == "bool" else x - b.cast(falses, x.dtype)

    narrow = stretched_to_nothing(node)
    return b.remake(node, *(stretched(x) if x in narrow else x for x in node.operands))


@node_pass(
    "MatMul",
    "legalise",
    fires=["(float[1,3,2] x, float[n,2,2] w) => (y) { y = MatMul(x, w) }"],
    stays=["(float[n,3,2] x, float[n,2,2] w) => (y) { y = MatMul(x, w) }"],
)
def stretch_before_multiplying(b: Site, node: Node) -> list[Value] | None:
    """Relay's MatMul stretches a batch of 0 to 1, like its Where."""
    if not any(defect.id == "matmul-to-empty" for defect in b.defects(node)):
        return None
    return _stretched(b, node, _falses(b, node))


@node_pass(
    "MatMul ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare",
    "harden",
    fires=[
        f"(float[n] x) => (y) {_TAIL} {{ part = Slice(x, two, end) y = ReduceSum(part) }}",
        "target relax (float[2,n] x, float[n,3] w) => (y) { y = MatMul(x, w) }",
    ],
    stays=[
        "target relax (float[n,2] x) => (y) { t = Transpose(x) s = MatMul(x, t) y = MatMul(s, x) }"
    ],
)
def set_reduction_of_nothing(b: Site, node: Node) -> Value | None:
    """Relax never writes the result of a reduction whose axis turns out to be empty."""
    if not b.has_corner(node, "reduce-nothing-unset"):
        return None
    start = _OF_NOTHING.get(node.op, 0)
    if math.isinf(start) and not dtypes.is_float(node.y.dtype):
        start = dtypes.int_range(node.y.dtype)[start > 0]
    has_terms = b.value(dims.product(empty_sums(node))) > 0
    return select(b, has_terms, b.remake(node)[0], start)


@node_pass(
    "AveragePool Conv LpPool MaxPool",
    "legalise",
    fires=[
        """target relax (float[1,1,n] x, bool c) => (y) { y = If(c) <
          then_branch = a () => (p) { w = MaxPool<kernel_shape = [3]>(x) p = GlobalMaxPool(w) },
          else_branch = b () => (q) { q = GlobalAveragePool(x) }> }"""
    ],
)
def lengthen_input_in_branch(b: Site, node: Node) -> list[Value] | None:
    """Relax also runs the branch that is not taken, and a window may not fit its input then. Add
    zeros where it would not."""
    if not any(defect.id == "window-in-branch" for defect in b.defects(node)):
        return None
    x = node.x
    for axis, window in enumerate(windows(node), 2):
        if may_be_negative(window.out):
            least = window.reach - window.before - window.after
            missing = dims.maximum(least - window.size, 0)
            zeros = b.full([*x.dims[:axis], missing, *x.dims[axis + 1 :]], 0, x.dtype)
            x = b.Concat(x, zeros, axis=axis)
    return b.remake(node, x)


@node_pass(
    "Reshape",
    "legalise",
    fires=[
        """(float[n,m] x) => (y) <int64[1] a = {3}, int64[1] b = {9223372036854775807}> {
          part = Slice(x, a, b) t = Transpose(part) to = Shape(t)
          y = Reshape<allowzero = 1>(part, to) }"""
    ],
)
def reshape_from_row(b: Site, node: Node) -> list[Value] | None:
    """Relay reads a computed dim of 0 as that of the input. Put all the elements along that axis
    first, so that it is 0 there too."""
    if not any(defect.matches("reshape-to-empty") for defect in b.defects(node)):
        return None
    axis, *others = misread_zeros(node)
    if others or all(size == 1 for i, size in enumerate(node.x.dims) if i != axis):
        return None
    results = b.remake(node, b.Reshape(node.x, [*[1] * axis, -1]))
    return None if any(defect.matches("relay") for defect in b.defects(b.nodes[-1])) else results
