"""Types through If, Loop and Scan, whose subgraphs are inferred along the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnx_rewrite.graph import dims, flow
from onnx_rewrite.graph.model import Graph, Node, Value

Infer = Callable[[Node], bool]
Types = list[tuple[str, Any]]


def _infer_all(graph: Graph, infer: Infer) -> None:
    for node in graph:
        infer(node)


def _visible(node: Node) -> Callable[[Any], Any]:
    """Keeps a dim that means something outside the node's subgraphs; others become None."""
    inner = {
        next(dims.atoms(dim))
        for graph in node.subgraphs
        for value in (*graph.inputs, *(v for n in graph.walk() for v in n.outputs))
        for dim in value.own_dims
    }
    return lambda dim: dim if inner.isdisjoint(dims.symbols(dim)) else None


def _if(node: Node, infer: Infer) -> Types:
    for branch in node.subgraphs:
        _infer_all(branch, infer)
    visible, types = _visible(node), []
    for a, b in zip(*(branch.outputs for branch in node.subgraphs), strict=False):
        shape = None
        if a.shape is not None and b.shape is not None and a.rank == b.rank:
            shape = tuple(
                visible(p) if p == q else None for p, q in zip(a.dims, b.dims, strict=True)
            )
        types.append((a.dtype or b.dtype, shape))
    return types


def _carry(
    body: Graph,
    initial: Sequence[Value],
    first_in: int,
    first_out: int,
    infer: Infer,
    batch_axes: int = 0,
) -> None:
    """Give the carried values the types that hold in every iteration."""
    carried = list(zip(initial, body.inputs[first_in:], body.outputs[first_out:], strict=False))
    for start, inside, _ in carried:
        inside.dtype, inside.shape = start.dtype, start.shape and start.shape[batch_axes:]
    settled = False
    while not settled:
        _infer_all(body, infer)
        settled = True
        for _, inside, result in carried:
            if inside.shape is None or inside.shape == result.shape:
                continue
            shape = None
            if result.shape is not None and result.rank == inside.rank:
                pairs = enumerate(zip(inside.dims, result.dims, strict=True))
                shape = tuple(a if a == b else inside.unknown_dim(i) for i, (a, b) in pairs)
            settled &= shape == inside.shape
            inside.shape = shape


def _outside(value: Value, visible: Callable[[Any], Any]) -> list[Any] | None:
    return None if value.shape is None else [visible(dim) for dim in value.shape]


def _results(node: Node, carried: Sequence[Value], scanned: Sequence[Value], steps: Any) -> Types:
    visible = _visible(node)
    axes = node.attrs.get("scan_output_axes") or [0] * len(scanned)
    shapes = [_outside(value, visible) for value in (*carried, *scanned)]
    for shape, axis in zip(shapes[len(carried) :], axes, strict=False):
        if shape is not None:
            shape.insert(axis % (len(shape) + 1), steps)
    pairs = zip((*carried, *scanned), shapes, strict=True)
    return [(value.dtype, None if shape is None else tuple(shape)) for value, shape in pairs]


def _loop(node: Node, infer: Infer) -> Types:
    body, initial = node.attrs["body"], [value for value in node.inputs[2:] if value]
    for value, dtype in zip(body.inputs, ("int64", "bool"), strict=False):
        declared = len(value.info.type.tensor_type.shape.dim) if value.info else 0
        value.dtype, value.shape = dtype, (1,) * declared
    for condition in body.inputs[1:2]:  # the body runs only while it holds
        condition.sym = np.ones(condition.sizes, object)
    _carry(body, initial, 2, 1, infer)
    count, steps = len(initial), flow.trip_count(node) if body.outputs else None
    return _results(node, body.inputs[2 : 2 + count], body.outputs[1 + count :], steps)


def _scan(node: Node, infer: Infer) -> Types:
    body, scanned = node.attrs["body"], node.attrs["num_scan_inputs"]
    batched = int(node.version < 9)  # then the lengths come first, and all has a batch axis
    operands = [value for value in node.inputs[batched:] if value]
    count, steps = len(operands) - scanned, None
    axes = node.attrs.get("scan_input_axes") or [0] * scanned
    for whole, part, axis in zip(operands[count:], body.inputs[count:], axes, strict=False):
        part.dtype, part.shape = whole.dtype, None
        shape = list((whole.shape or ())[batched:])
        if -len(shape) <= axis < len(shape):
            steps = shape.pop(axis)
            part.shape = tuple(shape)
    _carry(body, operands[:count], 0, 0, infer, batched)
    types = _results(node, body.inputs[:count], body.outputs[count:], steps)
    batch = (operands[-1].shape or (None,))[:batched]
    return [(dtype, None if shape is None else (*batch, *shape)) for dtype, shape in types]


TYPES = {"If": _if, "Loop": _loop, "Scan": _scan}
