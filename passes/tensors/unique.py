"""Unique where an importer cannot sort what it is given."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import positions
from onnx_rewrite.passes.parts.precision import wide_dtype
from onnx_rewrite.passes.parts.shaping import flattened

_MOST_COMPARED = 1 << 24  # elements of the table of all pairs


@node_pass(
    "Unique",
    "legalise",
    fires=[
        "(int64[2,3] x) => (y, i, j) { y, i, j = Unique(x) }",
        "(int8[5] x) => (y) { y = Unique<sorted = 0>(x) }",
    ],
)
def unique_of_plain_vector(b: Site, node: Node) -> list[Value] | None:
    """Flatten the input, as Relax forgets to, and widen a type that Relay cannot sort."""
    x = node.x
    is_narrow = dtypes.BITS.get(x.dtype, 64) < 32 or x.dtype == "uint32"
    wide = x.dtype if not is_narrow else "float32" if dtypes.is_float(x.dtype) else "int64"
    if x.rank != 1 and "axis" in node.attrs:
        return None
    if "axis" in node.attrs and wide == x.dtype:
        return None
    y, *rest = b.remake(node, b.cast(flattened(b, x), wide), axis=0)
    return [b.cast(y, x.dtype), *rest]


@node_pass(
    "Unique",
    "legalise",
    fires=[
        "(int64[5,1] x) => (y, i, j, c) { y, i, j, c = Unique<axis = 0>(x) }",
        "(int64[2,6] x) => (y, i, j, c) { y, i, j, c = Unique<axis = -1, sorted = 0>(x) }",
    ],
)
def unique_by_comparing_pairs(b: Site, node: Node) -> list[Value] | None:
    """Relay has no Unique of slices. Compare every slice with every other, where they are few."""
    x = node.x
    if x.rank == 1 or "axis" not in node.attrs or x.dtype == "uint64":
        return None
    axis = x.axis(node.arg("axis"))
    count, others = x.size(axis), [i for i in range(x.rank) if i != axis]
    width = dims.product(x.size(i) for i in others)
    if not dims.at_most(count * count * width, _MOST_COMPARED):
        raise Unknown("there are too many slices to compare")
    wide = wide_dtype(x)
    rows = b.reshape(b.transpose(b.cast(x, wide), [axis, *others]), [count, width])
    mine, theirs = b.Unsqueeze(rows, [1]), b.Unsqueeze(rows, [0])

    def total(mask: Value) -> Value:
        return b.ReduceSum(b.cast(mask, "int64"), [1], keepdims=0)

    def first_true(mask: Value, along: int) -> Value:
        """Its position; the length of the axis if there is none."""
        ramp = positions(b, mask.dims[along], along, mask.rank)
        return b.ReduceMin(b.Where(mask, ramp, mask.dims[along]), [along], keepdims=0)

    above, below = first_true(mine > theirs, 2), first_true(mine < theirs, 2)
    first = first_true(b.Equal(above, below), 1)  # the first slice that equals each
    row, column = positions(b, count, 0, 2), positions(b, count, 1, 2)
    comes_after = above < below if node.arg("sorted") else b.Unsqueeze(first, [1]) > column
    inverse = total(comes_after & b.Equal(b.Unsqueeze(first, [0]), column))
    members = b.Equal(row, b.Unsqueeze(inverse, [0]))
    counts = total(members)
    indices = b.Compress(first_true(members, 1), counts > 0)
    y = b.Gather(x, indices, axis=axis)
    return [y, indices, inverse, b.Compress(counts, counts > 0)][: len(node.outputs)]
