"""Follow the quotients and products that Relax leaves standing in a dim.

Its Div of two dims truncates where its Conv rounds down, it does not multiply out a product of
sums, and so it cannot cancel one in the -1 of a Reshape. So it may hold one size as two
expressions that it cannot show to be equal, and then loses the shape of an op in which they meet.
Each such step leaves a mark on the dim; dims that we know to be equal are so for Relax if their
marks are.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.analysis import Fact
from onnx_rewrite.graph.dims import Dim, Expr
from onnx_rewrite.graph.infer.tensors import BROADCASTING
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets.relax.symbolic import symbolic

Quotients = frozenset[Hashable]
Place = tuple[Value, int]  # an axis of a tensor

MEETING_OPS = f"{BROADCASTING} PRelu MatMul Concat"
_MEETING = frozenset(MEETING_OPS.split())
_PASSING = ("Reshape", "Unsqueeze", "ReduceSum")  # as in a fusion barrier
_MAKERS = frozenset({"Div", "Expand", "Flatten", "Mul", "Reshape"})
_NONE: Quotients = frozenset()

held: Fact[tuple[Quotients, ...]] = Fact("quotients", ())  # for each dim; empty if none has any


def at(value: Value, index: int) -> Quotients:
    found = held(value)
    return found[index] if found else _NONE


def _sizes(value: Value) -> Sequence[Dim]:
    """The dims that a computed shape holds, or that any other tensor has."""
    return list(value.sym.flat) if symbolic(value) and value.sym is not None else value.shape or ()


def analyse(node: Node) -> bool:
    table, can_make = held.table(node.graph.model), node.kind in _MAKERS
    if not (table or can_make):
        return False
    has_any = not node.error and (can_make or any(value in table for value in node.inputs))
    return any([held.set(y, _follow(node, y) if has_any else ()) for y in node.outputs])  # noqa: C419


def _follow(node: Node, y: Value) -> tuple[Quotients, ...]:
    found = tuple(
        _inherited(node, y, index, dim) | _made(node, y, index) if type(dim) is Expr else _NONE
        for index, dim in enumerate(_sizes(y))
    )
    return found if any(found) else ()


def _made(node: Node, y: Value, index: int) -> Quotients:
    if node.kind in ("Div", "Mul") and symbolic(y) and y.sym is not None:
        left, right = (value.elements()[0] for value in node.operands)
        if node.kind == "Mul":
            factors = [left, right]
            return (
                frozenset([("*", *factors)]) if _stands(factors) else _order(factors, left * right)
            )
        if isinstance(right, Expr) or dims.exact_div(left, right) is None or at(node.x, 0):
            return frozenset([(left, right)])
    elif node.kind == "Expand":
        count = node.input(1)
        if node.x.const and node.x.shape == (1,) and count.sym is not None and not symbolic(count):
            return frozenset([y])  # it makes up a symbol for a size that it is given as a tensor
    elif _is_worked_out(node, index):
        others = (dim for i, dim in enumerate(y.dims) if i != index and isinstance(dim, Expr))
        if any(len(dim.terms) > 1 for dim in others) or _stands(node.x.shape or ()):
            return frozenset([(node.x.shape, held(node.x), y.dims, index)])
        return _order(node.x.shape or (), y.dims[index])
    return _NONE


def _is_worked_out(node: Node, index: int) -> bool:
    """Whether the importer gets this dim of the result from the product of the operand's."""
    if node.kind != "Reshape" or symbolic(node.y):
        return node.kind == "Flatten"
    shape = node.operand("shape")
    return isinstance(shape, Value) and bool(shape.const) and shape.elements()[index] == -1


def _stands(factors: Sequence[Dim]) -> bool:
    """Whether Relax leaves their product as it is written."""
    dynamic = [dim for dim in factors if isinstance(dim, Expr)]
    return len(dynamic) > 1 and any(
        len(dim.terms) > 1 or any(atom.args for atom in dims.atoms(dim)) for dim in dynamic
    )


def _order(factors: Sequence[Dim], product: Dim) -> Quotients:
    """Within a sum, Relax tells h * w from w * h. The order that we emit has no mark."""
    kept = set(dims.symbols(product))
    parts = [part for dim in factors if (part := [s for s in dims.symbols(dim) if s in kept])]
    order = [symbol for part in parts for symbol in part]
    return _NONE if len(parts) < 2 or order == sorted(order) else frozenset([tuple(order)])


def _inherited(node: Node, y: Value, index: int, dim: Expr) -> Quotients:
    operands = node.operands
    if node.kind in ("Reshape", "Expand") and symbolic(operands[-1]):
        operands = operands[::-1]  # the dims are as the shape says them
    whole = _sizes(y)
    twin = next((value for value in operands if tuple(_sizes(value)) == tuple(whole)), None)
    if twin is not None and node.kind != "Transpose":
        return at(twin, index)
    places = [(size, at(value, i)) for value in operands for i, size in enumerate(_sizes(value))]
    alike = {quotients for size, quotients in places if size == dim}
    if len(alike) > 1:  # it may have either expression, so it matches neither
        return frozenset([(node.kind, index, *sorted(alike, key=repr))])
    symbols = set(dims.symbols(dim))
    related = (q for size, q in places if q and not symbols.isdisjoint(dims.symbols(size)))
    return alike.pop() if alike else _NONE.union(*related)


def clashes(node: Node) -> list[list[Place]]:
    """Each set of axes that must be equal here, and that Relax holds as several expressions."""
    if node.kind not in _MEETING or symbolic(node.y) or not any(map(held, node.operands)):
        return []
    tensors = [value for value in node.operands if value.shape and not symbolic(value)]
    rank = max((value.rank for value in tensors), default=0)
    axes = range(-rank, -2 if node.kind == "MatMul" else 0)
    joined = node.arg("axis") % rank - rank if node.kind == "Concat" and rank else None
    columns = (
        [(v, v.rank + axis) for v in tensors if v.rank >= -axis and type(v.dims[axis]) is Expr]
        for axis in axes
        if axis != joined
    )
    return [column for column in columns if len({at(*place) for place in column}) > 1]


def joins_alike(concat: Node) -> bool:
    """Whether each dynamic operand has the very dims of the result, but for the joined axis."""
    whole, axis = concat.y.dims, concat.y.axis(concat.arg("axis"))
    return all(
        value.static
        or (value.dims[:axis], value.dims[axis + 1 :]) == (whole[:axis], whole[axis + 1 :])
        for value in concat.operands
    )


def is_met(value: Value) -> bool:
    """Whether it may matter by which expressions Relax holds the value's dims."""
    return bool(symbolic(value)) or any(
        user.kind in _MEETING or (user.kind in _PASSING and is_met(user.y)) for user in value.uses
    )
