"""Which groups Relax's FuseTIR cannot make a kernel of.

The kernel that turns dims into a tensor takes them as scalars. A group with a dim such as `8 * n`,
and no plain `n`, takes `n` as a shape. FuseTIR fails on a group that has both.
"""

from __future__ import annotations

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.infer.tensors import BROADCASTING, UNARY
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets.relax.symbolic import is_settled, symbolic

_MOVING = "Concat Expand Flatten Reshape Slice Squeeze Transpose Unsqueeze"
_FUSED = frozenset(f"{BROADCASTING} {UNARY} {_MOVING}".split())


def _symbols(value: Value) -> set[dims.Atom]:
    return {symbol for dim in value.shape or () for symbol in dims.symbols(dim)}


def _unbound_symbols(value: Value) -> set[dims.Atom]:
    dynamic = [dim for dim in value.shape or () if isinstance(dim, dims.Expr)]
    sums = [dim for dim in dynamic if not dim.atom or dim.atom.args]
    return _symbols(value).difference(dim.atom for dim in dynamic) if sums else set()


def _is_fused_with_dims(value: Value) -> bool:
    todo, seen = [value], {value}
    while todo:
        node = todo.pop().producer
        if node is None or node.kind not in _FUSED:
            continue
        if node.kind == "Cast" and symbolic(node.x) and not is_settled(node.x):
            return True
        fresh = {v for v in node.operands if v.static and not symbolic(v)} - seen
        seen |= fresh
        todo += fresh
    return False


def computed_from_dims(node: Node) -> list[Value]:
    """The operands with whose kernels the node must not be fused."""
    if not _unbound_symbols(node.y):
        return []
    return [v for v in dict.fromkeys(node.operands) if v.static and _is_fused_with_dims(v)]


def wraps_indices_safely(x: Value, indices: Value) -> bool:
    """The importer adds the dims of `x`, as a tensor, to the negative indices."""
    return x.static or not _unbound_symbols(indices) or _symbols(x) <= _symbols(indices)
