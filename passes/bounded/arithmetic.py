"""Ops that compute on padded tensors: element by element, row by row, or along an axis."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer.tensors import BROADCASTING, REDUCTIONS, UNARY, reduced_axes
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.padded import Padded, Padder, extreme, greatest, lowers


def only_first(p: Padder, node: Node) -> Padded:
    """The first operand, where no other is padded."""
    if any(p[value].axes for value in node.operands[1:]):
        raise Unknown("an operand other than the first is padded")
    return p[node.x]


def broadcast(
    p: Padder, operands: Sequence[Padded], shapes: Sequence[Sequence[Dim]]
) -> tuple[list[Value], list[Value | None]]:
    """Tensors that broadcast as operands of these true shapes do, and the result's counts."""
    found, counts = list(operands), list[Value | None]()
    for axis in range(-max(map(len, shapes)), 0):
        met = [i for i, shape in enumerate(shapes) if len(shape) >= -axis and shape[axis] != 1]
        axes = [len(shapes[i]) + axis for i in met]
        parts = [found[i] for i in met]
        if any(x.counts[axis] for x in parts):
            is_equal = len({shapes[i][axis] for i in met}) == 1
            parts = p.alike(parts, axes) if is_equal else _stretched(p, parts, axes)
        for i, part in zip(met, parts, strict=True):
            found[i] = part
        counts.append(parts[0].counts[axis] if parts else None)
    return [x.tensor for x in found], counts


def _stretched(p: Padder, parts: list[Padded], axes: list[int]) -> list[Padded]:
    """For sizes of which each is either 1 or that of the result, when the model runs."""
    b, pairs = p.b, list(zip(parts, axes, strict=True))
    sizes = [p.size(x, axis) for x, axis in pairs]
    held = [x.tensor.dims[axis] for x, axis in pairs]
    fixed = [size.numpy().item() for size in sizes if size.const is not None]
    bound = fixed[0] if fixed else greatest(held)
    count = functools.reduce(lambda a, c: b.Where(b.Equal(a, 1), c, a), sizes)
    stretched = []
    for (x, axis), size in zip(pairs, sizes, strict=True):
        places = b.ramp(bound) * b.cast(size > 1, "int64")
        tensor = b.Gather(p.resized(x.tensor, axis, bound), places, axis=axis)
        stretched.append(x.along(axis, tensor, None if fixed else count))
    return stretched


@lowers(f"{UNARY} CastLike")
def _unary(p: Padder, node: Node) -> Padded:
    return Padded(p.b.remake(node, *(v and p[v].tensor for v in node.inputs))[0], p[node.x].counts)


@lowers(f"{BROADCASTING} PRelu")
def _elementwise(p: Padder, node: Node) -> Padded:
    operands = [p[value] for value in node.operands]
    divides = node.op in ("Div", "Mod") and node.x.dtype in dtypes.INTS
    if divides:
        operands[1] = Padded(p.harmless(operands[1], 1), operands[1].counts)
    tensors, counts = broadcast(p, operands, [value.dims for value in node.operands])
    if divides and tensors[1] is not operands[1].tensor:  # it may have been padded with zeros
        tensors[1] = p.b.Where(p.b.Equal(tensors[1], 0), 1, tensors[1])
    return Padded(p.b.remake(node, *tensors)[0], counts)


@lowers("""AveragePool BatchNormalization Conv ConvTranspose DepthToSpace GlobalAveragePool
    GlobalMaxPool GroupNormalization InstanceNormalization LRN LpPool MaxPool SpaceToDepth""")
def _by_sample(p: Padder, node: Node) -> Padded:
    x = only_first(p, node)
    if x.axes != [0]:
        raise Unknown("an axis other than the batch is padded")
    if node.attrs.get("training_mode"):
        raise Unknown("it takes statistics over the batch")
    return Padded(p.b.remake(node, x.tensor)[0], x.counts)


@lowers("LayerNormalization RMSNormalization LpNormalization QuantizeLinear DequantizeLinear")
def _by_row(p: Padder, node: Node) -> Padded:
    x = only_first(p, node)
    is_uniform = "Linear" in node.op and dims.product(node.input(1).dims) == 1
    if not is_uniform and max(x.axes) >= node.x.axis(node.arg("axis", 1)):
        raise Unknown("it works along a padded axis")
    return Padded(p.b.remake(node, x.tensor)[0], x.counts)


@lowers("Resize")
def _resize(p: Padder, node: Node) -> Padded:
    x, sizes = only_first(p, node), node.operand("sizes")
    if x.axes != [0] or "axes" in node.attrs or node.y.dims[0] != node.x.dims[0]:
        raise Unknown("it resizes a padded axis")
    if sizes is None:
        return Padded(p.b.remake(node, x.tensor)[0], x.counts)
    if any(map(p.depends, node.y.dims[1:])):
        raise Unknown("it resizes to a padded size")
    wanted = [x.tensor.dims[0], *sizes.elements()[1:]]
    return Padded(p.b.remake(node, x.tensor, sizes=wanted)[0], x.counts)


@lowers("Gemm")
def _gemm(p: Padder, node: Node) -> Padded:
    x, bias = only_first(p, node), node.optional(2)
    if x.axes != [0] or node.arg("transA") or (bias and bias.rank == 2 and bias.dims[0] != 1):
        raise Unknown("more than its rows is padded")
    return Padded(p.b.remake(node, x.tensor)[0], x.counts)


@lowers("MatMul")
def _mat_mul(p: Padder, node: Node) -> Padded:
    left, right = (p[value] for value in node.operands)
    inner = [left.tensor.rank - 1, max(right.tensor.rank - 2, 0)]
    left, right = p.alike([left, right], inner)
    left, right = (
        Padded(p.filled(x, 0, [axis]), x.counts)
        for x, axis in zip((left, right), inner, strict=True)
    )
    # Only the axes before the last two broadcast.
    shapes = [[*value.dims[:-2], 1, 1][-value.rank :] for value in node.operands]
    tensors, counts = broadcast(p, [left, right], shapes)
    columns = right.counts[-1:] if right.tensor.rank > 1 else []
    return Padded(p.b.MatMul(*tensors), [*counts[:-2], *left.counts[-2:-1], *columns])


def _neutral(op: str, dtype: str) -> Any:
    if op in ("ReduceMax", "ArgMax", "ReduceLogSumExp", "ReduceMin", "ArgMin"):
        return extreme(dtype, is_lowest=not op.endswith("Min"))
    return int(op == "ReduceProd")


@lowers(f"{REDUCTIONS} ArgMax ArgMin")
def _reduce(p: Padder, node: Node) -> Padded:
    b, x, keeps = p.b, only_first(p, node), node.arg("keepdims")
    axes = reduced_axes(node) if "Reduce" in node.op else [node.x.axis(node.arg("axis"))]
    is_padded = any(x.counts[axis] for axis in axes)
    if is_padded and node.attrs.get("select_last_index"):
        raise Unknown("the last of equal elements may be padding")
    tensor = p.filled(x, _neutral(node.op, node.x.dtype), axes)
    if node.op == "ReduceMean" and is_padded:
        size = functools.reduce(b.Mul, [p.size(x, axis) for axis in axes])
        # onnxruntime takes the mean of nothing as 0.
        y = b.ReduceSum(tensor, axes=axes, keepdims=keeps) / b.cast(b.Max(size, 1), tensor.dtype)
    else:
        y = b.remake(node, tensor)[0]
    counts = [None if i in axes else c for i, c in enumerate(x.counts) if keeps or i not in axes]
    return Padded(y, counts)


@lowers("Softmax LogSoftmax Hardmax")
def _softmax(p: Padder, node: Node) -> Padded:
    x, axis = p[node.x], node.x.axis(node.arg("axis"))
    axes = [axis] if node.version >= 13 else range(axis, node.x.rank)
    return Padded(p.b.remake(node, p.filled(x, extreme(node.x.dtype, True), axes))[0], x.counts)


@lowers("CumSum")
def _cum_sum(p: Padder, node: Node) -> Padded:
    x = only_first(p, node)
    return Padded(p.b.remake(node, p.filled(x, 0))[0], x.counts)


@lowers("RoiAlign")
def _roi_align(p: Padder, node: Node) -> Padded:
    if p[node.x].axes or p[node.input(1)].counts[1]:
        raise Unknown("its images are padded")
    regions, images = p.alike([p[node.input(1)], p[node.input(2)]], [0, 0])
    y = p.b.remake(node, node.x, p.harmless(regions, 0), p.harmless(images, 0))[0]
    return Padded(y, [regions.counts[0], None, None, None])
