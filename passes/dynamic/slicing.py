"""Slice and Split where dims are dynamic, or bounds come from the data."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.infer.tensors import slice_range, slice_specs, split_sizes
from onnx_rewrite.graph.model import Node, Unknown, Value


@node_pass(
    "Slice",
    "legalise",
    since=10,
    fires=[
        "(float[n,2] x) => (y) <int64[1] a = {1}, int64[1] b = {-1}> "
        "{ s = Slice(x, a, b) y = Neg(s) }",
        "(float[4] x, int64[1] a) => (y) <int64[1] b = {-1}> { y = Slice(x, a, b) }",
    ],
)
def clamp_slice(b: Site, node: Node) -> Value | None:
    """Relax takes computed bounds to lie within the tensor, and loses the length where constant
    bounds meet a dynamic dim; Relay does not clamp a start there. Clamp them beforehand; gather
    where that is not enough."""
    if not any(defect.kind in ("need", "const") for defect in b.defects(node)):
        return None
    x = node.x
    for i, (axis, start, end, step) in enumerate(slice_specs(node)):
        found = slice_range(x.dims[axis], start, end, step)
        if found is None:
            x = b.Gather(x, _indices_from_data(b, node, i, x.dims[axis], step), axis=axis)
            continue
        if (*found, step) != (0, x.dims[axis], 1):
            x = _sliced(b, x, axis, *found, step)
    return x


def _sliced(b: Site, x: Value, axis: int, first: Any, count: Any, step: int) -> Value:
    count = b.model.equal_dims.get(count, count)
    is_constant = dims.is_static((first, count))
    # A Slice that is illegal with these very bounds would come back without end.
    is_new = b.root is None or (axis, first, first + count, step) not in slice_specs(b.root)
    if step == 1 and is_new and (isinstance(x.dims[axis], int) or not is_constant):
        part = b.slice(x, axis, first, first + count)
        if part.dims[axis] == count:  # with that length, the bounds can be shown to lie within
            return part
    return _gathered(b, x, axis, first, count, step)


def _gathered(b: Site, x: Value, axis: int, first: Any, count: Any, step: int) -> Value:
    indices = b.ramp(count) if step == 1 else b.ramp(count) * step
    return b.Gather(x, indices if first == 0 else indices + first, axis=axis)


def _indices_from_data(b: Site, node: Node, index: int, size: Any, step: Any) -> Value:
    start, end, stride = (
        b.cast(b.Gather(value, index), "int64") if value else b.const(1)
        for value in map(node.operand, ("starts", "ends", "steps"))
    )
    back = b.Cast(stride < 0, to="int64") if not isinstance(step, int) else b.const(int(step < 0))

    def clamped(bound: Value, low: Any) -> Value:
        bound, high = b.Where(bound < 0, bound + size, bound), b.Sub(size, back)
        return b.Where(bound > high, high, b.Where(bound < low, low, bound))

    return b.Range(clamped(start, 0), clamped(end, b.Neg(back)), stride)


@node_pass(
    "Split",
    "legalise",
    fires=[
        "(float[2,7] x) => (y, z) { y, z = Split<axis = 1, num_outputs = 2>(x) }",
        "(float[n] x) => (y, z) { d = Concat<axis = 0>(x, x) y, z = Split<num_outputs = 2>(d) }",
    ],
)
def split_by_slices(b: Site, node: Node) -> list[Value] | None:
    """Give a Split its sizes, or take each part by a Slice where they are dynamic or 0."""
    defects = b.defects(node)
    if all(defect.kind in ("dtype", "symbolic") for defect in defects):
        return None
    axis, sizes = node.x.axis(node.arg("axis")), split_sizes(node)
    needs_slices = any(
        defect.matches("part-folded-in-branch", "copy-with-summed-dim") for defect in defects
    )
    if dims.is_static(sizes) and 0 not in sizes and len(sizes) > 1 and not needs_slices:
        x = b.reshape(node.x, [*node.x.dims[:axis], sum(sizes), *node.x.dims[axis + 1 :]])
        if x is node.x and node.operand("split") is not None:
            raise Unknown("it has its sizes already")
        return b.multi("Split", len(sizes), x, split=sizes, axis=axis)
    parts, start = [], b.const([0]) if any(size is None for size in sizes) else None
    offset: Any = 0
    for i, size in enumerate(sizes):
        if start is None:
            parts.append(b.slice(node.x, axis, offset, offset + size))
            offset += size
        else:
            end = start + b.Gather(node.input(1), [i])
            parts.append(b.Slice(node.x, start, end, [axis]))
            start = end
    return parts
