"""Shapes of the ops that compute element by element, reduce, or move data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim, Shape
from onnx_rewrite.graph.infer.common import (
    Mismatch,
    ShapeFunction,
    axis_of,
    broadcast,
    ints,
    merged,
    partial,
    registrar,
)
from onnx_rewrite.graph.model import Node, Unknown

SHAPES: dict[str, ShapeFunction] = {}
shape_of = registrar(SHAPES)
_MOST_INDICES = 1 << 22  # of a constant, that are read to see whether they are in range

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp
    Expm1 Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Log1p Mish Neg Not
    Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh
    ThresholdedRelu"""
BROADCASTING = """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual
    Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor"""
REDUCTIONS = """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare"""


@shape_of(UNARY)
@shape_of("""CastLike CumProd CumSum Dropout Hardmax InstanceNormalization LRN LogSoftmax
    LpNormalization MeanVarianceNormalization PRelu ReverseSequence Scatter ScatterElements
    ScatterND Softmax Trilu GroupNormalization""")
def _like_input(node: Node) -> Shape | None:
    return node.x.shape


@shape_of(BROADCASTING)
def _broadcast(node: Node) -> Shape:
    return broadcast([value.dims for value in node.operands], node)


def reduced_axes(node: Node) -> list[int]:
    """The axes that a Reduce op folds, counted from the front."""
    axes = ints(node, "axes")
    if not axes:
        return [] if node.attrs.get("noop_with_empty_axes") else list(range(node.x.rank))
    return sorted({axis_of(axis, node.x.rank) for axis in axes})


@shape_of(REDUCTIONS + " ArgMax ArgMin")
def _reduce(node: Node) -> tuple[Any, ...]:
    keep, shape = node.arg("keepdims"), node.x.dims
    try:
        axes = reduced_axes(node) if "Reduce" in node.op else [node.x.axis(node.arg("axis"))]
    except Unknown:
        return (None,) * (len(shape) - (0 if keep else len(partial(node.operand("axes")))))
    return tuple(1 if i in axes else d for i, d in enumerate(shape) if keep or i not in axes)


def shape_span(node: Node) -> slice:
    return slice(node.attrs.get("start", 0), node.attrs.get("end"))


@shape_of("Shape")
def _shape(node: Node) -> tuple[Any, ...]:
    return (None if node.x.shape is None else len(node.x.dims[shape_span(node)]),)


@shape_of("Size")
def _size(node: Node) -> Shape:
    return ()


@shape_of("Reshape")
def _reshape(node: Node) -> tuple[Any, ...]:
    source, shape = node.x.shape, partial(node.operand("shape"))
    for i, dim in enumerate(shape):
        if dim == 0 and not node.attrs.get("allowzero"):
            shape[i] = None if source is None else source[i]
        elif dim is not None and dim != -1 and not dims.nonnegative(dim):
            shape[i] = None
    open_ = [i for i, dim in enumerate(shape) if dim is None or dim == -1]
    if source is None or len(open_) > 1:
        return tuple(None if i in open_ else dim for i, dim in enumerate(shape))
    total, rest = dims.product(source), dims.product(d for d in shape if d not in (None, -1))
    fixed = isinstance(total, int) and isinstance(rest, int)
    if open_ and rest == 0:
        shape[open_[0]] = None
    elif fixed and (total % rest if open_ else total != rest):
        raise Mismatch(f"a tensor of shape {list(source)} cannot take the shape {shape}")
    elif open_:
        shape[open_[0]] = total // rest
    return tuple(shape)


@shape_of("Flatten")
def _flatten(node: Node) -> Shape:
    axis, shape = node.arg("axis"), node.x.dims
    return dims.product(shape[:axis]), dims.product(shape[axis:])


@shape_of("Squeeze")
def _squeeze(node: Node) -> Shape | None:
    shape, listed = node.x.dims, ints(node, "axes")
    if not listed:
        decided = all(dims.same(dim, 1) is not None for dim in shape)
        return tuple(dim for dim in shape if dim != 1) if decided else None
    axes = {axis_of(axis, len(shape)) for axis in listed}
    for axis in axes:
        merged(shape[axis], 1, "the squeezed dim and 1")
    return tuple(dim for i, dim in enumerate(shape) if i not in axes)


@shape_of("Unsqueeze")
def _unsqueeze(node: Node) -> tuple[Any, ...]:
    shape, axes = list(node.x.dims), partial(node.operand("axes"))
    rank = len(shape) + len(axes)
    if not dims.is_static(axes):
        return (None,) * rank
    for axis in sorted(axis_of(axis, rank) for axis in axes):
        shape.insert(axis, 1)
    return tuple(shape)


def permutation(node: Node) -> list[int]:
    return list(node.attrs.get("perm") or reversed(range(node.x.rank)))


@shape_of("Transpose")
def _transpose(node: Node) -> Shape:
    perm = permutation(node)
    if sorted(perm) != list(range(node.x.rank)):
        raise Mismatch(f"perm {perm} does not fit rank {node.x.rank}")
    return tuple(node.x.dims[axis] for axis in perm)


@shape_of("Concat")
def _concat(node: Node) -> Shape:
    # Runtimes let an empty operand be of any shape.
    shapes = [v.dims for v in node.operands if 0 not in v.dims] or [v.dims for v in node.operands]
    shape, axis = list(shapes[0]), axis_of(node.arg("axis", 1), len(shapes[0]))
    for other in shapes[1:]:
        for i, (a, b) in enumerate(zip(shape, other, strict=True)):
            if i != axis:
                shape[i] = merged(a, b, f"the operands' dims {i}")
    shape[axis] = dims.total(other[axis] for other in shapes)
    return tuple(shape)


def split_sizes(node: Node) -> list[Any]:
    count, size = len(node.outputs), node.x.dims[node.arg("axis", 0)]
    if (given := node.operand("split")) is not None and (sizes := partial(given)):
        return sizes
    if "num_outputs" not in node.attrs:
        return [size // count] * count
    chunk = dims.ceil_div(size, count)
    return [chunk] * (count - 1) + [size - chunk * (count - 1)]


@shape_of("Split")
def _split(node: Node) -> list[tuple[Any, ...]]:
    shape = node.x.dims
    axis = axis_of(node.arg("axis", 0), len(shape))
    sizes = split_sizes(node)
    if node.id >= 0 and node.graph.owner is None and sizes[-1] is not None:
        dims.note_size(sizes[-1])  # what is left for the last part, so the others lie within
    return [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]


def slice_specs(node: Node) -> list[tuple[int, Any, Any, Any]]:
    """(axis, start, end, step) for each sliced axis, with None for what the data decides."""
    starts, ends = partial(node.operand("starts")), partial(node.operand("ends"))
    axes = ints(node, "axes") or range(len(starts))
    given = node.operand("steps")
    steps = [1] * len(starts) if given is None else partial(given)
    axes = [axis_of(axis, node.x.rank) for axis in axes]
    return list(zip(axes, starts, ends, steps, strict=True))


def slice_range(size: Dim, start: Any, end: Any, step: Any) -> tuple[Dim, Dim] | None:
    """The first index and the count of a slice, as ONNX clamps them."""
    if start is None or end is None or not isinstance(step, int):
        return None
    if step == 0:
        raise Mismatch("a step is 0")
    last = size if step > 0 else size - 1
    first, stop = _clamp(start, size, 0, last), _clamp(end, size, 0 if step > 0 else -1, last)
    if first is None or stop is None:
        return None
    span = dims.maximum(stop - first if step > 0 else first - stop, 0)
    return first, dims.ceil_div(span, abs(step))


def _clamp(index: Dim, size: Dim, low: int, high: Dim) -> Dim | None:
    if isinstance(index, int) and abs(index) >= dims.ENDLESS:
        return high if index > 0 else dims.minimum(low, high)
    if dims.nonnegative(index):
        return dims.minimum(index, high)
    if dims.nonnegative(-index - 1):
        return dims.minimum(dims.maximum(index + size, low), high)
    if size - index in (1, 2) and low == 0:  # where it falls below 0, it wraps to 0 at most
        return dims.minimum(dims.maximum(index, 0), high)
    return None


@shape_of("Slice")
def _slice(node: Node) -> tuple[Any, ...]:
    shape: list[Any] = list(node.x.dims)
    try:
        specs = slice_specs(node)
    except Unknown:
        return (None,) * len(shape)
    for axis, *bounds in specs:
        found = slice_range(shape[axis], *bounds)
        shape[axis] = found[1] if found else None
    return tuple(shape)


def _check_indices(node: Node, axis: int) -> None:
    size, indices = node.x.dims[axis], node.input(1).const
    if isinstance(size, int) and indices is not None and 0 < indices.size <= _MOST_INDICES:
        array = indices.numpy()
        for index in (int(array.min()), int(array.max())):
            if not -size <= index < size:
                raise Mismatch(f"the index {index} is out of range for a dim of {size}")


@shape_of("Gather")
def _gather(node: Node) -> Shape:
    shape = node.x.dims
    axis = axis_of(node.arg("axis"), len(shape))
    _check_indices(node, axis)
    return (*shape[:axis], *node.input(1).dims, *shape[axis + 1 :])


@shape_of("GatherElements")
def _gather_elements(node: Node) -> Shape:
    if node.x.shape is not None:
        _check_indices(node, axis_of(node.arg("axis"), node.x.rank))
    return node.input(1).dims


@shape_of("GatherND")
def _gather_nd(node: Node) -> Shape:
    indices = node.input(1)
    return (*indices.dims[:-1], *node.x.dims[node.arg("batch_dims", 0) + indices.size(-1) :])


@shape_of("Expand")
def _expand(node: Node) -> Shape:
    return broadcast([node.x.dims, _sizes(partial(node.input(1)))], node)


@shape_of("ConstantOfShape")
def _constant_of_shape(node: Node) -> tuple[Any, ...]:
    return _sizes(partial(node.x))


def _sizes(shape: list[Any]) -> tuple[Any, ...]:
    if any(isinstance(dim, int) and dim < 0 for dim in shape):
        raise Mismatch(f"the shape {shape} has a negative dim")
    return tuple(shape)


@shape_of("Tile")
def _tile(node: Node) -> tuple[Any, ...]:
    pairs = zip(node.x.dims, partial(node.input(1)), strict=True)
    return tuple(None if times is None else dim * times for dim, times in pairs)


@shape_of("Range")
def _range(node: Node) -> tuple[Any, ...]:
    if all(value.const for value in node.operands) and node.x.dtype.startswith("float"):
        first, last, step = (value.numpy().ravel()[0] for value in node.operands)
        return (max(math.ceil(np.float64(last - first) / np.float64(step)), 0),)
    if not node.x.dtype.startswith("int"):
        return (None,)
    (start,), (limit,), (delta,) = (partial(value) for value in node.operands)
    if start is None or limit is None or not isinstance(delta, int):
        return (None,)
    span = dims.maximum(limit - start if delta > 0 else start - limit, 0)
    return (dims.ceil_div(span, abs(delta)),)


def pad_widths(node: Node) -> list[tuple[Any, Any]]:
    """(before, after) for every axis, with None for what the data decides."""
    pads, rank = partial(node.operand("pads")), node.x.rank
    axes = ints(node, "axes") or range(rank)
    widths: list[tuple[Any, Any]] = [(0, 0)] * rank
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        widths[axis_of(axis, rank)] = before, after
    return widths


@shape_of("Pad")
def _pad(node: Node) -> tuple[Any, ...]:
    pairs = zip(node.x.dims, pad_widths(node), strict=True)
    return tuple(None if None in widths else dim + sum(widths) for dim, widths in pairs)


@shape_of("TopK")
def _top_k(node: Node) -> tuple[Any, ...]:
    shape, count = list(node.x.dims), node.operand("K")
    shape[node.arg("axis")] = count if isinstance(count, int) else partial(count)[0]
    return tuple(shape)


@shape_of("OneHot")
def _one_hot(node: Node) -> tuple[Any, ...]:
    shape, (depth,) = list(node.x.dims), partial(node.input(1))
    depth = int(depth) if isinstance(depth, float) else depth
    shape.insert(axis_of(node.arg("axis"), len(shape) + 1), depth)
    return tuple(shape)


@shape_of("NonZero")
def _non_zero(node: Node) -> tuple[Any, ...]:
    return node.x.rank or None, None
