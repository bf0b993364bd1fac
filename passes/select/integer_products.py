"""A product of two quantised tensors is one of integers, and a scaling of its sums."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.infer.windows import Window, windows
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.passes.nn.convolution import fits_attribute, pads_of, widths_of
from onnx_rewrite.passes.select import levels
from onnx_rewrite.passes.select.levels import Grid, Quantised

_MOST_TERMS = 2**31 // 255**2  # whose sum cannot leave int32


def _scales(x: Quantised, w: Quantised, axis: int) -> Array:
    """Of the sums. `axis` is the weight's for the channels of the result."""
    if w.grid.axis not in (None, axis):
        raise Unknown("the scales of the weight change along the sum")
    if not 0 < math.prod(w.levels.sizes) <= _MOST_TERMS * w.levels.size(axis):
        raise Unknown("the sums are empty, or may overflow")
    scales = np.asarray(x.grid.scale * w.grid.scale)
    if not np.isfinite(scales).all():
        raise Unknown("the product of the scales overflows")
    return scales


def _by_channel(b: Site, numbers: Array, rank: int) -> Value:
    return b.const(numbers.reshape([-1, *[1] * (rank - 2)] if numbers.size > 1 else []))


def _convolve(b: Site, x: Quantised, w: Quantised, axes: Sequence[Window], group: int) -> Value:
    """The sums, as int32."""
    image, pads, zeros = x.levels, pads_of(axes), np.unique(w.grid.zero)
    if not fits_attribute(pads):
        sides = [(0, 0), (0, 0), *widths_of(axes).values()]
        widths = [side[end] for end in (0, 1) for side in sides]
        image, pads = b.Pad(image, widths, b.const(x.grid.zero)), [0] * len(pads)
    how: dict[str, Any] = {"group": group, "pads": pads}
    how |= {"strides": [a.stride for a in axes], "dilations": [a.dilation for a in axes]}

    def sums(filters: Value, zero: Array | None) -> Value:
        shift = b.const(zero.reshape(())) if zero is not None and zero.any() else None
        return b.ConvInteger(image, filters, b.const(x.grid.zero), shift, **how)

    if zeros.size == 1:
        return sums(w.levels, zeros)
    # onnxruntime's ConvInteger has one zero point for all filters.
    filters, *window = w.levels.sizes
    if group > 1 and window[0] > 1:
        raise Unknown("the filters of a group have zero points of their own")
    ones = b.const(np.ones([filters if group > 1 else 1, *window], w.levels.dtype))
    shifts = _by_channel(b, w.grid.zero.astype("int32"), image.rank)
    return sums(w.levels, None) - sums(ones, None) * shifts


def _scaled(b: Site, sums: Value, scales: Array, bias: Array | None) -> Value:
    y = b.cast(sums, "float32") * _by_channel(b, scales, sums.rank)
    return y if bias is None else y + _by_channel(b, bias, sums.rank)


_BYTES = "1, -2, 3, 40, -5, 60, 7, -80, 0, 2, 4, 127"
_GRIDS = "float s = {0.1}, uint8 z = {7}, float[3] t = {0.5, 0.25, 0.03}, int8[3] o = {0, 0, 0}"


@node_pass(
    "Conv",
    "convert",
    "close",
    only_if_fit=True,
    fires=[
        f"""target relax-fast (uint8[n,2,5] q) => (y)
          <int8[3,2,2] k = {{{_BYTES}}}, {_GRIDS}, float[3] c = {{1, 2, 3}}> {{
          x = DequantizeLinear(q, s, z) w = DequantizeLinear<axis = 0>(k, t, o)
          y = Conv<pads = [1, 0]>(x, w, c) }}"""
    ],
    stays=[
        f"""target relax-fast (uint8[n,3,5] q) => (y) <int8[2,3,2] k = {{{_BYTES}}}, {_GRIDS}> {{
          x = DequantizeLinear(q, s, z) w = DequantizeLinear<axis = 1>(k, t, o) y = Conv(x, w) }}"""
    ],
)
def select_integer_convolution(b: Site, node: Node) -> Value:
    """A Conv of dequantised bytes and a dequantised weight is a ConvInteger, scaled."""
    levels.require_our_kernels(b)
    x, w, bias = levels.activation(b, node.x), levels.weight(b, node.input(1)), node.optional(2)
    scales = _scales(x, w, 0)
    sums = _convolve(b, x, w, windows(node), node.arg("group"))
    return _scaled(b, sums, scales, levels.constant(b, bias) if bias else None)


@node_pass(
    "QLinearConv",
    "convert",
    "close",
    only_if_fit=True,
    fires=[
        f"""target relax-fast (uint8[n,2,5] x) => (y)
          <int8[3,2,2] w = {{{_BYTES}}}, {_GRIDS}, float u = {{9.7}}, int32[3] c = {{5, -9, 0}}> {{
          y = QLinearConv<pads = [0, 1]>(x, s, z, w, t, o, u, z, c) }}"""
    ],
)
def select_qlinear_convolution(b: Site, node: Node) -> Value:
    """A QLinearConv is a ConvInteger, whose sums are scaled once and rounded."""
    levels.require_our_kernels(b)
    x = Quantised.of(node.x, Grid.of(node.input(1), node.input(2), node.x.dtype))
    w = Quantised(node.input(3), Grid.of(node.input(4), node.input(5), node.input(3).dtype, 0))
    result = Grid.of(node.input(6), node.input(7), node.y.dtype)
    scales = np.asarray(_scales(x, w, 0) / result.scale)
    sums = _convolve(b, x, w, windows(node), node.arg("group"))
    if bias := node.optional(8):
        sums = sums + _by_channel(b, bias.numpy(), sums.rank)
    return Grid(levels.WHOLE_NUMBERS.scale, result.zero).quantise(b, _scaled(b, sums, scales, None))


@node_pass(
    "ConvTranspose",
    "convert",
    "close",
    fires=[
        f"""target relax-fast (uint8[n,2,5] q) => (y)
          <int8[2,3,2] k = {{{_BYTES}}}, {_GRIDS}, float[3] c = {{1, 2, 3}}> {{
          x = DequantizeLinear(q, s, z) w = DequantizeLinear<axis = 1>(k, t, o)
          y = ConvTranspose<strides = [2]>(x, w, c) }}""",
        f"""target relax-fast (uint8[1,2,4,3] q) => (y)
          <int8[2,1,3,2] k = {{{_BYTES}}}, {_GRIDS}> {{
          x = DequantizeLinear(q, s, z) w = DequantizeLinear(k, s)
          y = ConvTranspose<strides = [2, 3], pads = [1, 0, 1, 1], group = 2>(x, w) }}""",
    ],
)
def select_integer_transposed_convolution(b: Site, node: Node) -> Value:
    """A ConvTranspose of dequantised tensors is a ConvInteger with filters for each place within
    a stride, whose results are then interleaved."""
    levels.require_our_kernels(b)
    x, w = levels.activation(b, node.x), levels.weight(b, node.input(1))
    axes, group, bias = windows(node), node.arg("group"), node.optional(2)
    if any(a.dilation > 1 for a in axes) or not fits_attribute(pads_of(axes)) or len(axes) > 3:
        raise Unknown("it is dilated, or its padding is negative or dynamic")
    if w.levels.size(0) != x.levels.size(1):
        raise Unknown("the weight does not fit the input")
    filters, strides = w.levels.size(1), [a.stride for a in axes]

    def by_phase(numbers: Array, groups: int = 1) -> Array:
        each = np.broadcast_to(numbers.ravel(), [groups * filters]).reshape(groups, 1, filters)
        return np.broadcast_to(each, [group, math.prod(strides), filters]).ravel()

    scales = by_phase(_scales(x, w, 1))
    grid = Grid(w.grid.scale, by_phase(w.grid.zero), 0)
    phases = Quantised(b.const(_phase_filters(w, strides, group)), grid)
    steps = [_plain_window(a, size) for a, size in zip(axes, phases.levels.sizes[2:], strict=True)]
    sums = _convolve(b, x, phases, steps, group)
    y = _scaled(b, sums, scales, by_phase(levels.constant(b, bias), group) if bias else None)
    y = _interleaved(b, y, strides, group)
    for axis, a in enumerate(axes, 2):
        if a.before or y.dims[axis] != a.out:
            y = b.slice(y, axis, a.before, a.before + a.out)
    return y


def _phase_filters(w: Quantised, strides: Sequence[int], group: int) -> Array:
    """[group * places in a stride * filters, depth, taps...]"""
    channels, filters, *sizes = w.levels.sizes
    taps = [-(-size // stride) for size, stride in zip(sizes, strides, strict=True)]
    whole = [n * stride for n, stride in zip(taps, strides, strict=True)]
    padded = np.empty([channels, filters, *whole], w.levels.dtype)
    padded[...] = w.grid.zero.reshape([-1, *[1] * len(sizes)])
    padded[tuple(map(slice, w.levels.sizes))] = w.levels.numpy()
    pairs = [n for pair in zip(taps, strides, strict=True) for n in pair]
    split = padded.reshape(group, channels // group, filters, *pairs)
    of_taps, of_places = range(3, split.ndim, 2), range(4, split.ndim, 2)
    turned = np.flip(split, tuple(of_taps)).transpose(0, *of_places, 2, 1, *of_taps)
    return turned.reshape(-1, channels // group, *taps)


def _plain_window(transposed: Window, taps: int) -> Window:
    """Whose results, a stride of them for each step, reach to the end of the other's."""
    past = transposed.before + transposed.out - transposed.size * transposed.stride
    if not isinstance(past, int):
        raise Unknown("the size of its result does not follow that of its input")
    after = max(0, -(-past // transposed.stride))
    return Window(transposed.size, taps, 1, 1, taps - 1, after, transposed.size + after)


def _interleaved(b: Site, y: Value, strides: Sequence[int], group: int) -> Value:
    """By way of channels last, which is how the kernels lay both tensors out."""
    (batch, _, *sizes), count = y.dims, len(strides)
    filters = y.size(1) // group // math.prod(strides)
    y = b.transpose(y, [0, *range(2, y.rank), 1])
    y = b.reshape(y, [batch, *sizes, group, *strides, filters])
    pairs = [axis for i in range(count) for axis in (1 + i, 2 + count + i)]
    y = b.transpose(y, [0, *pairs, 1 + count, y.rank - 1])
    spread = [size * stride for size, stride in zip(sizes, strides, strict=True)]
    y = b.reshape(y, [batch, *spread, group * filters])
    return b.transpose(y, [0, count + 1, *range(1, count + 1)])


@node_pass(
    "MatMul Gemm",
    "convert",
    "close",
    only_if_fit=True,
    fires=[
        f"""target relax-fast (uint8[n,2,4] q) => (y) <int8[4,3] k = {{{_BYTES}}}, {_GRIDS}> {{
          x = DequantizeLinear(q, s, z) w = DequantizeLinear(k, t, o) y = MatMul(x, w) }}""",
        f"""target relax-fast (uint8[n,4] q) => (y)
          <int8[3,4] k = {{{_BYTES}}}, {_GRIDS}, int32[3] c = {{5, -9, 0}}> {{
          x = DequantizeLinear(q, s, z) w = DequantizeLinear<axis = 0>(k, t, o)
          d = DequantizeLinear<axis = 0>(c, t) y = Gemm<transB = 1, alpha = 2.0>(x, w, d) }}""",
    ],
)
def select_integer_matmul(b: Site, node: Node) -> Value:
    """A product of dequantised bytes and a dequantised matrix is a MatMulInteger, scaled."""
    levels.require_our_kernels(b)
    x, w = levels.activation(b, node.x), levels.weight(b, node.input(1))
    if w.levels.rank != 2 or x.levels.rank < 2:
        raise Unknown("it is no product of rows and a matrix")
    x = x.transposed(b, [1, 0]) if node.arg("transA") else x
    w = w.transposed(b, [1, 0]) if node.arg("transB") else w
    scales = np.asarray(_scales(x, w, 1) * np.float32(node.arg("alpha", 1)))
    shift = b.const(w.grid.zero) if w.grid.zero.any() else None
    sums = b.MatMulInteger(x.levels, w.levels, b.const(x.grid.zero), shift)
    y = b.cast(sums, "float32") * b.const(scales)
    if (bias := node.optional(2)) and (beta := node.arg("beta", 1)):
        with suppress(Unknown):  # it may be computed
            bias = b.const(levels.constant(b, bias))
        y = y + (bias if beta == 1 else bias * beta)
    return y
