"""Give shape operands the plainest computation that both importers take."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.copying import copy_node
from onnx_rewrite.graph.infer.common import broadcast, partial
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.sizes import constant_target
from onnx_rewrite.passes.dynamic.broadcasting import expanded
from onnx_rewrite.targets.erasure import erased
from onnx_rewrite.targets.relax.symbolic import symbolic

_SHAPE_OF_X = "s = Shape(x) n = Gather(s, zero) n1 = Unsqueeze(n, axis)"
_INDICES = "int64 zero = {0}, int64[1] axis = {0}"


@node_pass(
    "Reshape",
    "simplify",
    fires=[
        f"""(float[n,4,6] x) => (y) <{_INDICES}, int64[1] rest = {{-1}}> {{
          {_SHAPE_OF_X} to = Concat<axis = 0>(n1, rest) y = Reshape(x, to) }}"""
    ],
    stays=["(float[n,m] x, float[m,n] z) => (y) { s = Shape(z) y = Reshape(x, s) }"],
)
def reshape_by_constant(b: Site, node: Node) -> list[Value] | None:
    """Say a Reshape's shape as a constant: numbers, 0 for a dim that stays, and -1 for one
    other."""
    shape = node.operand("shape")
    if not isinstance(shape, Value) or (
        shape.const and node.x.static and "allowzero" not in node.attrs
    ):
        return None
    if any(item is None for item in partial(shape)) and not set(node.y.own_dims).isdisjoint(
        node.y.dims
    ):
        raise Unknown("the data decides the shape")
    operand = constant_target(node.x.shape, node.y.dims)
    if operand is None or (
        shape.const and node.arg("shape") == operand and not node.arg("allowzero")
    ):
        return None
    return b.remake(node, shape=operand, allowzero=None)


@node_pass(
    "Reshape Expand ConstantOfShape Tile Slice",
    "simplify",
    fires=[
        """(float[n,1] x, float[n,m] z) => (y) {
          s = Shape(z) small = Cast<to = 6>(s) back = Cast<to = 7>(small) y = Expand(x, back) }"""
    ],
)
def rebuild_shape_operand(b: Site, node: Node) -> list[Value] | None:
    """Compute a dynamic shape straight from the dims that it holds, in place of a detour through
    casts, comparisons and the like."""
    first = 0 if node.op == "ConstantOfShape" else 1
    operands = node.inputs[first:]
    if not any(value and value.sym is not None and not symbolic(value) for value in operands):
        return None
    return b.remake(node, *node.inputs[:first], *(v and v.elements() for v in operands))


@node_pass(
    "Reshape",
    "legalise",
    fires=[
        f"""(float[m,n,6] z, float[n] x) => (y) <{_INDICES}, int64[2] rest = {{-1, 3}}> {{
          {_SHAPE_OF_X} to = Concat<axis = 0>(n1, rest)
          twice = Concat<axis = 0>(z, z) y = Reshape(twice, to) }}"""
    ],
)
def spell_out_reshape(b: Site, node: Node) -> Value | None:
    """Work out the 0 and -1 in a computed shape, where Relax may lose track of them."""
    shape = node.operand("shape")
    if not isinstance(shape, Value) or shape.elements() == list(node.y.dims) or shape.const:
        return None
    return b.sizes.reshape(node.x, node.y.dims)


@node_pass(
    "Reshape Expand ConstantOfShape",
    "legalise",
    fires=[
        """(float[n] x) => (y) <int64[1] four = {4}> {
          s = Shape(x) over = Mod(s, four) short = Sub(four, over) missing = Mod(short, four)
          zeros = ConstantOfShape(missing) y = Concat<axis = 0>(x, zeros) }"""
    ],
)
def compute_shape_plainly(b: Site, node: Node) -> list[Value] | None:
    """Relax takes a shape only from + - * / of dims. Say one that a Mod or the like has made in
    those."""
    causes = "reshape-to-data", "expand-to-data", "fill-shape-from-data"
    index = 0 if node.op == "ConstantOfShape" else 1
    operand = node.input(index)
    if symbolic(operand) or operand.const or not any(d.matches(*causes) for d in b.defects(node)):
        return None
    plain = b.value(operand.elements())
    return b.remake(node, *node.inputs[:index], plain) if symbolic(plain) else None


@node_pass(
    "Reshape Expand ConstantOfShape Tile",
    "legalise",
    fires=[
        """(float[2,6] x, bool[1] wide) => (y) <int64[2] a = {0, -1}, int64[2] b = {-1, 2}> {
          to = Where(wide, a, b) y = Reshape(x, to) }""",
        "(int64[2] s) => (y) <int64 one = {1}> "
        "{ t = Add(s, one) y = ConstantOfShape<value = float[1] {2}>(t) }",
    ],
)
def read_shape_from_data(b: Site, node: Node) -> list[Value] | None:
    """Relax cannot take a shape from a tensor's values, but it can from the length of a Range. So
    make a Range of each size that the data decides."""
    index = 0 if node.op == "ConstantOfShape" else 1
    operand = node.input(index)
    items: list[Any] = partial(operand)
    is_computed = not symbolic(operand) and operand.const is None and (not items or None in items)
    if not is_computed or not any(defect.kind in ("need", "const") for defect in b.defects(node)):
        return None
    if node.op == "Reshape":
        operand = _resolved(b, node, operand, len(items))
        items = [None if dim in node.y.own_dims else dim for dim in node.y.dims]
    shape = [
        b.sizes.of_data(b.Gather(operand, i)) if item is None else item
        for i, item in enumerate(items)
    ]
    if node.op == "Expand":
        return [expanded(b, node.x, broadcast([node.x.dims, shape]))]
    return b.remake(node, *node.inputs[:index], shape)


def _resolved(b: Site, node: Node, shape: Value, rank: int) -> Value:
    """The shape of a Reshape with its 0 and -1 worked out at run time."""
    if not node.arg("allowzero"):
        shape = b.Where(b.Equal(shape, 0), [*node.x.dims, *[0] * rank][:rank], shape)
    rest = b.Abs(b.ReduceProd(shape))
    divisor = b.Where(b.Equal(rest, 0), 1, rest)
    return b.Where(b.Equal(shape, -1), b.Div([dims.product(node.x.dims)], divisor), shape)


def as_tensor(b: Site, value: Value) -> Value:
    if symbolic(value) == "dim":
        return b.Squeeze(as_tensor(b, b.Unsqueeze(value, [0])), [0])
    if not symbolic(value):
        return value
    tensor = b.Cast(value, to="int64")
    if any(defect.kind == "symbolic" for defect in b.defects(b.nodes[-1])):  # before Relax 0.27
        return b.Reshape(value, value.sizes)
    return tensor


@node_pass(
    "*",
    "legalise",
    fires=[
        "(float[n,2] x) => (y) { y = Shape(x) }",
        "(float[n] x) => (y) <int64 zero = {0}> "
        "{ s = Shape(x) n = Gather(s, zero) f = Cast<to = 1>(n) y = Div(x, f) }",
    ],
)
def make_tensor_of_shape(b: Site, node: Node) -> list[Value] | None:
    """Relax keeps a computed shape symbolic, and only a Cast makes a tensor of it. Put one before
    an op that computes with the shape, and before an output."""
    if _is_unrolled(b, node) or not any(defect.kind == "symbolic" for defect in b.defects(node)):
        return None
    if symbolic(node.y) and node.y.is_output:
        return [as_tensor(b, value) for value in b.remake(node)]
    names = b.targets.shape_operands(node.kind)
    kept = {node.schema.inputs.index(n) for n in names if node.schema and n in node.schema.inputs}
    for spared in (kept, set()):
        inputs = [
            v if v is None or i in spared else as_tensor(b, v) for i, v in enumerate(node.inputs)
        ]
        if inputs != node.inputs:
            return _with_inputs(b, node, inputs)
    return None


def _is_unrolled(b: Site, node: Node) -> bool:
    """Or else it is for Relay, which has rules of its own for the operands of control flow."""
    return bool(node.subgraphs) and not b.targets.is_build_target


def _with_inputs(b: Site, node: Node, inputs: list[Value | None]) -> list[Value]:
    return copy_node(b, node, inputs) if node.subgraphs else b.remake(node, *inputs)


@node_pass(
    "*",
    "legalise",
    fires=[
        """(float[n] x) => (y) <int64 zero = {0}, int64 one = {1}> {
          s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one)
          f = Cast<to = 1>(r) y = Add(x, f) }"""
    ],
)
def restate_dims(b: Site, node: Node) -> list[Value] | None:
    """Remind an importer by a Reshape of dims that it has lost track of: Relax after a Range,
    Relay after any op with a computed shape."""
    if _is_unrolled(b, node) or not any(erased(value) for value in node.operands):
        return None
    defects = b.defects(node)
    symbolic_importers = b.targets.symbolic_importers
    for by_shape in (True, False):
        lost = {d.importer for d in defects if (d.importer in symbolic_importers) == by_shape}
        inputs = [
            _restated(b, v, by_shape) if v and not lost.isdisjoint(erased(v)) else v
            for v in node.inputs
        ]
        if inputs != node.inputs:
            results = _with_inputs(b, node, inputs)
            left = (defect for defect in b.defects(b.nodes[-1]) if defect in defects)
            if by_shape or not any(defect.importer in lost for defect in left):
                return results
    return None


def _restated(b: Site, x: Value, by_shape: bool) -> Value:
    return b.Reshape(x, b.sizes.vector(x.dims) if by_shape else constant_target(x.dims, x.dims))
