"""Which groups Relax's FuseTIR cannot make a kernel of.

The kernel that turns dims into a tensor takes them as scalars. A group with a dim such as `8 * n`,
and no plain `n`, takes `n` as a shape. FuseTIR fails on a group that has both.
"""

from __future__ import annotations

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets.groups import RELAX
from onnx_rewrite.targets.relax.symbolic import is_settled, symbolic


def _symbols(value: Value) -> set[dims.Atom]:
    return {symbol for dim in value.shape or () for symbol in dims.symbols(dim)}


def _unbound_symbols(value: Value) -> set[dims.Atom]:
    plain = [dim.atom for dim in value.shape or () if isinstance(dim, dims.Expr)]
    return _symbols(value).difference(plain)


def _is_fused_with_dims(value: Value) -> bool:
    fused = RELAX.upstream(
        value, lambda item: item is value or (item.static and not symbolic(item))
    )
    casts = filter(None, (item.made_by("Cast") for item in fused))
    return any(symbolic(cast.x) and not is_settled(cast.x) for cast in casts)


def computed_from_dims(node: Node) -> list[Value]:
    """The operands with whose kernels the node must not be fused."""
    computed = [v for v in node.operands if v.producer and v.const is None and v.static]
    if not computed or not _unbound_symbols(node.y):
        return []
    return [value for value in dict.fromkeys(computed) if _is_fused_with_dims(value)]


def wraps_indices_safely(x: Value, indices: Value) -> bool:
    """The importer adds the dims of `x`, as a tensor, to the negative indices."""
    return x.static or not _unbound_symbols(indices) or _symbols(x) <= _symbols(indices)


def has_unsorted_sum(x: Value) -> bool:
    """Whether a Concat has left it a dim such as `2 + n`. A kernel that the importer makes itself
    keeps that spelling, where all others say `n + 2`, and FuseTIR matches them term by term."""
    todo, seen = [x], {x}
    while todo:
        value = todo.pop()
        node = value.producer
        if node is None or has_plain_dims(value):
            continue
        is_join = node.kind == "Concat" and all(part.shape for part in node.operands)
        if is_join and not _is_simplified([part.dims[node.arg("axis")] for part in node.operands]):
            return True
        todo += (operand for operand in node.operands if operand not in seen)
        seen.update(node.operands)
    return False


def _is_simplified(lengths: list[dims.Dim]) -> bool:
    """Whether TVM's simplifier leaves their sum as it is. We trust only `n + 2` and `n + m`."""
    if len(lengths) == 1 or dims.is_static(lengths):
        return True
    first, second, *rest = lengths
    return not rest and _is_named(first) and (isinstance(second, int) or _is_named(second))


def has_plain_dims(value: Value) -> bool:
    return all(dim.atom is not None for dim in value.shape or () if isinstance(dim, dims.Expr))


def _is_named(dim: dims.Dim) -> bool:
    atom = dim.atom if isinstance(dim, dims.Expr) else None
    return atom is not None and atom.kind == "symbol" and bool(atom.name)
