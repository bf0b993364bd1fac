"""Turn symbolic dims back into nodes, in the plain forms that both importers take."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Atom, Dim, Expr
from onnx_rewrite.graph.model import Graph, Unknown, Value

if TYPE_CHECKING:
    from onnx_rewrite.graph.builder import Builder

_BIAS = 2**32  # larger than any difference of dims


def note_homes(value: Value) -> None:
    """Remember where the value's dynamic dims can be read, unless an earlier place is known."""
    homes = value.graph.model.homes
    for axis, dim in enumerate(value.shape or ()):
        if type(dim) is Expr and not (dim in homes and _holds(*homes[dim], dim, value.graph)):
            homes[dim] = value, axis


def _holds(value: Value, axis: int, dim: Dim, graph: Graph) -> bool:
    """Whether the dim can be read from the value, at the place that the sweep has come to."""
    producer, scope = value.producer, graph
    if producer is not None and (producer.removed or producer.passed != graph.model.sweep):
        return False
    while scope is not value.graph:
        if scope.owner is None:
            return False
        scope = scope.owner.graph
    return value.shape is not None and value.shape[axis : axis + 1] == (dim,)


def constant_target(source: Sequence[Dim] | None, target: Sequence[Dim]) -> list[int] | None:
    """A constant shape operand, with 0 and -1, that reshapes `source` to `target`."""
    if source is None:
        return [dim for dim in target if isinstance(dim, int)] if dims.is_static(target) else None
    operand = [
        dim if isinstance(dim, int) else 0 if source[i : i + 1] == (dim,) else -1
        for i, dim in enumerate(target)
    ]
    if 0 in target:  # would be read as "copy", and would leave -1 undefined
        return None
    return operand if operand.count(-1) <= 1 else None


class Sizes:
    """The part of a builder that deals in dims."""

    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self._made: dict[Any, Value] = {}

    def as_tensor(self, value: Value, dtype: str | None) -> Value:
        return value if dtype in (None, "int64") else self.b.Cast(value, to=dtype)

    def reshape(self, x: Value, shape: Sequence[Dim]) -> Value:
        if 0 in shape:
            return self.b.full(shape, 0, x.dtype)
        operand = constant_target(x.shape, shape)
        return self.b.Reshape(x, self.vector(shape) if operand is None else operand)

    def vector(self, shape: Sequence[Dim]) -> Value:
        """An int64 vector that holds these dims."""
        b, shape = self.b, tuple(shape)
        for value in self._nearby():
            if value.shape == shape and not value.static and value.graph.inputs.count(value):
                return b.Shape(value)
        parts: list[Any] = []
        for dim in shape:
            if isinstance(dim, Expr):
                parts.append(b.Unsqueeze(self.scalar(dim), [0]))
            elif parts and isinstance(parts[-1], list):
                parts[-1].append(dim)
            else:
                parts.append([dim])
        values = [b.value(part, "int64") for part in parts or [[]]]
        return values[0] if len(values) == 1 else b.Concat(*values, axis=0)

    def scalar(self, dim: Dim) -> Value:
        if isinstance(dim, int):
            return self.b.const(dim)
        if dim not in self._made:
            self._made[dim] = self._read(dim) or self._computed(dim)
        return self._made[dim]

    def _nearby(self) -> Iterator[Value]:
        b = self.b
        yield from b.root.operands if b.root else ()
        yield from (value for node in b.nodes for value in node.outputs)

    def _read(self, dim: Expr) -> Value | None:
        """The dim from the Shape of a tensor that has it, unless the inputs' dims give it."""
        if dim.atom is None and all(atom.name for atom in dims.atoms(dim)):
            return None
        b, home = self.b, self.b.model.homes.get(dim)
        if home is None or not _holds(*home, dim, b.graph):
            near = (value for value in self._nearby() if dim in (value.shape or ()))
            home = next(((value, value.dims.index(dim)) for value in near), None)
        if home is None:
            return None
        if home[0] not in self._made:
            self._made[home[0]] = b.Shape(home[0])
        return b.Gather(self._made[home[0]], home[1])

    def _computed(self, dim: Expr) -> Value:
        if dim.atom is not None:
            return self._operation(dim.atom)
        total: Value | None = None
        for monomial, factor in sorted(dim.terms, key=lambda term: (term[1] < 0, not term[0])):
            factors = [self.scalar(dims.of_atom(atom)) for atom in monomial]
            scale = factor if total is None else abs(factor)
            if scale != 1 or not factors:
                factors.append(self.scalar(scale))
            term = functools.reduce(self.b.Mul, factors)
            total = (
                term if total is None else self.b.op("Add" if factor > 0 else "Sub", total, term)
            )
        return total or self.scalar(0)

    def _operation(self, atom: Atom) -> Value:
        """With Add, Sub, Mul and Div alone: all that Relax can do to a dim."""
        if atom.kind == "symbol":
            raise Unknown("a dim is only known to the node itself")
        b, (p, q) = self.b, atom.args
        if atom.kind == "div":
            if dims.nonnegative(p):
                return b.Div(self.scalar(p), self.scalar(q))
            return b.Sub(b.Div(self.scalar(p + q * _BIAS), self.scalar(q)), _BIAS)  # Div truncates
        if atom.kind == "broadcast":
            next_up = self.scalar(p + 1)
            is_one = b.Sub(b.Div(2, next_up), b.Mul(b.Div(1, next_up), 2))
            return b.Add(self.scalar(p), b.Mul(is_one, self.scalar(q - 1)))
        excess = b.Mul(self.scalar(p - q), b.Div(self.scalar(p - q + _BIAS), _BIAS))
        return (
            b.Add(self.scalar(q), excess) if atom.kind == "max" else b.Sub(self.scalar(p), excess)
        )
