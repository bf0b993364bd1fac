"""Emit the nodes that compute a symbolic dim at run time.

There is one canonical way, whatever the target: Gather from a Shape, then + - * / on scalars.
Shape inference of any kind can follow that.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import BIAS, Atom, Dim, Expr
from onnx_rewrite.graph.emptiness import may_be_empty
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value

if TYPE_CHECKING:
    from onnx_rewrite.graph.builder import Builder


def note_sources(value: Value) -> None:
    """Remember where the value's dynamic dims can be read, unless an earlier place is known."""
    sources = value.graph.model.dim_sources
    for axis, dim in enumerate(value.shape or ()):
        if type(dim) is Expr and _is_source(value, dim):
            key = dim if dim.terms[0][0] else dim - dims.offset(dim)
            if not (key in sources and _holds(*sources[key], key, value.graph)):
                sources[key] = value, axis


def _is_source(value: Value, dim: Dim) -> bool:
    """An importer may make up a symbol for the length of a Range, unrelated to our dim."""
    return not value.made_by("Range") or dim in value.own_dims


def _holds(value: Value, axis: int, dim: Dim, graph: Graph) -> bool:
    """Whether the dim, give or take a number, can be read there from where the sweep now is."""
    producer, scope = value.producer, graph
    if producer is not None and (producer.removed or producer.passed != graph.model.sweep):
        return False
    while scope is not value.graph:
        if scope.owner is None:
            return False
        scope = scope.owner.graph
    if value.shape is None or axis >= len(value.shape):
        return False
    return value.shape[axis] == dim or isinstance(value.shape[axis] - dim, int)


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
    if -1 in operand:
        rest = dims.product(dim for dim, said in zip(target, operand, strict=True) if said != -1)
        if operand.count(-1) > 1 or may_be_empty(rest, (), True):
            return None
        if dims.product(source) // rest != target[operand.index(-1)]:
            return None
    return operand


class Sizes:
    """The part of a builder that deals in dims."""

    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self._made: dict[Any, Value] = {}
        # An index of the root's operands and the builder's values, which may be thousands.
        self._inputs: dict[Any, Value] | None = None
        self._holders: dict[Dim, Value] = {}
        self._indexed: list[Node] = []

    def as_tensor(self, value: Value, dtype: str | None) -> Value:
        return value if dtype in (None, "int64") else self.b.Cast(value, to=dtype)

    def reshape(self, x: Value, shape: Sequence[Dim]) -> Value:
        if 0 in shape:
            return self.b.full(shape, 0, x.dtype)
        operand = constant_target(x.shape, shape)
        if operand is not None:
            return self.b.Reshape(x, operand)
        # Without allowzero, a dim that turns out to be 0 would mean "as in the input".
        moved = (dim for i, dim in enumerate(shape) if (x.shape or ())[i : i + 1] != (dim,))
        needs_zero = self.b.model.opset >= 14 or any(may_be_empty(dim, (), True) for dim in moved)
        return self.b.Reshape(x, self.vector(shape), allowzero=needs_zero or None)

    def vector(self, shape: Sequence[Dim]) -> Value:
        """An int64 vector that holds these dims."""
        b, shape = self.b, tuple(shape)
        if alike := self._dynamic_inputs().get(shape):
            return b.Shape(alike)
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
            if abs(dim) >= 2**63:
                raise Unknown("a dim is too intricate to compute in int64")
            return self.b.const(dim)
        if dim not in self._made:
            self._made[dim] = self._read(dim) or self._computed(dim)
        return self._made[dim]

    def read_from(self, value: Value, axis: int) -> None:
        """Take that dim from this tensor from now on."""
        dim = value.dims[axis]
        if isinstance(dim, Expr):
            self._made[dim] = self.b.Gather(self.b.Shape(value), axis)

    def of_data(self, size: Value) -> Dim:
        """A dim whose size is this int64 scalar. A Range is the op that makes one of data."""
        return self.b.Range(0, size, 1).dims[0]

    def _dynamic_inputs(self) -> dict[Any, Value]:
        """Those that the root reads, by shape."""
        if self._inputs is None:
            operands = reversed(self.b.root.operands if self.b.root else ())
            self._inputs = {v.shape: v for v in operands if not v.producer and not v.static}
        return self._inputs

    def _holder(self, dim: Dim) -> Value | None:
        """The first of the root's operands and the builder's values from which it can be read."""
        b, count = self.b, len(self._indexed)
        values: list[Value] = []
        if not self._holders or b.nodes[count - 1 : count] != self._indexed[-1:]:
            self._holders, self._indexed = {}, []  # nodes were taken back
            values += b.root.operands if b.root else ()
        fresh = b.nodes[len(self._indexed) :]
        self._indexed += fresh
        for value in (*values, *(value for node in fresh for value in node.outputs)):
            for held in value.shape or ():
                if _is_source(value, held):
                    self._holders.setdefault(held, value)
        return self._holders.get(dim)

    def _read(self, dim: Expr) -> Value | None:
        """The dim from the Shape of a tensor that has it, unless the inputs' dims give it."""
        if dim.atom is None and all(atom.name for atom in dims.atoms(dim)):
            return None
        b, source = self.b, self.b.model.dim_sources.get(dim - dims.offset(dim))
        if source is None or not _holds(*source, dim, b.graph):
            holder = self._holder(dim)
            source = (holder, holder.dims.index(dim)) if holder else None
        if source is None:
            return None
        value, axis = source
        if value not in self._made:
            self._made[value] = b.Shape(value)
        read, gap = b.Gather(self._made[value], axis), dim - value.dims[axis]
        return read if gap == 0 else b.Add(read, gap)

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
        """With Add, Sub, Mul and Div alone.

        `infer/contents.py` knows these idioms, and reads them as the atom again.
        """
        if atom.kind == "symbol":
            raise Unknown("a dim is only known to the node itself")
        b, (p, q) = self.b, atom.args
        if atom.kind == "div":
            if dims.nonnegative(p):
                return b.Div(self.scalar(p), self.scalar(q))
            return b.Sub(b.Div(self.scalar(p + q * BIAS), self.scalar(q)), BIAS)  # Div truncates
        if atom.kind == "max":
            return b.Mul(self.scalar(p), b.Div(self.scalar(p + BIAS), BIAS))
        above = self.scalar(p + 1)
        is_one = b.Sub(b.Div(2, above), b.Mul(b.Div(1, above), 2))
        return b.Add(self.scalar(p), b.Mul(is_one, self.scalar(q - 1)))
