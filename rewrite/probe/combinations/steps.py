"""The steps of a combination: an op on a value, with whatever makes its other operands."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from onnx_rewrite.graph import dtypes
from onnx_rewrite.probe.combinations.growth import ONE, Dim, Growth, require

Step = Callable[[Growth, str], str]
_WEIGHTS: dict[Step, int] = {}
_END = 2**63 - 1
_FLOATS = (0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 0.1, -0.25, 7.0, 255.0, 1e-3, 4096.0, -12582912.0)
_INTEGERS = (0, 1, -1, 2, 2, 3, -3, 4, 7, 8, 100, 127, 200, 256, 16777217)


def step(weight: int) -> Callable[[Step], Step]:
    def register(function: Step) -> Step:
        _WEIGHTS[function] = weight
        return function

    return register


def choose(g: Growth, theme: str) -> Step:
    """A theme has few steps, which therefore meet more often."""
    themes: dict[str, list[Step]] = {
        "any": list(_WEIGHTS),
        "elementwise": [unary, cast, arithmetic, quadratic, undo, compare, where, clip],
        "network": [window, window, product, normalise, softmax, unary, arithmetic, reduce, pad,
                    reshape, transpose, concat, cut, quantise, positions],
    }  # fmt: skip
    return g.random.choices(themes[theme], [_WEIGHTS[each] for each in themes[theme]])[0]


def _number(g: Growth, dtype: str, shape: tuple[int, ...] = ()) -> str:
    numbers = g.random.choices(
        _FLOATS if dtypes.is_float(dtype) else _INTEGERS, k=int(np.prod(shape))
    )
    with np.errstate(all="ignore"):
        array = np.reshape(numbers, shape).astype(dtype)
    require(np.isfinite(array).all())
    return g.const(array)


def _as(g: Growth, x: str, dtype: str) -> str:
    return x if g.dtype_of(x) == dtype else g.node(x, op="Cast", to=dtypes.CODES[dtype])


def _size(dim: Dim) -> int:
    require(dim[0] == dim[1])
    return dim[0]


def _axis(g: Growth, x: str) -> int:
    require(g.rank(x))
    return g.axis(g.rank(x))


def _broadcasts(left: list[Dim], right: list[Dim]) -> bool:
    return all(a == b or ONE in (a, b) for a, b in zip(left[::-1], right[::-1], strict=False))


def _partner(g: Growth, x: str, dtype: str = "") -> str:
    """An operand that broadcasts with `x`: an earlier result, a constant or a new input."""
    dtype, dims = dtype or g.dtype_of(x), g.dims(x)
    way = g.pick("earlier", "earlier", "number", "number", "number", "weight", "input", "input")
    if way == "earlier":
        return _as(g, g.pick(*(v for v in g.results if _broadcasts(g.dims(v), dims))), dtype)
    if way == "number":
        return _number(g, dtype, g.pick((), (), (), (1,)))
    is_static = way == "weight" or g.chance()
    own = [ONE if (is_static and a != b) or g.chance(0.2) else (a, b) for a, b in dims]
    own = own[g.pick(0, g.between(0, len(own))) :]
    if way == "weight":
        shape = tuple(map(_size, own))
        return _number(g, dtype, shape) if g.chance(0.3) else g.const(g.array(shape, dtype))
    side = g.input_of(own, dtype)
    if g.chance():
        return side
    side = g.pick(unary, unary, cast, arithmetic, roll, softmax, scan, expand)(g, side)
    require(_broadcasts(g.dims(side), dims))
    return _as(g, side, dtype)


def _pair(g: Growth, x: str) -> list[str]:
    return [x, _partner(g, x)][:: g.pick(1, 1, -1)]


def _dim(g: Growth, x: str, axis: int) -> str:
    """As a vector of one element."""
    return g.node(g.node(x, op="Shape"), g.const([axis % g.rank(x)]), op="Gather")


@step(10)
def unary(g: Growth, x: str) -> str:
    dtype = g.dtype_of(x)
    ops = "Not" if dtype == "bool" else "Abs Neg Sign Relu BitwiseNot"
    if dtypes.is_float(dtype):
        ops = """Abs Neg Sign Relu Floor Floor Ceil Round Sqrt Exp Log Reciprocal Sigmoid Tanh Erf
            Sin Cos Atan Sinh Softplus Softsign LeakyRelu Elu Selu HardSigmoid HardSwish Gelu Mish
            ThresholdedRelu Shrink IsInf IsNaN"""
    return g.node(x, op=g.pick(*ops.split()))


@step(10)
def cast(g: Growth, x: str) -> str:
    for _ in range(g.pick(1, 1, 2)):
        dtype = g.pick(g.draw_dtype(), g.pick(*sorted(dtypes.PLAIN)))
        x = g.node(x, op="Cast", to=dtypes.CODES[dtype])
    return x


@step(22)
def arithmetic(g: Growth, x: str) -> str:
    dtype = g.dtype_of(x)
    ops = "Add Add Add Sub Sub Mul Mul Mul Div Div Max Min Mod Pow"
    ops += " Sum Mean PRelu" if dtypes.is_float(dtype) else " Mod BitwiseAnd BitwiseXor"
    op = g.pick("And", "Or", "Xor") if dtype == "bool" else g.pick(*ops.split())
    if op == "Pow":
        return g.node(x, g.const(g.pick(2, 3), dtype), op=op)
    fmod = int(dtypes.is_float(dtype) or g.chance(0.3)) if op == "Mod" else None
    left, right = _pair(g, x)
    y = g.node(left, right, op=op, fmod=fmod)
    require(op != "PRelu" or g.dims(y) == g.dims(left))  # it broadcasts one way only
    return y


@step(1)
def quadratic(g: Growth, x: str) -> str:
    z, terms = _partner(g, x), []
    for pair in g.random.sample([(x, x), (x, z), (z, z)], 3):
        term = g.node(*pair, op="Mul")
        terms.append(g.node(_partner(g, term), term, op="Mul") if g.chance() else term)
    return g.node(g.node(*terms[:2], op="Add"), terms[2], op="Add")


@step(1)
def undo(g: Growth, x: str) -> str:
    """Do and undo, which rounds, wraps or truncates on the way."""
    z, (do, back) = _partner(g, x), g.pick(("Add", "Sub"), ("Mul", "Div"), ("Div", "Mul"))
    return g.node(g.node(x, z, op=do), z, op=back)


@step(5)
def compare(g: Growth, x: str) -> str:
    op = g.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
    return g.node(*_pair(g, x), op=op)


@step(5)
def where(g: Growth, x: str) -> str:
    if g.dtype_of(x) == "bool":
        dtype = g.draw_dtype()
        return g.node(x, _partner(g, x, dtype), _partner(g, x, dtype), op="Where")
    condition = compare(g, x) if g.chance() else _partner(g, x, "bool")
    return g.node(condition, *_pair(g, x), op="Where")


@step(4)
def clip(g: Growth, x: str) -> str:
    bounds = g.pick((0, 1), (0, 6), (0, 255), (-128, 127), (-2, 2), (1, 100))
    low, high = (g.const(np.array(bound).astype(g.dtype_of(x))) for bound in bounds)
    return g.node(x, *g.pick((low, high), (low, high), (low,), (None, high)), op="Clip")


@step(5)
def reduce(g: Growth, x: str) -> str:
    op = g.pick("Sum", "Sum", "Mean", "Max", "Min", "L2", "SumSquare", "ArgMax", "ArgMin")
    require(dtypes.is_float(g.dtype_of(x)) or op not in ("Mean", "L2"))
    axis, keepdims = _axis(g, x), g.pick(0, 1, 1)
    if op.startswith("Arg"):
        return g.node(x, op=op, axis=axis, keepdims=keepdims)
    return g.node(x, op=f"Reduce{op}", axes=g.pick([axis], g.axes(g.rank(x))), keepdims=keepdims)


@step(2)
def softmax(g: Growth, x: str) -> str:
    return g.node(x, op=g.pick("Softmax", "Softmax", "LogSoftmax"), axis=_axis(g, x))


@step(2)
def scan(g: Growth, x: str) -> str:
    axis = _axis(g, x)
    if g.chance():
        return g.node(x, g.const(axis), op="CumSum", reverse=g.pick(0, 0, 1))
    if g.chance():
        return g.node(x, op="Trilu", upper=g.pick(0, 1))
    return g.node(x, g.const([g.pick(1, 2)]), op="TopK", axis=axis, outputs=2)


@step(3)
def transpose(g: Growth, x: str) -> str:
    require(g.rank(x) > 1)
    return g.node(x, op="Transpose", perm=g.random.sample(range(g.rank(x)), g.rank(x)))


@step(5)
def reshape(g: Growth, x: str) -> str:
    rank, way = g.rank(x), g.pick("Unsqueeze", "Squeeze", "Flatten", "constant", "computed")
    if way == "Unsqueeze":
        return g.node(x, op=way, axes=[g.axis(rank + 1)])
    axis = _axis(g, x)
    if way == "Squeeze":
        return g.node(x, op=way, axes=[axis])
    if way == "Flatten":
        return g.node(x, op=way, axis=axis)
    if way == "constant":
        shape = g.pick([-1], [0, -1], [-1, 2], [0, -1, 2], [1, -1], [0, 0, -1], [0, 1, -1])
        return g.node(x, g.const(shape), op="Reshape")
    parts = [_dim(g, x, axis), g.const([-1]), *[g.const([g.pick(1, 2)])] * g.pick(0, 1)]
    g.random.shuffle(parts)
    return g.node(x, g.node(*parts, op="Concat", axis=0), op="Reshape")


@step(4)
def cut(g: Growth, x: str) -> str:
    axis = _axis(g, x)
    if g.chance(0.25):
        g.node(x, op="Split", axis=axis, split=[1, _size(g.dims(x)[axis]) - 1], outputs=2)
        return str(g.pick(*g.nodes[-1].output))
    start, end, stride = g.pick((0, 1, 1), (1, _END, 1), (0, -1, 1), (0, _END, 2), (-1, -_END, -1))
    return g.node(x, op="Slice", starts=[start], ends=[end], axes=[axis], steps=[stride])


def trim(g: Growth, x: str) -> str:
    """Leave nothing of a dynamic axis at the smaller of its sizes. The bounds may cross there."""
    axis, sizes = g.pick(*((i, dim) for i, dim in enumerate(g.dims(x)) if dim[0] != dim[1]))
    dropped = g.between(min(sizes), max(sizes) - 1)
    start = g.between(0, dropped)
    return g.node(x, op="Slice", starts=[start], ends=[start - dropped or _END], axes=[axis])


@step(4)
def concat(g: Growth, x: str) -> str:
    axis, dims = _axis(g, x), g.dims(x)
    if g.chance():
        other = _as(g, g.pick(*(v for v in g.results if g.dims(v) == dims)), g.dtype_of(x))
    else:
        dims[axis] = g.pick(ONE, (2, 2), dims[axis])
        other = g.input_of(dims, g.dtype_of(x))
        other = _as(g, unary(g, other), g.dtype_of(x)) if g.chance() else other
    return g.node(*[x, other][:: g.pick(1, -1)], op="Concat", axis=axis)


@step(1)
def roll(g: Growth, x: str) -> str:
    axis = _axis(g, x)
    head = g.node(x, op="Slice", starts=[0], ends=[1], axes=[axis])
    tail = g.node(x, op="Slice", starts=[1], ends=[_END], axes=[axis])
    return g.node(tail, head, op="Concat", axis=axis)


@step(2)
def tile(g: Growth, x: str) -> str:
    require(g.rank(x))
    return g.node(x, g.const([g.pick(1, 2) for _ in g.dims(x)]), op="Tile")


@step(2)
def pad(g: Growth, x: str) -> str:
    require(g.rank(x))
    widths = g.const([g.pick(0, 0, 1, 2) for _ in g.dims(x) * 2])
    if g.chance(0.25):
        return g.node(x, widths, op="Pad", mode="edge")
    return g.node(x, widths, _number(g, g.dtype_of(x)) if g.chance() else None, op="Pad")


@step(4)
def gather(g: Growth, x: str) -> str:
    if g.dtype_of(x) in ("int32", "int64") and g.chance(0.7):  # an embedding
        rows = g.node(x, g.const(5, g.dtype_of(x)), op="Mod") if g.chance() else x
        return g.node(g.const(g.array([5, 2])), rows, op="Gather")
    axis = _axis(g, x)
    require(size := min(g.dims(x)[axis]))
    if g.chance(0.25):
        indices = g.input_of(g.dims(x), "int64", -size, size - 1)
        return g.node(x, indices, op="GatherElements", axis=axis)
    shape = g.pick([], [1], [3], [2, 2])
    if g.chance():
        indices = g.const(g.array(shape, "int64", -size, size - 1))
    else:
        indices = g.input_of([(n, n) for n in shape], "int64", -size, size - 1)
    return g.node(x, indices, op="Gather", axis=axis)


@step(3)
def expand(g: Growth, x: str) -> str:
    if g.chance():
        return g.node(x, g.const([g.pick(1, 2), *[1] * g.rank(x)]), op="Expand")
    like = g.pick(*(v for v in g.results if _broadcasts(g.dims(v), g.dims(x))), x)
    require(g.rank(like))
    return g.node(x, g.node(like, op="Shape"), op="Expand")


@step(5)
def positions(g: Growth, x: str) -> str:
    """Combine `x` with something that is made from its own dims."""
    axis, dtype = _axis(g, x) % g.rank(x), g.dtype_of(x)
    length, way = _dim(g, x, axis), g.pick("length", "ramp", "table", "rows", "filled")
    behind = list(map(min, g.dims(x)[axis + 1 :]))
    if way == "length":
        other = length
    elif way == "filled":
        other = g.node(g.node(x, op="Shape"), op="ConstantOfShape")
    elif way == "table":
        table = g.const(g.array([1, 16, *behind], dtype))
        other = g.node(table, op="Slice", starts=[0], ends=length, axes=[1])
    elif way == "rows":
        ids = g.node(g.const([list(range(16))]), op="Slice", starts=[0], ends=length, axes=[1])
        other = g.node(g.const(g.array([16, *behind], dtype)), ids, op="Gather")
    else:
        other = g.node(g.const(0), g.node(length, op="Squeeze", axes=[0]), g.const(1), op="Range")
        if behind:
            other = g.node(other, op="Unsqueeze", axes=list(range(1, len(behind) + 1)))
    require(_broadcasts(g.dims(other), g.dims(x)))
    op = g.pick("Add", "Add", "Mul", "Sub", "Max", "Less")
    return g.node(x, _as(g, other, dtype), op=op)


def _weight(g: Growth, x: str, *shape: int) -> str:
    if g.chance(0.8):
        return g.const(g.array(shape, g.dtype_of(x), -1, 1))
    return g.input_of([(n, n) for n in shape], g.dtype_of(x), -1, 1)


def _scaled(g: Growth, x: str) -> str:
    """Now and then with a scale and a shift for each channel, which compilers fold."""
    if g.chance(0.7):
        return x
    shape = (_size(g.dims(x)[1]), *[1] * (g.rank(x) - 2))
    x = g.node(x, _number(g, g.dtype_of(x), shape), op="Mul")
    return g.node(x, _weight(g, x, *shape), op=g.pick("Add", "Sub"))


@step(5)
def product(g: Growth, x: str) -> str:
    rank, columns = g.rank(x), g.pick(1, 2, 4, 16)
    require(rank)
    if rank > 1 and g.chance(0.25):
        flipped = g.node(x, op="Transpose", perm=[*range(rank - 2), rank - 1, rank - 2])
        return g.node(x, flipped, op="MatMul")
    x = _scaled(g, x) if rank == 2 else x
    weight = _weight(g, x, _size(g.dims(x)[-1]), columns)
    if rank == 2 and g.chance():
        return g.node(x, weight, _weight(g, x, columns), op="Gemm", alpha=g.pick(1.0, 0.5))
    return g.node(x, weight, op="MatMul")


@step(7)
def window(g: Growth, x: str) -> str:
    spatial = g.rank(x) - 2
    require(spatial in (1, 2))
    op = g.pick("Conv", "Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool", "other")
    if op == "other" and g.chance():
        return g.node(x, op="GlobalAveragePool")
    if op == "other":
        scales = g.const([1.0, 1.0, *[2.0] * spatial])
        mode = g.pick("nearest", "linear") if dtypes.is_float(g.dtype_of(x)) else "nearest"
        return g.node(x, g.const(np.zeros(0, "f")), scales, op="Resize", mode=mode)
    size, strides = g.pick(1, 2, 3), [g.pick(1, 1, 2)] * spatial
    kernel, pads = [size] * spatial, [int(size == 3)] * spatial * 2
    require(size == 3 or min(map(min, g.dims(x)[2:])) >= size)  # the window fits
    if op.endswith("Pool"):
        return g.node(x, op=op, kernel_shape=kernel, strides=strides, pads=pads)
    channels = _size(g.dims(x)[1])
    group = g.pick(1, 1, channels) if op == "Conv" else 1
    made = channels if group > 1 or op != "Conv" else g.pick(2, 4, 16)
    weight = _weight(g, x, made, channels // group, *kernel)
    bias = _weight(g, x, made) if g.chance() else None
    return g.node(_scaled(g, x), weight, bias, op=op, strides=strides, pads=pads, group=group)


@step(3)
def normalise(g: Growth, x: str) -> str:
    require(g.rank(x) > 1)
    op = g.pick("Layer", "Layer", "Batch", "Instance") + "Normalization"
    size = _size(g.dims(x)[-1 if op.startswith("Layer") else 1])
    # onnxruntime loses the bias among large terms that cancel, where a variance is 0.
    require(not op.startswith("Instance") or np.all(np.prod(g.dims(x)[2:], axis=0) > 1))
    operands = [_weight(g, x, size) for _ in range(3 if op.startswith("Batch") else 2)]
    if op.startswith("Batch"):
        operands.append(g.const(g.array([size], g.dtype_of(x), 0.5, 2)))
    return g.node(x, *operands, op=op)


@step(2)
def quantise(g: Growth, x: str) -> str:
    scale = g.const(g.pick(0.5, 0.25, 0.037))
    if dtypes.is_float(g.dtype_of(x)):
        x = g.node(x, scale, g.const(g.pick(0, 3), g.pick("int8", "uint8")), op="QuantizeLinear")
        if g.chance(0.3):
            return x
    require(g.dtype_of(x) in ("int8", "uint8"))
    return g.node(x, scale, g.const(g.pick(0, 3), g.dtype_of(x)), op="DequantizeLinear")
