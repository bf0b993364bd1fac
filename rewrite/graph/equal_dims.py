"""The dims that a model's ops make equal: no run succeeds in which they differ."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from onnx_rewrite.graph import interface
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer import infer
from onnx_rewrite.graph.model import Model, Node, Unknown


def classes(model: Model) -> dict[Dim, set[Dim]]:
    """Each such dim, with all that equal it. The types must have been inferred."""
    found: dict[Dim, set[Dim]] = {}
    for node in model.graph:
        with suppress(Unknown, IndexError, KeyError, ZeroDivisionError):
            for a, b in (pair for pair in _pairs(node) if pair[0] != pair[1]):
                joined = found.get(a, {a}) | found.get(b, {b})
                found |= dict.fromkeys(joined, joined)
    return found


def join_twin_axes(model: Model) -> None:
    """Two axes of one input that have one name may differ, unless the ops make them equal."""
    if not (twins := list(interface.twin_axes(model))):
        return
    for node in model.graph:
        infer(node)
    equal = classes(model)
    for value, first, axis in twins:
        if value.dims[first] in equal.get(value.dims[axis], ()):
            value.shape = (*value.dims[:axis], value.dims[first], *value.dims[axis + 1 :])
    for node in model.graph:
        node.stale = True


def _pairs(node: Node) -> Iterator[tuple[Dim, Dim]]:
    match node.kind:
        case "MatMul":
            yield node.x.dims[-1], node.input(1).dims[-2:][0]
        case "Gemm":
            yield node.x.dims[not node.arg("transA")], node.input(1).dims[node.arg("transB")]
        case "Det":
            yield node.x.dims[-2], node.x.dims[-1]
        case "Concat":
            axis = node.x.axis(node.arg("axis"))
            for other in node.operands[1:]:
                yield from ((a, other.dims[i]) for i, a in enumerate(node.x.dims) if i != axis)
        case "Reshape":
            before, after = ([dim for dim in v.dims if dim != 1] for v in (node.x, node.y))
            changed = [(a, b) for a, b in zip(before, after, strict=False) if a != b]
            yield from changed if len(changed) == 1 and len(before) == len(after) else ()
        case "com.microsoft.GroupQueryAttention":
            heads = node.attrs["num_heads"] + (
                0 if node.optional(1) else 2 * node.attrs["kv_num_heads"]
            )
            if width := node.x.dims[-1] if node.x.shape else interface.slots(node.x)[-1].dim_value:
                yield node.input(3).dims[-1], width // heads
