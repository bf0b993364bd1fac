"""Ops that compute element by element."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.graph import dtypes
from onnx_rewrite.probe.sketch import Sketch, generates

_DOMAINS = {
    "Acos": (-1, 1), "Asin": (-1, 1), "Atanh": (-0.9, 0.9), "Acosh": (1, 9), "Log": (0.1, 9),
    "Sqrt": (0, 9), "Reciprocal": (0.2, 4), "Tan": (-1.3, 1.3), "Log1p": (-0.9, 3),
}  # fmt: skip
_FLOAT_ATTRIBUTES = ("alpha", "beta", "gamma", "bias", "lambd")
_EXTREMES = [0, 1e-10, -1e-4, 0.5, -2.5, 20, -20, 89.2, -89.2, 100, -1e4, 1e20]


@generates(
    """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish
    Identity Log Log1p Mish Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign
    Sqrt Tan Tanh""",
    cases=5,
)
@generates("Celu Elu Gelu HardSigmoid LeakyRelu Selu Shrink Swish ThresholdedRelu", cases=8)
def unary(s: Sketch) -> None:
    dtype = s.dtype(usual=0.2)
    x = s.input(s.shape(), dtype, *_DOMAINS.get(s.op, (-3, 3)))
    if dtype == "float32" and s.op not in ("Sin", "Cos", "Tan") and s.chance(0.4):
        s.feeds[x] = np.array(_EXTREMES, dtype)
    attrs = {name: s.maybe(0.25, 1.5) for name in _FLOAT_ATTRIBUTES}
    s.node(x, approximate=s.maybe("tanh", "none"), **attrs)


@generates("IsInf IsNaN", cases=6)
def classify(s: Sketch) -> None:
    x = s.feed(np.array([0, -1, np.inf, -np.inf, np.nan, 6e4], s.dtype()))
    s.node(x, detect_negative=s.maybe(0, 1), detect_positive=s.maybe(0, 1))


def broadcastable(s: Sketch, count: int) -> list[list[int]]:
    """Shapes that broadcast. A dynamic dim may be 1 at first and larger the second time."""
    whole = s.shape()
    if s.opset < 8 and s.op in ("Min", "Max", "Sum", "Mean"):
        return [whole] * count
    shapes = []
    for _ in range(count):
        tail = whole[s.pick(0, 0, s.between(0, len(whole))) :]
        sizes = [
            s.pick(dim, dim, dim, dim, 1, 1 if s.is_first and s.dynamic else dim) for dim in tail
        ]
        shapes.append(sizes)
    return shapes


@generates(
    """Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Mod
    Mul Or Sub Xor""",
    cases=10,
)
def binary(s: Sketch) -> None:
    dtype, (left, right) = s.dtype(usual=0.2), broadcastable(s, 2)
    second = s.array(right, dtype, -9, 9)
    if s.op in ("Div", "Mod"):
        second = np.where(np.abs(second) < 1, 3, second).astype(dtype)
    needs_fmod = dtype in dtypes.FLOATS and s.opset < 28
    operand = s.const(second) if s.chance(0.3) else s.feed(second)
    s.node(s.input(left, dtype, -9, 9), operand, fmod=1 if needs_fmod else s.maybe(0, 1))


@generates("Min Max Sum Mean", cases=10)
def variadic(s: Sketch) -> None:
    dtype = s.dtype(usual=0.3)
    s.node(*(s.input(shape, dtype) for shape in broadcastable(s, s.pick(1, 2, 2, 3))))


@generates("Where", cases=14)
def where(s: Sketch) -> None:
    dtype, shapes = s.dtype(1, usual=0.2), broadcastable(s, 3)
    s.node(*map(s.input, shapes, ("bool", dtype, dtype)))


@generates("Pow", cases=14)
def power(s: Sketch) -> None:
    base, (left, right) = s.dtype(), broadcastable(s, 2)
    exponent = s.dtype(1) if s.opset >= 12 else base
    whole = s.array(right, "int32", 0, 3).astype(exponent)
    s.node(s.input(left, base), s.const(whole) if s.chance() else s.feed(whole))


@generates("BitShift", cases=10)
def shift(s: Sketch) -> None:
    dtype, (left, right) = s.dtype(), broadcastable(s, 2)
    amounts = s.weight(right, dtype, *((-2, 70) if s.opset >= 28 else (0, 7)))
    s.node(s.input(left, dtype, -100, 100), amounts, direction=s.pick("LEFT", "RIGHT"))


@generates("Clip", cases=16)
def clip(s: Sketch) -> None:
    dtype = s.dtype()
    bounds = {}
    for name, number in (("min", 1), ("max", 2)):
        bound, how = np.array(number, dtype), s.pick("absent", "constant", "constant", "input")
        if how != "absent":
            is_input = how == "input" and s.opset >= 11
            bounds[name] = s.feed(bound) if is_input else bound if s.opset >= 11 else float(number)
    s.node(s.input(s.shape(), dtype), **bounds)


@generates("PRelu", cases=16)
def prelu(s: Sketch) -> None:
    dtype, shape = s.dtype(usual=0.7), [s.dim(), *(s.between(1, 3) for _ in range(s.between(0, 3)))]
    slope = [s.pick(1, dim) for dim in shape[s.between(1, len(shape)) :]]
    s.node(s.input(shape, dtype), s.weight(slope, dtype, -2, 2))


@generates("Cast CastLike", cases=24)
def cast(s: Sketch) -> None:
    source, to = (s.pick(*sorted(dtypes.PLAIN)) for _ in range(2))
    x = s.input(s.shape(), source, 0 if to.startswith("u") else -100, 100)
    like = [s.input([1], to)] if s.op == "CastLike" else []
    s.node(x, *like, to=dtypes.CODES[to], saturate=s.maybe(0, 1))
