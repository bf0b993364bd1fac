"""Follow the quotients that Relax leaves standing in a dim.

Its Div of two dims truncates where its Conv rounds down, and it cannot cancel a sum in the -1 of a
Reshape. So it may hold one size as two expressions that it cannot show to be equal, and then loses
the shape of an op in which they meet.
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
_NONE: Quotients = frozenset()

held: Fact[tuple[Quotients, ...]] = Fact("quotients", ())  # for each dim; empty if none has any


def at(value: Value, index: int) -> Quotients:
    found = held(value)
    return found[index] if found else _NONE


def _sizes(value: Value) -> Sequence[Dim]:
    """The dims that a computed shape holds, or that any other tensor has."""
    return list(value.sym.flat) if symbolic(value) and value.sym is not None else value.shape or ()


def analyse(node: Node) -> bool:
    table, can_make = held.table(node.graph.model), node.kind in ("Div", "Reshape", "Expand")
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
    if node.kind == "Div" and symbolic(y) and y.sym is not None:
        top, bottom = (value.elements()[0] for value in node.operands)
        if isinstance(bottom, Expr) or dims.exact_div(top, bottom) is None:
            return frozenset([(top, bottom)])
    if node.kind == "Expand" and node.x.const and node.x.shape == (1,):
        count = node.input(1)
        if count.sym is not None and not symbolic(count):  # it makes up a symbol for a tensor
            return frozenset([y])
    shape = node.operand("shape") if node.kind == "Reshape" and not symbolic(y) else None
    if isinstance(shape, Value) and shape.const and shape.elements()[index] == -1:
        others = (dim for i, dim in enumerate(y.dims) if i != index and isinstance(dim, Expr))
        if any(len(dim.terms) > 1 for dim in others):
            return frozenset([(node.x.shape, y.dims, index)])
    return _NONE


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


def is_met(value: Value) -> bool:
    """Whether it may matter by which expressions Relax holds the value's dims."""
    return bool(symbolic(value)) or any(
        user.kind in _MEETING or (user.kind in _PASSING and is_met(user.y)) for user in value.uses
    )
