"""Shapes of matrix products, convolutions, pools and resizes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim, Shape
from onnx_rewrite.graph.infer.common import (
    Mismatch,
    ShapeFunction,
    broadcast,
    ints,
    merged,
    partial,
    registrar,
)
from onnx_rewrite.graph.model import Node, Unknown, Value

SHAPES: dict[str, ShapeFunction] = {}
shape_of = registrar(SHAPES)


def _second_factor(node: Node) -> Value:
    return node.input(3 if node.op.startswith("QLinear") else 1)


@shape_of("MatMul MatMulInteger QLinearMatMul")
def _mat_mul(node: Node) -> Shape:
    a, b = node.x.dims, _second_factor(node).dims
    merged(a[-1], b[-2:][0], "the inner dims")
    return (*broadcast([a[:-2], b[:-2]], node), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@shape_of("Gemm")
def _gemm(node: Node) -> Shape:
    rows, inner = node.x.dims[:: -1 if node.arg("transA") else 1]
    other, columns = node.input(1).dims[:: -1 if node.arg("transB") else 1]
    merged(inner, other, "the inner dims")
    return rows, columns


@shape_of("Einsum")
def _einsum(node: Node) -> Shape:
    left, arrow, right = node.attrs["equation"].replace(" ", "").partition("->")
    sizes: dict[str, list[Shape]] = {}
    for term, value in zip(left.replace("...", ".").split(","), node.operands, strict=True):
        shape, spread = list(value.dims), value.rank - len(term) + 1
        for letter in term:
            count = spread if letter == "." else 1
            sizes.setdefault(letter, []).append(tuple(shape[:count]))
            del shape[:count]
    once = sorted(letter for letter, seen in sizes.items() if len(seen) == 1 and letter != ".")
    letters = right.replace("...", ".") if arrow else [".", *once]
    return tuple(dim for letter in letters for dim in broadcast(sizes.get(letter, [])))


class Window(NamedTuple):
    """How a convolution or a pool moves along one axis, with auto_pad worked out."""

    size: Dim
    kernel: int
    stride: int
    dilation: int
    before: Dim
    after: Dim
    out: Dim

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1


def windows(node: Node) -> list[Window]:
    """One for each spatial axis of a Conv, a ConvTranspose or a pool."""
    sizes, attrs = node.x.dims[2:], node.attrs
    count = len(sizes)
    if "Pool" in node.op or attrs.get("kernel_shape"):
        kernels = attrs["kernel_shape"]
    else:
        kernels = [_second_factor(node).size(axis + 2) for axis in range(count)]
    if len(kernels) != count:
        raise Mismatch(f"a kernel of {len(kernels)} dims does not fit an input of rank {count + 2}")
    strides, dilations = (attrs.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = attrs.get("pads") or [0] * 2 * count
    if attrs.get("auto_pad") == "VALID":
        pads = [0] * 2 * count
    solve = _transposed if node.op == "ConvTranspose" else _sliding
    return [
        solve(node, i, Window(size, kernels[i], strides[i], dilations[i], *pads[i::count], 0))  # type: ignore[call-arg]
        for i, size in enumerate(sizes)
    ]


def _split_padding(window: Window, total: Dim, extra_at_end: bool) -> Window:
    half = total // 2
    before, after = (half, total - half) if extra_at_end else (total - half, half)
    return window._replace(before=before, after=after)


def _sliding(node: Node, _: int, window: Window) -> Window:
    size, stride, mode = window.size, window.stride, node.attrs.get("auto_pad", "")
    if mode.startswith("SAME"):
        out = dims.ceil_div(size, stride)
        total = dims.maximum((out - 1) * stride + window.reach - size, 0)
        return _split_padding(window, total, mode == "SAME_UPPER")._replace(out=out)
    room = size + window.before + window.after - window.reach
    if not node.attrs.get("ceil_mode"):
        return window._replace(out=room // stride + 1)
    # No window starts in the padding at the end.
    room = room + stride - 1
    return window._replace(out=dims.minimum(room, size + window.before - 1) // stride + 1)


def _transposed(node: Node, axis: int, window: Window) -> Window:
    attrs, mode = node.attrs, node.attrs.get("auto_pad", "")
    extra = attrs["output_padding"][axis] if attrs.get("output_padding") else 0
    full = (window.size - 1) * window.stride + window.reach + extra
    if attrs.get("output_shape"):
        out = attrs["output_shape"][axis - (node.x.rank - 2)]
    elif mode.startswith("SAME"):
        out = window.size * window.stride
    else:
        return window._replace(out=full - window.before - window.after)
    window = _split_padding(window, dims.maximum(full - out, 0), mode == "SAME_UPPER")
    return window._replace(after=full - out - window.before, out=out)


@shape_of("Conv ConvInteger QLinearConv ConvTranspose AveragePool LpPool MaxPool")
def _windowed(node: Node) -> Shape:
    batch, channels = node.x.dims[:2]
    if "Conv" in node.op:
        first, second = _second_factor(node).dims[:2]
        grouped = second * node.arg("group")
        taken, made = (first, grouped) if node.op == "ConvTranspose" else (grouped, first)
        merged(channels, taken, "the channels of the input and of the weight")
        channels = made
    sizes = [window.out for window in windows(node)]
    for size in sizes:
        if isinstance(size, int) and size < 0:
            raise Mismatch("the kernel is larger than the padded input")
        if node.id >= 0 and node.graph.owner is None:
            dims.note_size(size)
    return (batch, channels, *sizes)


@shape_of("GlobalAveragePool GlobalLpPool GlobalMaxPool")
def _global_pool(node: Node) -> Shape:
    return (*node.x.dims[:2], *[1] * (node.x.rank - 2))


@shape_of("BatchNormalization")
def _batch_norm(node: Node) -> list[Shape]:
    return [node.x.dims, *[node.input(1).dims] * 4]


@shape_of("LayerNormalization")
def _layer_norm(node: Node) -> Shape:
    if len(node.outputs) > 1:
        raise Unknown("the statistics have a dtype of their own")
    return node.x.dims


@shape_of("Resize Upsample")
def _resize(node: Node) -> tuple[Any, ...]:
    shape: list[Any] = list(node.x.dims)
    axes = ints(node, "axes") or range(len(shape))
    given = node.operand("sizes")
    if given is not None and (sizes := partial(given)):
        if node.arg("keep_aspect_ratio_policy", "stretch") != "stretch":
            raise Unknown("left to onnx")
    else:
        pairs = zip(axes, partial(node.operand("scales")), strict=True)
        sizes = [_scaled(shape[axis], scale) for axis, scale in pairs]
    for axis, size in zip(axes, sizes, strict=True):
        shape[axis] = size if isinstance(size, int | dims.Expr) else None
    return tuple(shape)


def _scaled(size: Dim, scale: Any) -> Dim | None:
    if not isinstance(scale, float):
        return None
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))  # in float32, as onnxruntime does
    top, bottom = scale.as_integer_ratio()
    return size * top // bottom if bottom <= 64 else None
