"""What an op demands of its operands, and the demands that many ops share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from onnx_rewrite.compile.guards import extents
from onnx_rewrite.compile.guards.terms import Condition, Read, Terms, any_of, at_most, equal
from onnx_rewrite.graph import dims, dtypes, signs
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Node, Value


class Demand(NamedTuple):
    condition: Condition
    complaint: Sequence[str | Dim]  # texts, and the numbers between them


class Site(NamedTuple):
    node: Node
    terms: Terms
    is_built: bool  # it is of the model that TVM gets, and not of the original


Demands = Iterator[Demand]
BY_OP: dict[str, list[Callable[[Site], Demands]]] = {}


def demanded_by(ops: str) -> Callable[[Callable[[Site], Demands]], Callable[[Site], Demands]]:
    def register(function: Callable[[Site], Demands]) -> Callable[[Site], Demands]:
        for op in ops.split():
            BY_OP.setdefault(op, []).append(function)
        return function

    return register


def shown(shape: Iterable[Dim]) -> list[str | Dim]:
    return ["[", *[part for dim in shape for part in (", ", dim)][1:], "]"]


def described(value: Value) -> list[str | Dim]:
    return [f"{value.name!r} of shape ", *shown(value.dims)]


def matching(a: Value, axes: Iterable[int], b: Value, others: Iterable[int]) -> Demands:
    for axis, other in zip(axes, others, strict=True):
        first, second = f"dim {a.axis(axis)} of ", f" must equal dim {b.axis(other)} of "
        complaint = [first, *described(a), second, *described(b)]
        yield Demand(equal(a.dims[axis], b.dims[other]), complaint)


def broadcasting(shapes: Sequence[Sequence[Dim]], complaint: Sequence[str | Dim]) -> Demands:
    for axis in range(-max(map(len, shapes), default=0), 0):
        held, *others = (shape[axis] for shape in shapes if len(shape) >= -axis)
        for dim in others:
            if not (_is_part(dim, held) or _is_part(held, dim)):
                yield Demand(any_of(equal(held, dim), equal(held, 1), equal(dim, 1)), complaint)
            joint = dims.broadcast(held, dim)
            held = held if joint is None else joint


def _is_part(dim: Dim, joint: Dim) -> bool:
    """Of a broadcast that an earlier node has made, and has had checked."""
    atom = None if isinstance(joint, int) else joint.atom
    return bool(atom and atom.kind == "broadcast" and dim in atom.args)


def stretching(value: Value, shape: Sequence[Dim]) -> Demands:
    """Broadcasting one way."""
    complaint = [*described(value), " does not broadcast to ", *shown(shape)]
    for dim, whole in zip(reversed(value.dims), reversed(shape), strict=False):
        yield Demand(any_of(equal(dim, whole), equal(dim, 1)), complaint)


def within(
    site: Site, value: Value, low: Dim, high: Dim, what: str, column: int = 0, columns: int = 1
) -> Demands:
    """Every element, or each in one column of rows of `columns`. `what` has a {} for the number."""
    before, after = what.split("{}", 1)
    tail = [f"{after}; it must be from ", low, " to ", high]
    if 0 in value.dims or extents.of(value).is_within(low, high):
        return
    if value.const is not None:
        own = value.numpy().reshape(-1, columns)[:, column]
        ends: Sequence[Dim] = int(own.min()), int(own.max())
    else:
        ends = (extents.exact(value) if columns == 1 else None) or ()
    for end in ends:
        yield Demand(at_most(low, end), [before, end, *tail])
        yield Demand(at_most(end, high), [before, end, *tail])
    if not ends:
        place = site.terms.computed(Read(value), column, columns, low, high, "o")
        yield Demand(equal(place, -1), [before, site.terms.element(value, place), *tail])


def indexing(
    site: Site, indices: Value, data: Value, axis: int, column: int = 0, columns: int = 1
) -> Demands:
    size = data.dims[axis]
    # Where the rewrite has counted the indices from the front, TVM takes no negative one.
    low = 0 if site.is_built and signs.nonnegative(indices) else -size
    what = f"the index {{}} in {indices.name!r} is outside dim {data.axis(axis)} of {data.name!r}"
    return within(site, indices, low, size - 1, what, column, columns)


def making(site: Site, shape: Sequence[Dim], dtype: str) -> Demands:
    """The shape of a result."""
    for dim in shape:
        yield Demand(at_most(0, dim), ["its result would have the shape ", *shown(shape)])
    if any(map(site.terms.depends_on_data, shape)):
        size = site.terms.computed(dtypes.BITS.get(dtype, 8) // 8, *shape, *"*" * len(shape))
        complaint = ["its result of shape ", *shown(shape), " would not fit in memory"]
        yield Demand(at_most(size, site.terms.computed("m")), complaint)
