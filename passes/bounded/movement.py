"""Ops that move the elements of padded tensors, or read or use their sizes."""

from __future__ import annotations

import functools
import math

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer.common import ints, partial
from onnx_rewrite.graph.infer.tensors import pad_widths, permutation, shape_span, slice_specs
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.bounded.arithmetic import broadcast, only_first
from onnx_rewrite.passes.parts.bounds import largest
from onnx_rewrite.passes.parts.indices import clamp, positions
from onnx_rewrite.passes.parts.padded import Padded, Padder, least, lowers
from onnx_rewrite.passes.parts.shaping import concat, flattened, stack


@lowers("Shape")
def _shape(p: Padder, node: Node) -> Padded:
    sizes = [p.size(p[node.x], axis) for axis in range(node.x.rank)[shape_span(node)]]
    return Padded.whole(stack(p.b, sizes, 0) if sizes else p.b.const([]))


@lowers("Size")
def _size(p: Padder, node: Node) -> Padded:
    sizes = [p.size(p[node.x], axis) for axis in range(node.x.rank)]
    return Padded.whole(functools.reduce(p.b.Mul, sizes))


@lowers("Transpose")
def _transpose(p: Padder, node: Node) -> Padded:
    x, perm = p[node.x], permutation(node)
    return Padded(p.b.transpose(x.tensor, perm), [x.counts[axis] for axis in perm])


@lowers("Unsqueeze")
def _unsqueeze(p: Padder, node: Node) -> Padded:
    x = only_first(p, node)
    counts = list(x.counts)
    for axis in sorted(map(node.y.axis, ints(node, "axes") or ())):
        counts.insert(axis, None)
    return Padded(p.b.remake(node, x.tensor)[0], counts)


@lowers("Squeeze")
def _squeeze(p: Padder, node: Node) -> Padded:
    x = only_first(p, node)
    if not (axes := [node.x.axis(axis) for axis in ints(node, "axes") or ()]):
        raise Unknown("its rank depends on the data")
    tensor = functools.reduce(lambda each, axis: p.resized(each, axis, 1), axes, x.tensor)
    counts = [count for axis, count in enumerate(x.counts) if axis not in axes]
    return Padded(p.b.Squeeze(tensor, axes), counts)


def _others(p: Padder, x: Padded, axes: range) -> Value:
    return functools.reduce(p.b.Mul, [p.size(x, axis) for axis in axes], p.b.const(1))


def as_vector(p: Padder, x: Padded) -> Padded:
    b, vector, mask = p.b, flattened(p.b, x.tensor), p.mask(x)
    if mask is None:
        return Padded.whole(vector)
    if len(x.axes) == 1 and dims.product(x.tensor.dims[: x.axes[0]]) == 1:
        return Padded(vector, [_others(p, x, range(x.tensor.rank))])
    places, count = p.compact(flattened(b, b.Expand(mask, list(x.tensor.dims))))
    return Padded(b.Gather(vector, places), [count])


@lowers("Reshape Flatten")
def _reshape(p: Padder, node: Node) -> Padded:
    b, x, target = p.b, p[node.x], list(node.y.dims)
    kept = [axis for axis, dim in enumerate(node.x.dims) if dim != 1]
    if [node.x.dims[axis] for axis in kept] == [dim for dim in target if dim != 1]:
        origins = iter(kept)
        axes = [None if dim == 1 else next(origins) for dim in target]
        shape = [1 if axis is None else x.tensor.dims[axis] for axis in axes]
        counts = [None if axis is None else x.counts[axis] for axis in axes]
        return Padded(b.reshape(x.tensor, shape), counts)
    padded = [i for i, dim in enumerate(target) if p.depends(dim) or dim in node.y.own_dims]
    if not padded:
        flat = as_vector(p, x).tensor
        return Padded.whole(b.reshape(p.resized(flat, 0, dims.product(target)), target))
    axis, *more = padded
    before, after = dims.product(target[:axis]), dims.product(target[axis + 1 :])
    if more or not isinstance(before * after, int) or before * after == 0:
        raise Unknown("several dims of its result are dynamic")
    if len(x.axes) == 1 and dims.product(x.tensor.dims[: x.axes[0]]) == before:
        behind = range(x.axes[0], x.tensor.rank)
        rows = b.reshape(x.tensor, [before, dims.product(x.tensor.dims[behind.start :])])
        total = _others(p, x, behind)
    else:
        vector = as_vector(p, x)
        total, width = p.size(vector, 0) / before, vector.tensor.dims[0] // before
        places = positions(b, before, 0, 2) * total + b.ramp(width)
        rows = b.Gather(vector.tensor, places)
    target[axis] = rows.dims[1] // after
    tensor = b.reshape(p.resized(rows, 1, target[axis] * after), target)
    return Padded.whole(tensor).along(axis, tensor, total if after == 1 else total / after)


def _stated(p: Padder, shape: Value) -> tuple[list[Dim], list[Value | None]]:
    """The bounds and counts of a shape operand."""
    sizes = shape.elements()
    counts = [p.b.Gather(shape, i) if p.depends(dim) else None for i, dim in enumerate(sizes)]
    return [p.bound(dim) for dim in sizes], counts


@lowers("ConstantOfShape")
def _constant_of_shape(p: Padder, node: Node) -> Padded:
    bounds, counts = _stated(p, node.x)
    return Padded(p.b.remake(node, bounds)[0], counts)


@lowers("Expand")
def _expand(p: Padder, node: Node) -> Padded:
    b, (bounds, counts) = p.b, _stated(p, node.input(1))
    frame = Padded(b.full(bounds, 0, "bool"), counts)  # only its dims are read
    shapes = [node.x.dims, node.input(1).elements()]
    (tensor, framed), counts = broadcast(p, [p[node.x], frame], shapes)
    return Padded(b.Expand(tensor, list(framed.dims)), counts)


@lowers("Range")
def _range(p: Padder, node: Node) -> Padded:
    b, (start, limit, delta) = p.b, (p.b.reshape(value, []) for value in node.operands)
    (step,) = node.input(2).elements()
    if not isinstance(step, int) or not p.depends(node.y.dims[0]):
        raise Unknown("nothing bounds its length")
    span = b.cast(limit - start if step > 0 else start - limit, "int64")
    count = (b.Max(span, 0) + (abs(step) - 1)) / abs(step)
    return Padded(b.cast(b.ramp(p.bound(node.y.dims[0])), start.dtype) * delta + start, [count])


@lowers("Concat")
def _concat(p: Padder, node: Node) -> Padded:
    b, axis = p.b, node.y.axis(node.arg("axis"))
    parts = [p[value] for value in node.operands if value.dims[axis] != 0]
    for other in range(node.y.rank):
        parts = parts if other == axis else p.alike(parts, [other] * len(parts))
    tensor = concat(b, [x.tensor for x in parts], axis)
    if not any(x.counts[axis] for x in parts[:-1]):
        last = parts[-1].counts[axis]
        ahead = sum(x.tensor.dims[axis] for x in parts[:-1])
        return parts[0].along(axis, tensor, last and last + ahead)
    masks = [b.ramp(x.tensor.dims[axis]) < p.size(x, axis) for x in parts]
    places, count = p.compact(concat(b, masks, 0))
    return parts[0].along(axis, b.Gather(tensor, places, axis=axis), count)


@lowers("Split")
def _split(p: Padder, node: Node) -> list[Padded]:
    b, x, axis = p.b, only_first(p, node), node.x.axis(node.arg("axis"))
    if x.counts[axis] is None:
        return [Padded(part, x.counts) for part in b.remake(node, x.tensor)]
    count, given = len(node.outputs), node.operand("split")
    if given is None:
        chunk = (p.size(x, axis) + (count - 1)) / count
        ends = [b.Min(chunk * (i + 1), p.size(x, axis)) for i in range(count)]
    else:
        sums = b.CumSum(b.value(given), 0)
        ends = [b.Gather(sums, i) for i in range(count)]
    parts = []
    for value, start, end in zip(node.outputs, [b.const(0), *ends], ends, strict=False):
        dim, held = value.dims[axis], x.tensor.dims[axis]
        bound = least([p.bound(dim), held]) if p.depends(dim) or isinstance(dim, int) else held
        parts.append(_window(p, x, axis, start, end - start, 1, bound))
    return parts


def _window(
    p: Padder, x: Padded, axis: int, first: Value, count: Value, step: int, bound: Dim
) -> Padded:
    b, held = p.b, x.tensor.dims[axis]
    if step == 1 and first.const is not None and not first.numpy().any():
        return x.along(axis, p.resized(x.tensor, axis, bound), count)
    places = clamp(b, b.ramp(bound) * step + first, 0, held - 1)
    return x.along(axis, b.Gather(x.tensor, places, axis=axis), count)


@lowers("Slice")
def _slice(p: Padder, node: Node) -> Padded:
    b, x = p.b, only_first(p, node)
    for i, (axis, start, end, step) in enumerate(slice_specs(node)):
        if not isinstance(step, int):
            raise Unknown("its step is not constant")
        is_plain = all(each is not None and not p.depends(each) for each in (start, end))
        if is_plain and x.counts[axis] is None:
            x = Padded(b.slice(x.tensor, axis, start, end, step), x.counts)
            continue
        size, back = p.size(x, axis), int(step < 0)
        given = [
            b.const(known) if isinstance(known, int) else b.Gather(node.operand(name), i)
            for name, known in (("starts", start), ("ends", end))
        ]
        first, last = (_from_front(p, b.cast(each, "int64"), size) for each in given)
        first = b.const(0) if start == 0 and not back else clamp(b, first, 0, size - back)
        last = clamp(b, last, -back, size - back)
        span = b.Max(first - last if back else last - first, 0)
        most = math.inf
        if not back and isinstance(start, int) and start < 0:
            most = -start
        elif not back and end is not None and dims.nonnegative(end):
            most = largest(given[1]) - (start if isinstance(start, int) else 0)
        held = x.tensor.dims[axis]
        bound = least([max(int(most), 1), held]) if most < dims.ENDLESS else held
        count = span if abs(step) == 1 else (span + (abs(step) - 1)) / abs(step)
        x = _window(p, x, axis, first, count, step, dims.ceil_div(bound, abs(step)))
    return x


def _from_front(p: Padder, index: Value, size: Value) -> Value:
    if index.const is not None:
        return index + size if index.numpy() < 0 else index
    return p.b.Where(index < 0, index + size, index)


@lowers("Pad")
def _pad(p: Padder, node: Node) -> Padded:
    x = only_first(p, node)
    if any(pad_widths(node)[axis] != (0, 0) for axis in x.axes):
        raise Unknown("it pads a padded axis")
    return Padded(p.b.remake(node, x.tensor)[0], x.counts)


@lowers("Tile")
def _tile(p: Padder, node: Node) -> Padded:
    b, x, repeats = p.b, only_first(p, node), node.input(1)
    for axis, times in enumerate(partial(repeats)):
        if times is None:
            raise Unknown("nothing bounds how often it repeats")
        if times != 1:
            size, bound = p.size(x, axis), x.tensor.dims[axis] * p.bound(times)
            places = b.Mod(b.ramp(bound), b.Max(size, 1))
            count = size * b.Gather(repeats, axis) if x.counts[axis] or p.depends(times) else None
            x = x.along(axis, b.Gather(x.tensor, places, axis=axis), count)
    return x
