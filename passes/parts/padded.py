"""A tensor padded to an upper bound, and the steps that all ops on one share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from onnx_rewrite.engine.rule import Site
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.dims import Dim, Expr
from onnx_rewrite.graph.infer import infer
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value
from onnx_rewrite.passes.parts.bounds import upper
from onnx_rewrite.passes.parts.indices import positions
from onnx_rewrite.passes.parts.precision import select
from onnx_rewrite.passes.parts.subgraphs import guard, inlined

Counts = Sequence[Value | None]


class Padded(NamedTuple):
    """Along an axis with a count, an int64 scalar, only that many elements are real. The others
    hold anything, even NaN, so they are masked wherever they could reach a real one."""

    tensor: Value
    counts: Counts

    @classmethod
    def whole(cls, tensor: Value) -> Padded:
        return cls(tensor, [None] * len(tensor.shape or ()))

    @property
    def axes(self) -> list[int]:
        return [axis for axis, count in enumerate(self.counts) if count is not None]

    def along(self, axis: int, tensor: Value, count: Value | None) -> Padded:
        """Another tensor that differs from this one along that axis alone."""
        return Padded(tensor, [*self.counts[:axis], count, *self.counts[axis + 1 :]])


# Gives the node's results from its padded operands. Raising Unknown leaves the node as it is.
Lowering = Callable[["Padder", Node], "Padded | Sequence[Padded]"]
LOWERINGS: dict[str, Lowering] = {}


def lowers(ops: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(ops.split(), function))
        return function

    return register


class Padder:
    """What is known of one model's padded values. `b` is the builder of the node at hand."""

    def __init__(self, b: Site, wants: Callable[[Padder, Node], bool] = lambda *_: False) -> None:
        self.b = b
        self.wants = wants
        self.padded: dict[Value, Padded] = {}  # by the value of true size that each stands for
        self.bounds: dict[Dim, Dim] = {}  # by the true size
        self.at_true_size: set[Value] = set()  # see `bounded/true_sizes.py`
        self.taken: Value | None = None  # inside a branch, whether its turn has come

    def __getitem__(self, value: Value) -> Padded:
        return self.padded.get(value) or Padded.whole(value)

    def lower(self, node: Node) -> list[Padded]:
        if node.kind not in LOWERINGS or node.error:
            raise Unknown(f"{node.kind} takes no padded tensors")
        start, made = len(self.b.nodes), LOWERINGS[node.kind](self, node)
        results = [made] if isinstance(made, Padded) else list(made)
        if any(map(is_read, node.outputs[len(results) :])):
            raise Unknown("a further output of it is read")
        results = [self._settled(*pair) for pair in zip(node.outputs, results, strict=False)]
        if failed := next((each for each in self.b.nodes[start:] if each.error), None):
            raise Unknown(f"the padded {failed.kind} cannot run: {failed.error}")
        return results

    def _settled(self, value: Value, result: Padded) -> Padded:
        """Without the counts that inference can tell. The value learns the result's other dims."""
        if result.tensor.shape is None:
            return result
        if value.shape is None or value.rank != result.tensor.rank:
            value.shape = tuple(map(value.unknown_dim, range(result.tensor.rank)))
        for axis in result.axes:
            dim = value.dims[axis]
            if all(atom.name for atom in dims.symbols(dim)):
                result = result.along(axis, self.resized(result.tensor, axis, dim), None)
            else:
                self.bounds.setdefault(dim, result.tensor.dims[axis])
        triples = zip(value.dims, result.tensor.dims, result.counts, strict=True)
        value.shape = tuple(held if count is None else true for true, held, count in triples)
        return result

    def run(self, graph: Graph, inputs: Sequence[Value], taken: Value | None) -> list[Value]:
        """The results of a copy of the graph that cannot fail where it is not `taken`. They are
        of true size, and may stand for padded ones."""
        b, outer = self.b, self.taken
        self.taken = outer if taken is None else taken if outer is None else outer & taken
        try:
            start = len(b.nodes)
            results = inlined(b, graph, inputs)
            copies, b.nodes[start:] = b.nodes[start:], []
            for node in copies:
                self._run(node)
        finally:
            self.taken = outer
        return results

    def _run(self, node: Node) -> None:
        if self.padded:
            node.inputs = [v and (v if self[v].axes else self[v].tensor) for v in node.inputs]
            infer(node)
        if self.wants(self, node):
            for value, result in zip(node.outputs, self.lower(node), strict=False):
                self.padded[value] = result
                if value.sym is not None and result.tensor.const is None:
                    result.tensor.sym = value.sym
            return
        if self.taken is not None:
            guard(self.b, node, self.taken)
        self.b.nodes.append(node)

    def depends(self, dim: Any) -> bool:
        """Whether the dim is one that we pad, or is computed from one."""
        return isinstance(dim, Expr) and (
            dim in self.bounds
            or any(
                dims.of_atom(atom) in self.bounds or any(map(self.depends, atom.args))
                for atom in dims.atoms(dim)
            )
        )

    def bound(self, dim: Dim) -> Dim:
        """What to pad that dim to."""
        if isinstance(dim, int) or not self.depends(dim):
            return dim
        if dim in self.bounds:
            return self.bounds[dim]
        if upper(dim) < math.inf:
            return int(upper(dim))
        total: Dim = 0
        for monomial, factor in dim.terms:
            parts = [dims.of_atom(atom) for atom in monomial]
            if factor > 0 or not any(map(self.depends, parts)):
                total += factor * dims.product(map(self._atom_bound, parts))
            elif any(dims.bounds(part)[0] < 0 for part in parts):
                raise Unknown(f"nothing bounds the size {dim}")
        return dims.maximum(total, 0)

    def _atom_bound(self, part: Expr) -> Dim:
        atom = part.atom
        if atom is None or not atom.args or part in self.bounds or not self.depends(part):
            return self.bounds.get(part, part)
        first, second = atom.args
        if atom.kind != "div":
            return dims.maximum(self.bound(first), self.bound(second))
        return self.bound(first) // second if isinstance(second, int) else self.bound(first)

    def size(self, x: Padded, axis: int) -> Value:
        """The true size along the axis."""
        return x.counts[axis] or self.b.value(x.tensor.dims[axis])

    def mask(self, x: Padded, axes: Iterable[int] | None = None) -> Value | None:
        """True at the real elements, and of the tensor's rank. None if all are real."""
        wanted = x.axes if axes is None else [axis for axis in axes if x.counts[axis]]
        masks = [
            positions(self.b, x.tensor.dims[axis], axis, x.tensor.rank) < x.counts[axis]
            for axis in wanted
        ]
        return functools.reduce(self.b.And, masks) if masks else None

    def filled(self, x: Padded, fill: Any, axes: Iterable[int] | None = None) -> Value:
        mask = self.mask(x, axes)
        return x.tensor if mask is None else select(self.b, mask, x.tensor, fill)

    def harmless(self, x: Padded, fill: int) -> Value:
        """An index or a divisor that is `fill` wherever the model would not have used it."""
        tensor = self.filled(x, fill)
        return tensor if self.taken is None else select(self.b, self.taken, tensor, fill)

    def resized(self, tensor: Value, axis: int, size: Dim) -> Value:
        """With more padding along the axis, or less."""
        b, held = self.b, tensor.dims[axis]
        if held == size:
            return tensor
        if isinstance(size, int) and isinstance(held, Expr):
            spare = b.full([*tensor.dims[:axis], 1, *tensor.dims[axis + 1 :]], 0, tensor.dtype)
            places = b.Min(b.ramp(size), held)
            return b.Gather(b.Concat(tensor, spare, axis=axis), places, axis=axis)
        if not dims.at_most(size, held):
            more = size - held if dims.at_most(held, size) else size
            shape = [*tensor.dims[:axis], more, *tensor.dims[axis + 1 :]]
            zeros = b.full(shape, 0, tensor.dtype)
            tensor = zeros if held == 0 else b.Concat(tensor, zeros, axis=axis)
        if tensor.dims[axis] == size:
            return tensor
        if tensor.static and isinstance(size, int):
            return b.slice(tensor, axis, 0, size)
        return b.Gather(tensor, b.ramp(size), axis=axis)

    def at_most(self, x: Padded, axis: int) -> Padded:
        """Static along the axis, if the user has given its dynamic dim a bound."""
        most = upper(x.tensor.dims[axis])
        if most == math.inf or most == x.tensor.dims[axis]:
            return x
        return x.along(axis, self.resized(x.tensor, axis, int(most)), self.size(x, axis))

    def alike(self, operands: Sequence[Padded], axes: Sequence[int]) -> list[Padded]:
        """Operands whose true sizes are equal, each along its own axis, padded equally."""
        pairs = list(zip(operands, axes, strict=True))
        whole = [x.tensor.dims[axis] for x, axis in pairs if x.counts[axis] is None]
        size = whole[0] if whole else least(x.tensor.dims[axis] for x, axis in pairs)
        count = None if whole else operands[0].counts[axes[0]]
        return [
            x.along(axis, self.resized(x.tensor, axis, size), count) if x.counts[axis] else x
            for x, axis in pairs
        ]

    def compact(self, mask: Value) -> tuple[Value, Value]:
        """The places of a vector with the true ones first, in order; and how many those are."""
        b = self.b
        flags, places = b.cast(mask, "int64"), b.ramp(mask.dims[0])
        count, so_far = b.ReduceSum(flags, keepdims=0), b.CumSum(flags, 0)
        goals = b.Where(mask, so_far - 1, places - so_far + count)
        return b.ScatterElements(b.full(mask.dims, 0, "int64"), goals, places), count

    def either(self, condition: Value, yes: Padded, no: Padded) -> Padded:
        """One of two tensors, which may differ in size, by a scalar condition."""
        b = self.b
        if yes.tensor.rank != no.tensor.rank:
            raise Unknown("the rank of a result depends on the condition")
        if yes == no:
            return yes
        tensors = [x.tensor for x in (yes, no) if 0 not in x.tensor.dims] or [yes.tensor]
        counts: list[Value | None] = []
        for axis, held in enumerate(zip(yes.tensor.dims, no.tensor.dims, strict=True)):
            if held[0] == held[1] and yes.counts[axis] is no.counts[axis]:
                counts.append(yes.counts[axis])
                continue
            counts.append(b.Where(condition, self.size(yes, axis), self.size(no, axis)))
            tensors = [self.resized(tensor, axis, greatest(held)) for tensor in tensors]
        return Padded(select(b, condition, *tensors) if len(tensors) == 2 else tensors[0], counts)

    def trimmed(self, x: Padded) -> Value:
        """At its true size."""
        tensor = x.tensor
        for axis in x.axes:
            tensor = self.b.Gather(tensor, self.b.Range(0, x.counts[axis], 1), axis=axis)
        return tensor


def is_read(value: Value) -> bool:
    """A copy that is not in the graph yet has no name, and does not know its readers."""
    return value.used or (value.producer is not None and value.producer.id < 0)


def least(bounds: Iterable[Dim]) -> Dim:
    """Of bounds that all hold, the one that is best to pad to."""
    listed = list(bounds)
    return min((bound for bound in listed if isinstance(bound, int)), default=listed[0])


def greatest(bounds: Iterable[Dim]) -> Dim:
    return functools.reduce(dims.maximum, bounds)


def extreme(dtype: str, is_lowest: bool) -> Any:
    if dtypes.is_float(dtype):
        return -math.inf if is_lowest else math.inf
    return (0, 1)[not is_lowest] if dtype == "bool" else dtypes.int_range(dtype)[not is_lowest]
