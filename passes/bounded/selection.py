"""The ops that make a size depend on the data."""

from __future__ import annotations

import math

from onnx_rewrite.graph import dims, flow
from onnx_rewrite.graph.model import Node, Unknown
from onnx_rewrite.passes.bounded.movement import as_vector
from onnx_rewrite.passes.bounded.pasting import pasted
from onnx_rewrite.passes.control.loops import unrolled
from onnx_rewrite.passes.parts.bounds import largest, upper
from onnx_rewrite.passes.parts.padded import Padded, Padder, extreme, lowers
from onnx_rewrite.passes.parts.shaping import flattened, stack


@lowers("NonZero")
def _non_zero(p: Padder, node: Node) -> Padded:
    b, x = p.b, p[node.x]
    is_set, mask = b.cast(x.tensor, "bool"), p.mask(x)
    places, count = p.compact(flattened(b, is_set if mask is None else is_set & mask))
    coordinates = []
    for size in x.tensor.dims[:0:-1]:
        above = places / size
        coordinates.append(places - above * size)
        places = above
    return Padded(stack(b, [places, *coordinates[::-1]], 0), [None, count])


@lowers("Compress")
def _compress(p: Padder, node: Node) -> Padded:
    b, x, condition, axis = p.b, p[node.x], p[node.input(1)], node.attrs.get("axis")
    condition = as_vector(p, condition)  # onnxruntime takes one of any rank
    x, axis = (as_vector(p, x), 0) if axis is None else (x, node.x.axis(axis))
    held = x.tensor.dims[axis]
    mask = p.resized(p.filled(condition, 0), 0, held)
    if x.counts[axis]:
        mask = mask & (b.ramp(held) < x.counts[axis])
    places, count = p.compact(mask)
    return x.along(axis, b.Gather(x.tensor, places, axis=axis), count)


@lowers("TopK")
def _top_k(p: Padder, node: Node) -> list[Padded]:
    b, x, axis = p.b, p[node.x], node.x.axis(node.arg("axis"))
    x = p.at_most(x, axis)
    k, held = b.value(node.operand("K")), x.tensor.dims[axis]
    most = min(largest(k), upper(held))
    if most == math.inf:
        raise Unknown("nothing bounds its k")
    most = max(int(most), 1)
    if not dims.at_most(most, held):
        size = p.size(x, axis)
        x = x.along(axis, p.resized(x.tensor, axis, held + most), size)
    # The sort is stable, so padding stays behind a real element that is as low.
    keys = p.filled(x, extreme(node.x.dtype, bool(node.arg("largest", 1))), [axis])
    count = None if k.const is not None else b.Min(b.reshape(k, []), most)
    return [x.along(axis, result, count) for result in b.remake(node, keys, K=[most])]


@lowers("If")
def _if(p: Padder, node: Node) -> list[Padded]:
    read = [value for branch in node.subgraphs for value in flow.tensors(branch)]
    is_on_counts = any(p[value].axes for value in read if value.shape is not None)
    if flow.from_dims(node.x) and not is_on_counts:
        raise Unknown("a branch may fail on dims that are meant for the other")
    taken = p.b.reshape(p[node.x].tensor, [])
    yes = p.run(node.attrs["then_branch"], [], taken)
    no = p.run(node.attrs["else_branch"], [], ~taken)
    return [p.either(taken, p[a], p[b]) for a, b in zip(yes, no, strict=True)]


@lowers("Loop")
def _loop(p: Padder, node: Node) -> list[Padded]:
    return pasted(p, node) or unrolled(p, node)
