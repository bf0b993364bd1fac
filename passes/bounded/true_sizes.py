"""Heavy work on selected rows is done at its true size, where a build target compiles that."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from onnx_rewrite.graph import dims, flow
from onnx_rewrite.graph.infer.tensors import UNARY
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.parts.padded import Padded, Padder

_HEAVY = frozenset({
    "ConstantOfShape", "Conv", "ConvTranspose", "Gemm", "MatMul", "RoiAlign", "ScatterND",
})  # fmt: skip
_FOLLOWING = frozenset({*UNARY.split(), "BatchNormalization", "Flatten", "Reshape"})
_LONG_ROW = 512  # elements; less costs no more than cutting it out and padding it again


def _has_long_rows(p: Padder, x: Value) -> bool:
    """And only their count depends on the data."""
    if not x.shape or not p.depends(x.dims[0]) or not dims.is_static(x.dims[1:]):
        return False
    return math.prod(map(x.size, range(1, x.rank))) >= _LONG_ROW


def stays(p: Padder, node: Node) -> bool:
    """Whether the node reads its operands as they are, with no padding."""
    if not p.b.targets.is_build_target or node.graph.owner or p.taken is not None:
        return False
    if node.kind in _FOLLOWING:
        return node.x not in p.padded and _has_long_rows(p, node.x) and _has_long_rows(p, node.y)
    rows = [node.y, *node.operands[:1]]
    return node.kind in _HEAVY and any(_has_long_rows(p, x) for x in rows)


def unpadded(p: Padder, node: Node) -> list[Value]:
    """What it reads of the results of nodes that have stayed."""
    inner = [value for graph in node.subgraphs for value in flow.tensors(graph)]
    return [value for value in dict.fromkeys([*node.operands, *inner]) if value in p.at_true_size]


@contextmanager
def padding_again(p: Padder, node: Node) -> Iterator[None]:
    """For this node alone: another may not keep the copies alive."""
    again = unpadded(p, node)
    for x in again:
        count = p.b.Gather(p.b.Shape(x), 0)
        p.padded[x] = Padded(p.resized(x, 0, p.bound(x.dims[0])), [count, *[None] * (x.rank - 1)])
    try:
        yield
    finally:
        for x in again:
            del p.padded[x]
