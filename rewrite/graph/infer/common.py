"""What the shape functions share. In their results, None stands for a dim that nothing tells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim, Expr, Shape
from onnx_rewrite.graph.model import Node, Unknown, Value

# Gives one shape for all outputs, or a list with one for each.
ShapeFunction = Callable[[Node], Any]


class Mismatch(Exception):  # noqa: N818
    """The node fails for every input."""


def registrar(table: dict[str, Any]) -> Callable[[str], Callable[[ShapeFunction], ShapeFunction]]:
    def for_ops(ops: str) -> Callable[[ShapeFunction], ShapeFunction]:
        def register(function: ShapeFunction) -> ShapeFunction:
            table.update(dict.fromkeys(ops.split(), function))
            return function

        return register

    return for_ops


def partial(operand: Any) -> list[Any]:
    """The elements of a list attribute or a 1-D operand, with None for those unknown."""
    if not isinstance(operand, Value):
        return list(operand)
    sym = operand.symbolic()
    if sym is not None and operand.dtype != "float32":
        return list(sym.flat)
    if operand.const is not None:
        return list(operand.numpy().ravel().tolist())
    count = dims.product(operand.dims)
    if not isinstance(count, int) or count > 1024:
        raise Unknown(f"the length of {operand.name!r} is not known")
    return [None] * count


def ints(node: Node, name: str) -> list[int] | None:
    """A constant operand as a list, even where the model holds a scalar."""
    found = node.arg(name)
    return found if found is None or isinstance(found, list) else [found]


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Mismatch(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def merged(a: Dim, b: Dim, what: str) -> Dim:
    """Of two dims that have to be equal, the one that says more."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise Mismatch(f"{what} differ: {a} and {b}")
    return b if isinstance(b, int) else a


def broadcast(shapes: Iterable[Sequence[Any]], node: Node | None = None) -> Shape:
    result: list[Any] = []
    for shape in shapes:
        result[:0] = [1] * (len(shape) - len(result))
        for i, dim in enumerate(shape, len(result) - len(shape)):
            held = result[i]
            if dim == 1 or dim == held:
                continue
            if held is None or dim is None:
                other = dim if held is None else held
                result[i] = other if isinstance(other, int) and other != 1 else None
                continue
            result[i] = _capped(held, dim, node) or dims.broadcast(held, dim)
            if result[i] is None:
                raise Mismatch(f"dims {held} and {dim} do not broadcast")
    return tuple(result)


def _capped(a: Dim, b: Dim, node: Node | None) -> Dim | None:
    """min(n, 512) against n, as in a table of positions: where that broadcasts, both are n."""
    for cut, whole in ((a, b), (b, a)):
        excess = whole - cut
        if isinstance(excess, Expr) and excess.atom and excess.atom.kind == "max":
            cap = whole - excess.atom.args[0]
            if isinstance(cap, int) and cap > 1:
                if node is not None and node.id >= 0 and node.graph.owner is None:
                    node.graph.model.equal_dims[cut] = whole
                return whole
    return None
