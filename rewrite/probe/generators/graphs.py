"""Small random graphs, in which ops meet each other and computed shapes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from onnx_rewrite.probe.sketch import Sketch, generates

Step = Callable[[Sketch, str, int], tuple[str, int]]  # from a value and its rank to the next


def _dim(s: Sketch, x: str, axis: int) -> str:
    return s.node(s.node(x, op="Shape"), s.const(axis), op="Gather")


def _listed(s: Sketch, *items: str | int) -> str:
    parts = [
        s.const([i]) if isinstance(i, int) else s.node(i, op="Unsqueeze", axes=[0]) for i in items
    ]
    return s.node(*parts, op="Concat", axis=0)


def _pointwise(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    op = s.pick("Relu", "Tanh", "Sigmoid", "Neg", "Identity", "Softplus", "Add", "Mul", "Max")
    if op in ("Add", "Mul", "Max"):
        return s.node(x, s.pick(x, s.const(s.pick(0.0, 1.0, 0.5))), op=op), rank
    return s.node(x, op=op), rank


def _transpose(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    return s.node(x, op="Transpose", perm=s.random.sample(range(rank), rank)), rank


def _reshape(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    items: list[str | int] = [_dim(s, x, axis) for axis in range(rank)]
    s.random.shuffle(items)
    if rank > 1 and s.chance():
        items[:2] = [s.node(str(items[0]), str(items[1]), op="Mul")]
    if s.chance():
        items[s.between(0, len(items) - 1)] = -1
    return s.node(x, _listed(s, *items), op="Reshape"), len(items)


def _unsqueeze(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    return (s.node(x, op="Unsqueeze", axes=[s.axis(rank + 1)]), rank + 1) if rank < 4 else (x, rank)


def _normalise(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    if s.chance():
        return s.node(x, op=s.pick("Softmax", "LogSoftmax"), axis=s.axis(rank)), rank
    middle = s.node(x, op=s.pick("ReduceMean", "ReduceMax", "ReduceSum"), axes=s.axes(rank))
    if s.chance():
        middle = s.node(middle, s.node(x, op="Shape"), op="Expand")
    return s.node(x, middle, op="Sub"), rank


def _roll(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    """Cut along an axis, join the other way round, and meet the original again."""
    axis, at = s.axis(rank), s.pick(1, -1)
    head = s.node(x, op="Slice", starts=[0], ends=[at], axes=[axis])
    tail = s.node(x, op="Slice", starts=[at], ends=[2**63 - 1], axes=[axis])
    return s.node(s.node(tail, head, op="Concat", axis=axis), x, op="Add"), rank


def _halve(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    axis = s.between(0, rank - 1)
    twice = s.node(x, s.node(x, op="Neg"), op="Concat", axis=axis)
    half = s.node(_dim(s, twice, axis), s.const(2), op="Div")
    part = s.node(twice, op="Slice", starts=_listed(s, half), ends=[2**63 - 1], axes=[axis])
    return s.node(part, x, op="Mul"), rank


def _positions(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    length = _dim(s, x, rank - 1)
    if s.chance():
        return s.node(x, s.node(length, op="Cast", to=1), op="Div"), rank
    ramp = s.node(s.const(0), length, s.const(1), op="Range")
    return s.node(x, s.node(ramp, op="Cast", to=1), op="Add"), rank


def _attend(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    if rank < 2:
        return x, rank
    flipped = s.node(x, op="Transpose", perm=[*range(rank - 2), rank - 1, rank - 2])
    return s.node(s.node(s.node(x, flipped, op="MatMul"), op="Tanh"), x, op="MatMul"), rank


def _mask(s: Sketch, x: str, rank: int) -> tuple[str, int]:
    zeros = s.node(s.node(x, op="Shape"), op="ConstantOfShape")
    return s.node(s.node(x, s.const(np.float32(-9)), op="Greater"), x, zeros, op="Where"), rank


_STEPS: tuple[Step, ...] = (
    _pointwise, _pointwise, _transpose, _reshape, _unsqueeze, _normalise, _roll, _halve, _positions,
    _attend, _mask,
)  # fmt: skip


@generates("graph", cases=120)
def graph(s: Sketch) -> None:
    shape = [s.dim(2, 4) for _ in range(s.between(1, 3))]
    x, rank = s.input(shape), len(shape)
    for _ in range(s.between(2, 5)):
        x, rank = s.pick(*_STEPS)(s, x, rank)
    s.outputs = [s.node(x, op="Neg")]


def _halved(s: Sketch, x: str) -> str:
    """From [batch, 4, length] to [batch, 4, length // 2], in one of the exporters' ways."""
    half = s.node(_dim(s, x, 2), s.const(2), op="Div")
    way = s.pick("Conv", "AveragePool", "stride", "front", "Range", "Expand", "Reshape", "Resize")
    if way == "Conv":
        return s.node(x, s.const(s.array([4, 4, 2])), op="Conv", strides=[2])
    if way == "stride":
        return s.node(x, op="Slice", starts=[1], ends=[2**63 - 1], axes=[2], steps=[2])
    if way == "front":
        return s.node(x, op="Slice", starts=[0], ends=_listed(s, half), axes=[2])
    if way == "Range":
        return s.node(x, s.node(s.const(0), half, s.const(1), op="Range"), op="Gather", axis=2)
    shape = _listed(s, _dim(s, x, 0), 4, half)
    if way == "Expand":
        return s.node(s.node(x, op="ReduceMean", axes=[2]), shape, op="Expand")
    if way == "Resize":
        return s.node(x, s.const(np.zeros(0, "f")), s.const(np.zeros(0, "f")), shape, op="Resize")
    pooled = s.node(x, op="AveragePool", kernel_shape=[2], strides=[2])
    return s.node(pooled, shape, op="Reshape") if way == "Reshape" else pooled


def _in_heads(s: Sketch, x: str) -> str:
    """From [batch, 4, length] to [batch * 2, length, 2]."""
    batch, length = _dim(s, x, 0), _dim(s, x, 2)
    if s.chance():  # as PyTorch's own attention does it
        steps = s.node(x, op="Transpose", perm=[2, 0, 1])
        heads = s.node(steps, _listed(s, length, -1, 2), op="Reshape")
        return s.node(heads, op="Transpose", perm=[1, 0, 2])
    heads = s.node(x, _listed(s, batch, 2, 2, length if s.chance() else -1), op="Reshape")
    heads = s.node(heads, op="Transpose", perm=[0, 1, 3, 2])
    rows: str | int = s.node(batch, s.const(2), op="Mul") if s.chance() else -1
    return s.node(heads, _listed(s, rows, length, 2), op="Reshape")


@generates("meeting", cases=40)
def meeting(s: Sketch) -> None:
    """Two tensors that came to the same dynamic dim in different ways."""
    x = s.input([s.dim(1, 2), 4, s.dim(5, 9)])
    pair = [_halved(s, x), _halved(s, x)]
    if s.chance():  # a class token
        token = s.node(x, op="ReduceMax", axes=[2])
        pair = [s.node(token, each, op="Concat", axis=2) for each in pair]
    if s.chance():
        pair = [_in_heads(s, each) for each in pair]
    left, right = pair
    op = s.pick("Add", "Max", "Where", "Concat", "MatMul", "Expand", "GatherElements")
    if op == "Where":
        y = s.node(s.node(left, s.const(0.0), op="Greater"), left, right, op=op)
    elif op == "MatMul":
        y = s.node(left, s.node(right, op="Transpose", perm=[0, 2, 1]), op=op)
    elif op == "Expand":
        y = s.node(left, s.node(right, op="Shape"), op=op)
    elif op == "GatherElements":
        chosen = s.node(s.node(right, s.const(0.0), op="Greater"), op="Cast", to=7)
        y = s.node(left, chosen, op=op, axis=1)
    else:
        y = s.node(left, right, op=op, axis=s.between(0, 2) if op == "Concat" else None)
    s.outputs = [s.node(y, s.const([0, -1]), op="Reshape")]
