"""How convolutions and pools move along each axis, and their shapes."""

from __future__ import annotations

from typing import Any, NamedTuple

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim, Shape
from onnx_rewrite.graph.infer.common import (
    Mismatch,
    ShapeFunction,
    merged,
    partial,
    registrar,
)
from onnx_rewrite.graph.model import Node, Value

SHAPES: dict[str, ShapeFunction] = {}
shape_of = registrar(SHAPES)


def _kernel(node: Node) -> Value:
    return node.input(3 if node.op.startswith("QLinear") else 1)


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
    """One for each spatial axis of a convolution, a pool, or the image of a Col2Im."""
    attrs = node.attrs
    sizes = node.input(1).elements() if node.op == "Col2Im" else node.x.dims[2:]
    count = len(sizes)
    if node.op == "Col2Im":
        kernels = node.arg("block_shape")
    elif "Pool" in node.op or attrs.get("kernel_shape"):
        kernels = attrs["kernel_shape"]
    else:
        kernels = [_kernel(node).size(axis + 2) for axis in range(count)]
    if len(kernels) != count:
        raise Mismatch(f"a kernel of {len(kernels)} dims does not fit an input of rank {count + 2}")
    strides, dilations = (attrs.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = attrs.get("pads") or [0] * 2 * count
    if attrs.get("auto_pad") == "VALID":
        pads = [0] * 2 * count
    solve = _transposed if node.op in ("ConvTranspose", "MaxUnpool") else _sliding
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
        total, is_upper = (out - 1) * stride + window.reach - size, mode == "SAME_UPPER"
        window = _split_padding(window, dims.maximum(total, 0), is_upper)._replace(out=out)
        # Where the windows leave elements over, onnxruntime skips about half of them at the start.
        spared = (not is_upper) + ("Conv" in node.op)
        if stride - window.reach < spared + 2:
            return window
        skipped = dims.maximum(-total - spared, 0) // 2
        return window._replace(before=window.before - skipped)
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
        out = dims.minimum(window.size * window.stride, full)
    else:
        return window._replace(out=full - window.before - window.after)
    window = _split_padding(window, dims.maximum(full - out, 0), mode == "SAME_UPPER")
    return window._replace(after=full - out - window.before, out=out)


@shape_of("Conv ConvInteger QLinearConv ConvTranspose DeformConv AveragePool LpPool MaxPool")
def _windowed(node: Node) -> Shape:
    batch, channels = node.x.dims[:2]
    if "Conv" in node.op:
        first, second = _kernel(node).dims[:2]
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


@shape_of("MaxUnpool")
def _max_unpool(node: Node) -> tuple[Any, ...]:
    if given := node.optional(2):
        return tuple(partial(given))
    return (*node.x.dims[:2], *(window.out for window in windows(node)))
