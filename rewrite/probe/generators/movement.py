"""Ops that move data or read shapes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import numpy_helper

from onnx_rewrite.probe.sketch import Sketch, generates

_FAR = 2**63 - 1


def data(s: Sketch, shape: list[int]) -> str:
    return s.input(shape, s.dtype(usual=0.6), -9, 9)


def shape_operand(s: Sketch, shape: list[int]) -> str:
    """A constant, the Shape of another input, or an input itself."""
    how = s.pick("constant", "constant", "shape", "shape", "input")
    if how == "shape" and min(shape, default=0) > 0:
        return s.node(s.input(shape), op="Shape")
    return s.feed(np.array(shape, np.int64)) if how == "input" else s.const(shape)


def read_on(s: Sketch, value: str) -> None:
    """Often add a reader, which shows whether the importer has kept track of the shape."""
    if s.chance():
        s.node(value, value, op="Concat", axis=0)


@generates("Reshape", cases=30)
def reshape(s: Sketch) -> None:
    shape = s.shape(0)
    cut, kept = s.between(0, len(shape)), s.between(0, len(shape))
    target = s.pick(
        [math.prod(shape[:cut]), 1, math.prod(shape[cut:])],
        shape[::-1],
        [*[0] * kept, -1],
        [-1, *shape[-1:]],
    )
    allowzero = s.maybe(0, 0 if 0 in target else 1)
    y = s.node(data(s, shape), shape_operand(s, target), allowzero=allowzero)
    if target:
        read_on(s, y)


@generates("Flatten", cases=12)
def flatten(s: Sketch) -> None:
    shape = s.shape(1)
    read_on(s, s.node(data(s, shape), axis=s.maybe(s.axis(len(shape)), len(shape))))


@generates("Transpose", cases=8)
def transpose(s: Sketch) -> None:
    shape = s.shape(1, 5)
    s.node(data(s, shape), perm=s.maybe(s.random.sample(range(len(shape)), len(shape))))


@generates("Squeeze Unsqueeze", cases=14)
def squeeze(s: Sketch) -> None:
    shape, rank = [s.dim(2) for _ in range(s.between(0, 3))], 0
    axes = s.axes(rank := len(shape) + s.between(1, 2))[: rank - len(shape)]
    if s.op == "Unsqueeze":
        s.node(data(s, shape), axes=s.axes(len(shape) + len(axes), len(axes))[: len(axes)])
        return
    for axis in sorted(axis % rank for axis in axes):
        shape.insert(axis, 1)
    axes = [
        i - len(shape) * (s.opset >= 11 and s.chance()) for i, dim in enumerate(shape) if dim == 1
    ]
    s.node(data(s, shape), axes=axes if s.dynamic else s.maybe(axes))


@generates("Concat", cases=14)
def concat(s: Sketch) -> None:
    shape, dtype = s.shape(1), s.dtype()
    axis, parts = s.axis(len(shape)), []
    for _ in range(s.between(1, 3)):
        shape[axis] = 0 if not s.dynamic and s.chance(0.15) else s.dim()
        parts.append(s.input(shape, dtype))
    s.node(*parts, axis=axis)


@generates("Split", cases=20)
def split(s: Sketch) -> None:
    shape, count = s.shape(1), s.between(1, 3)
    axis, sizes = s.axis(len(shape)), [s.between(s.pick(0, 1, 1), 3) for _ in range(count)]
    if sum(sizes) and s.chance():
        shape[axis] = sum(sizes)
        given = s.feed(np.array(sizes)) if s.opset >= 13 and s.chance(0.2) else sizes
        s.node(data(s, shape), outputs=count, axis=axis, split=given)
    else:
        shape[axis] = s.dim(2, 3) * count - (s.opset >= 18 and count > 1 and s.chance())
        s.node(data(s, shape), outputs=count, axis=axis, num_outputs=count)


@generates("Slice", cases=50)
def slice_(s: Sketch) -> None:
    shape = [s.dim(3, 6) for _ in range(s.between(1, 3))]
    axes = s.axes(len(shape))
    steps = [s.pick(1, 1, 1, 2, -1, -2) if s.opset >= 10 else 1 for _ in axes]
    pairs = [
        (s.pick(0, 1, -2, -100), s.pick(_FAR, 2, -1, 100, 2**31 - 1))
        if step > 0
        else (s.pick(-1, 2, 100), s.pick(-_FAR, 0, -100))
        for step in steps
    ]
    starts, ends = ([pair[side] for pair in pairs] for side in (0, 1))
    operands = {"starts": starts, "ends": ends, "steps": None if set(steps) == {1} else steps}
    is_fed = s.opset >= 10 and s.chance(0.15)
    fed = {"starts": s.feed(np.array(starts))} if is_fed else {}
    in_order = axes == list(range(len(axes)))
    y = s.node(data(s, shape), axes=None if in_order and s.chance() else axes, **operands | fed)
    read_on(s, y)


@generates("Gather", cases=24)
def gather(s: Sketch) -> None:
    shape = [s.dim(2) for _ in range(s.between(1, 3))]
    indices = s.array(
        s.shape(0, 2), s.pick("int64", "int64", "int32"), -2 if s.opset >= 11 else 0, 1
    )
    given = s.const(indices) if s.chance() else s.feed(indices)
    s.node(data(s, shape), given, axis=s.maybe(s.axis(len(shape))))


@generates("Expand", cases=30)
def expand(s: Sketch) -> None:
    whole = s.shape(1)
    source, target = ([s.pick(d, d, 1) for d in whole[s.pick(0, 0, 1) :]] for _ in range(2))
    y = s.node(data(s, source), shape_operand(s, target))
    if source or target:
        read_on(s, y)


@generates("Tile", cases=14)
def tile(s: Sketch) -> None:
    shape = s.shape(1, 3)
    read_on(s, s.node(data(s, shape), shape_operand(s, [s.dim(1, 2) for _ in shape])))


@generates("Shape Size", cases=8)
def shape(s: Sketch) -> None:
    s.node(data(s, s.shape(0)), start=s.maybe(1, -1, -9), end=s.maybe(2, -1, 9))


@generates("ConstantOfShape", cases=14)
def constant_of_shape(s: Sketch) -> None:
    fill = numpy_helper.from_array(
        np.ones(1, s.pick("float32", "int64", "bool", "float16", "uint8"))
    )
    s.node(shape_operand(s, s.shape(0, 3)), value=s.maybe(fill))


@generates("Range", cases=16)
def range_(s: Sketch) -> None:
    dtype, delta = s.dtype(usual=0.2), s.pick(1, 1, 2, -1)
    if s.chance():
        limit = s.node(s.node(s.input([s.dim()]), op="Shape"), s.const(0), op="Gather")
        read_on(s, s.node(s.const(0), limit, s.const(abs(delta))))
        return
    numbers = [np.array(number, dtype) for number in (1, 1 + delta * s.between(1, 4), delta)]
    read_on(s, s.node(*(s.feed(number) if s.chance() else s.const(number) for number in numbers)))


@generates("Constant", cases=8)
def constant(s: Sketch) -> None:
    tensor = numpy_helper.from_array(
        s.array([2], "float32" if s.opset < 9 else s.pick("int64", "bool"))
    )
    forms: list[dict[str, Any]] = [{"value": tensor}]
    if s.opset >= 12:
        forms += [{"value_ints": [1, 2]}, {"value_float": 1.5}]
    s.node(**s.pick(*forms))
    s.node(s.input([2]), op="Relu")
