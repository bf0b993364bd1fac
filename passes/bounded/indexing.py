"""Gathers and scatters with padded data or indices."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_rewrite.graph import dims, signs
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.padded import Padded, Padder, lowers
from onnx_rewrite.passes.parts.shaping import stack


def _from_front(p: Padder, x: Padded, axes: Sequence[int], indices: Padded) -> Padded:
    """A negative index counts from the last real element."""
    b, tensor = p.b, p.b.cast(indices.tensor, "int64")
    if signs.nonnegative(tensor):
        return Padded(tensor, indices.counts)
    sizes = [p.size(x, axis) for axis in axes]
    size = sizes[0] if len(sizes) == 1 else stack(b, sizes, 0)
    return Padded(b.Where(tensor < 0, tensor + size, tensor), indices.counts)


def _readable(p: Padder, x: Padded, axes: Sequence[int], indices: Padded) -> tuple[Value, Value]:
    """The data and the indices, such that padding reads an element that is there."""
    if any(x.counts[axis] or dims.same(x.tensor.dims[axis], 0) is not False for axis in axes):
        indices = _from_front(p, x, axes, indices)
    data = x.tensor
    for axis in axes:
        size = data.dims[axis]
        if dims.same(size, 0) is not False and size not in indices.tensor.dims:
            data = p.resized(data, axis, size + 1)
    return data, p.harmless(indices, 0)


@lowers("Gather")
def _gather(p: Padder, node: Node) -> Padded:
    x, indices, axis = p[node.x], p[node.input(1)], node.x.axis(node.arg("axis"))
    y = p.b.Gather(*_readable(p, x, [axis], indices), axis=axis)
    return Padded(y, [*x.counts[:axis], *indices.counts, *x.counts[axis + 1 :]])


@lowers("GatherND")
def _gather_nd(p: Padder, node: Node) -> Padded:
    b, x, indices, depth = p.b, p[node.x], p[node.input(1)], node.input(1).size(-1)
    if node.arg("batch_dims", 0):
        raise Unknown("it has batch dims")
    data, places = _readable(p, x, range(depth), indices)
    y = b.Gather(data, b.Squeeze(places, [places.rank - 1])) if depth == 1 else None
    return Padded(y or b.GatherND(data, places), [*indices.counts[:-1], *x.counts[depth:]])


def _within(p: Padder, x: Padded, indices: Padded, axis: int) -> Padded:
    """Indices that are no larger than the data along the other axes, as the ops demand."""
    for other in indices.axes:
        held = x.tensor.dims[other]
        if other != axis and not dims.at_most(indices.tensor.dims[other], held):
            indices = Padded(p.resized(indices.tensor, other, held), indices.counts)
    return indices


@lowers("GatherElements")
def _gather_elements(p: Padder, node: Node) -> Padded:
    x, axis = p[node.x], node.x.axis(node.arg("axis"))
    indices = _within(p, x, p[node.input(1)], axis)
    return Padded(p.b.GatherElements(*_readable(p, x, [axis], indices), axis=axis), indices.counts)


def _scattered(p: Padder, node: Node, kind: str, axis: int, *operands: Padded) -> Padded:
    """Padding is written to a spare slice at the end of the axis."""
    b, (x, indices, updates) = p.b, operands
    size = x.tensor.dims[axis]
    depth = indices.tensor.size(-1) if kind == "ScatterND" else 1
    places = _from_front(p, x, range(axis, axis + depth), indices).tensor
    mask = p.mask(indices)
    if p.taken is not None:
        mask = p.taken if mask is None else mask & p.taken
    if mask is not None:
        places = b.Where(mask, places, size if depth == 1 else [size, *[0] * (depth - 1)])
    how = {"reduction": node.attrs.get("reduction"), "axis": None if kind == "ScatterND" else axis}
    given = {name: content for name, content in how.items() if content is not None}
    y = b.op(kind, p.resized(x.tensor, axis, size + 1), places, updates.tensor, **given)
    return Padded(p.resized(y, axis, size), x.counts)


@lowers("ScatterElements")
def _scatter_elements(p: Padder, node: Node) -> Padded:
    (x, indices, updates), axis = map(p.__getitem__, node.operands), node.x.axis(node.arg("axis"))
    spread = indices.tensor.made_by("Expand")
    is_column = spread and spread.x.shape == (indices.tensor.dims[0], *[1] * (node.x.rank - 1))
    if spread and is_column and axis == 0 and node.input(1).dims[1:] == node.x.dims[1:]:
        # Whole rows, as in RoiAlign by level: an index for each, not for each of its elements.
        column = Padded(p.b.reshape(spread.x, [spread.x.dims[0], 1]), [indices.counts[0], None])
        if x.axes in ([], [0]) and updates.axes in ([], [0]):
            return _scattered(p, node, "ScatterND", 0, x, *p.alike([column, updates], [0, 0]))
    indices = _within(p, x, indices, axis)
    for other in range(node.x.rank):
        indices, updates = p.alike([indices, updates], [other] * 2)
    return _scattered(p, node, "ScatterElements", axis, x, indices, updates)


@lowers("ScatterND")
def _scatter_nd(p: Padder, node: Node) -> Padded:
    x, indices, updates = map(p.__getitem__, node.operands)
    listed, depth = node.input(1).rank - 1, node.input(1).size(-1)
    for axis in range(listed):
        indices, updates = p.alike([indices, updates], [axis] * 2)
    for axis in range(depth, node.x.rank):
        x, updates = p.alike([x, updates], [axis, axis - depth + listed])
    return _scattered(p, node, "ScatterND", 0, x, indices, updates)
