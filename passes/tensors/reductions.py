"""Reductions whose axes are only known when the model runs."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.parts.indices import positions
from onnx_rewrite.passes.parts.precision import wide_dtype
from onnx_rewrite.passes.parts.shaping import flattened


@node_pass(
    "ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceLogSumExp",
    "legalise",
    "close",
    fires=[
        "(float[2,3,4] x, int64[1] a) => (y) { y = ReduceSum(x, a) }",
        "(float[2,3,4] x, int64[1] a) => (y) { y = ReduceMax<keepdims = 0>(x, a) }",
    ],
)
def reduce_along_given_axes(b: Site, node: Node) -> Value | None:
    """The importers need constant axes. Put the reduction of each axis in front of that axis, which
    gives a tensor that holds the result for any axes, and gather the one that is asked for."""
    x, axes, keeps = node.x, node.optional(1), node.arg("keepdims")
    if axes is None or not any(defect.kind == "const" for defect in b.defects(node)):
        return None
    if axes.dims == (x.rank,) or not x.rank:
        return b.op(node.op, x, keepdims=keeps)
    cube = b.cast(x, wide_dtype(x))
    for axis in range(x.rank):
        cube = b.Concat(b.op(node.op, cube, [axis]), cube, axis=axis)
    kept, sizes = _is_kept(b, node, axes), b.value(list(x.dims))
    strides = b.value([dims.product(cube.dims[axis + 1 :]) for axis in range(x.rank)])
    places = b.ReduceSum(kept * strides, keepdims=0)
    if keeps:
        sizes = kept * (sizes - 1) + 1
    else:
        staying = _first_ones(b, kept, x.rank - axes.size(0))
        sizes, strides = b.Gather(sizes, staying), b.Gather(strides, staying)
    for axis in range(rank := sizes.size(0)):
        count = b.sizes.of_data(b.Gather(sizes, axis))
        places = places + positions(b, count, axis, rank) * b.Gather(strides, axis)
    return b.cast(b.Gather(flattened(b, cube), places), x.dtype)


def _is_kept(b: Site, node: Node, axes: Value) -> Value:
    """For each axis, 0 if it is reduced and 1 if not."""
    rank, may_be_none = node.x.rank, not axes.static
    given = b.Concat(axes, [rank], axis=0) if may_be_none else axes
    given = b.Unsqueeze(b.Where(given < 0, given + rank, given), [1])
    named = b.ReduceMax(b.cast(b.Equal(given, np.arange(rank)), "int64"), [0], keepdims=0)
    if may_be_none and not node.arg("noop_with_empty_axes"):
        return b.ReduceMax(named, keepdims=0) - named
    return 1 - named


def _first_ones(b: Site, flags: Value, count: int) -> Value:
    """The positions of the first ones among ones and zeros."""
    so_far = b.ReduceSum(flags * np.tri(flags.size(0), dtype=np.int64), [1], keepdims=0)
    is_before = so_far < np.arange(1, count + 1)[:, None]
    return b.ReduceSum(b.cast(is_before, "int64"), [1], keepdims=0)
