"""Expand, and broadcasts between dims that are not known to be equal."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.engine.vocabulary import aligned
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim, Shape
from onnx_rewrite.graph.infer.common import broadcast
from onnx_rewrite.graph.infer.tensors import BROADCASTING
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.targets.relax import quotients
from onnx_rewrite.targets.relax.fusion import has_plain_dims


@node_pass(
    BROADCASTING,
    "simplify",
    fires=[
        "(float[3] x, float[2,3] z) => (y) <int64[2] s = {2, 1}> "
        "{ e = Expand(x, s) y = Add(e, z) }",
        "target relax (bool[n,1] c, float[n,m] z) => (y) "
        "{ s = Shape(z) e = Expand(c, s) n = Neg(z) y = Where(e, z, n) }",
    ],
    stays=[
        "(float[3] x, float[3] z) => (y) <int64[2] s = {2, 3}> { e = Expand(x, s) y = Add(e, z) }"
    ],
)
def drop_expand(b: Site, node: Node) -> list[Value] | None:
    """Read what an Expand reads, where the consumer broadcasts anyway and its shape stays."""
    for i, value in enumerate(node.operands):
        if (source := _unexpanded(b, value)) and node.version >= (8 if node.op in _VARIADIC else 7):
            inputs = [*node.operands[:i], source, *node.operands[i + 1 :]]
            if broadcast([each.dims for each in inputs]) == node.y.dims:
                return b.remake(node, *inputs)
    return None


_VARIADIC = ("Min", "Max", "Sum", "Mean")


def _unexpanded(b: Site, value: Value) -> Value | None:
    if fill := value.made_by("ConstantOfShape"):
        tensor = fill.attrs.get("value")
        return b.const(tensor.numpy().reshape(()) if tensor else 0, value.dtype)
    return expand.x if (expand := value.made_by("Expand")) else None


def stretched(b: Site, x: Value, shape: Sequence[Dim]) -> Value:
    """`x` with each dim that is not known to be 1 made the dim of `shape` that it broadcasts to."""
    for axis, (size, wanted) in enumerate(zip(x.dims, shape[len(shape) - x.rank :], strict=True)):
        if size in (1, wanted):
            continue
        if dims.same(size, 1) is False:
            x = b.sizes.reshape(x, [*x.dims[:axis], wanted, *x.dims[axis + 1 :]])
        else:  # either it is 1 and all indices are 0, or they count up
            x = b.Gather(x, b.ramp(wanted) * b.Cast(b.Greater(size, 1), to="int64"), axis=axis)
    return x


@node_pass(
    "Expand",
    "legalise",
    fires=[
        "(int32[n,3,1] x) => (y) <int64[2] s = {1, 4}> { y = Expand(x, s) }",
        "(float[n] x, float[m] z) => (y) { s = Shape(z) y = Expand(x, s) }",
    ],
)
def expand_to_full_shape(b: Site, node: Node) -> Value | None:
    """ONNX's Expand broadcasts both ways, and TVM's broadcast_to one way. Give it the output's
    whole shape, and an input of that rank."""
    shape, operand = node.y.dims, node.input(1)
    if operand.elements() == list(shape) and aligned(node.x, node.y):
        return None
    return expanded(b, node.x, shape)


def expanded(b: Site, x: Value, shape: Shape) -> Value:
    x = stretched(b, x, shape)
    if x.rank < len(shape):
        x = b.Unsqueeze(x, list(range(len(shape) - x.rank)))
    return x if x.shape == shape else b.Expand(x, list(shape))


_MOST_JOINED = 8


@node_pass(
    "Tile Expand",
    "legalise",
    fires=[
        "(float[1] z, float[n,8] x) => (y) <int64[2] to = {1, 8}> "
        "{ e = Expand(z, to) s = Softmax(e) y = Add(s, x) }",
        "(float[2,n] x) => (y) <int64[2] by = {1, 2}> { t = Tile(x, by) y = Neg(t) }",
        "(float[2,n] x) => (y) <int64[2] by = {9, 10}> { t = Tile(x, by) y = Neg(t) }",
    ],
    stays=["(float[2,n] x) => (y) <int64[2] by = {1, 2}> { y = Tile(x, by) }"],
)
def repeat_by_joining(b: Site, node: Node) -> Value | None:
    """A Tile or an Expand by a constant gives Relay dims of another integer type than its dynamic
    ones, and later ops fail on the mix; Relax fails on some dynamic dims. Join the copies, or
    gather where they are many."""
    causes = "mixed-index-types", "copy-with-summed-dim", "unsorted-sum", "expand-to-empty"
    if not any(defect.matches(*causes) for defect in b.defects(node)):
        return None
    x = node.x
    if x.rank < node.y.rank:
        x = b.Unsqueeze(x, list(range(node.y.rank - x.rank)))
    for axis, (size, wanted) in enumerate(zip(x.dims, node.y.dims, strict=True)):
        times = dims.exact_div(wanted, size)
        if not isinstance(times, int) or not 0 < times <= _MOST_JOINED:
            x = b.Gather(x, b.Mod(b.ramp(wanted), size), axis=axis)
        elif times > 1:
            x = b.Concat(*[x] * times, axis=axis)
    return x


@node_pass(
    f"{BROADCASTING} PRelu MatMul",
    "legalise",
    fires=[
        "(float[n,2] x, float[m,2] z) => (y) { y = Add(x, z) }",
        "(float[n,2,3] x, float[m,3,2] z) => (y) { y = MatMul(x, z) }",
    ],
    stays=["(float[n,2] x, float[n,1] z) => (y) { y = Add(x, z) }"],
)
def align_broadcast(b: Site, node: Node) -> list[Value] | None:
    """Relax broadcasts only dims that it can show to be equal or 1. Bring each operand to the
    result's dims in a way that is right for both cases."""
    kept = 2 if node.op == "MatMul" else 0
    fronts = [list(value.dims[: max(value.rank - kept, 0)]) for value in node.operands]
    if aligned(*fronts):
        return None
    front = broadcast(fronts)
    wholes = [(*front, *v.dims[len(own) :]) for v, own in zip(node.operands, fronts, strict=True)]
    inputs = list(map(stretched, [b] * len(wholes), node.operands, wholes))
    if not aligned(*(list(x.dims[: len(own)]) for x, own in zip(inputs, fronts, strict=True))):
        raise Unknown("the dims are too intricate to be stated as equal")
    return b.remake(node, *inputs)


@node_pass(
    "Concat",
    "legalise",
    fires=["(float[n,2] x, float[m,3] z) => (y) { y = Concat<axis = 1>(x, z) }"],
)
def align_concat(b: Site, node: Node) -> list[Value] | None:
    """Relax joins tensors only if it can show that their other dims are equal. Say so by
    Reshape."""
    axis, shape = node.y.axis(node.arg("axis")), node.y.dims
    # Relax fails on a Reshape that restates a dim such as n + 2, so the others take that one.
    if summed := next((x for x in node.operands if not has_plain_dims(x)), None):
        pairs = zip(summed.dims, shape, strict=True)
        shape = tuple(dim if isinstance(dim, int) else own for own, dim in pairs)
    inputs = [
        b.reshape(x, [*shape[:axis], x.dims[axis], *shape[axis + 1 :]]) for x in node.operands
    ]
    return None if inputs == node.operands else b.remake(node, *inputs)


@node_pass(
    quotients.MEETING_OPS,
    "legalise",
    fires=[
        """(float[1,1,n] x) => (y) <int64 two = {2}, int64[1] last = {2}, int64[1] zero = {0}> {
          pooled = MaxPool<kernel_shape = [2], strides = [2]>(x)
          s = Shape(x) n = Gather(s, two) half = Div(n, two) end = Unsqueeze(half, zero)
          front = Slice(x, zero, end, last) y = Add(pooled, front) }"""
    ],
)
def align_spellings(b: Site, node: Node) -> list[Value] | None:
    """Relax cannot show that a size which it divided itself equals the same size after a Conv or a
    Reshape. Reshape one operand to the dims of the other."""
    clashes = quotients.clashes(node)
    if not clashes or not b.targets.symbolic_importers:
        return None
    plainest = [min(column, key=lambda place: len(quotients.at(*place))) for column in clashes]
    restated = {}
    for column, best in zip(clashes, plainest, strict=True):
        for x, axis in column:
            if x not in restated and quotients.at(x, axis) != quotients.at(*best):
                for place in (*((x, own) for own in range(x.rank)), *plainest):
                    b.sizes.read_from(*place)
                restated[x] = b.Reshape(x, b.sizes.vector(x.dims))
    results = b.remake(node, *(restated.get(x, x) for x in node.operands))
    if quotients.clashes(b.nodes[-1]):
        raise Unknown("the dims are too intricate to be stated as equal")
    return results
