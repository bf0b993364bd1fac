"""Determinants by elimination."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import positions
from onnx_rewrite.passes.parts.precision import real_dtype
from onnx_rewrite.passes.parts.shaping import split

_LARGEST = 256  # rows; each takes about 20 nodes


@node_pass(
    "Det",
    "legalise",
    "close",
    fires=["(float[n,3,3] x) => (y) { y = Det(x) }", "(float[2,2] x) => (y) { y = Det(x) }"],
)
def det_by_elimination(b: Site, node: Node) -> Value:
    """No importer has Det. Unroll Gaussian elimination with partial pivoting."""
    x, size = node.x, node.x.size(-1)
    if not 0 < size <= _LARGEST:
        raise Unknown(f"the matrix is empty, or has more than {_LARGEST} rows")
    down, across = x.rank - 2, x.rank - 1
    rest = b.cast(x, real_dtype(x))
    factors = []
    for left in range(size, 1, -1):
        chosen = b.ArgMax(b.Abs(b.slice(rest, across, 0, 1)), axis=down)
        is_chosen = b.Equal(chosen, positions(b, left, 0, 2))
        row = b.ReduceSum(b.Where(is_chosen, rest, 0), [down])
        swapped = b.Where(is_chosen, b.slice(rest, down, 0, 1), rest)
        pivot, tail = split(b, row, across, [1, left - 1])
        column, block = split(b, b.slice(swapped, down, 1, left), across, [1, left - 1])
        factors.append(b.Where(chosen > 0, -pivot, pivot))
        rest = block - column / b.Where(b.Abs(pivot) > 0, pivot, 1) * tail
    for factor in factors:
        rest = rest * factor
    return b.cast(b.Squeeze(rest, [down, across]), x.dtype)
