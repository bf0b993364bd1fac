"""Shapes of convolutions, pools, normalisations, transforms and resizes."""

from __future__ import annotations

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim, Shape
from onnx_rewrite.graph.infer.common import (
    Mismatch,
    ShapeFunction,
    axis_of,
    ints,
    merged,
    partial,
    registrar,
)
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array

SHAPES: dict[str, ShapeFunction] = {}
shape_of = registrar(SHAPES)
NEAREST_TIE = 1e-6  # how near to a half onnxruntime takes for a half
_LONGEST_LISTED = 1 << 22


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


@shape_of("Col2Im")
def _col2im(node: Node) -> tuple[Any, ...]:
    batch, rows, _ = node.x.dims
    return batch, rows // dims.product(node.input(2).elements()), *partial(node.input(1))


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


@shape_of("GroupNormalization MeanVarianceNormalization")
def _like_input(node: Node) -> Shape:
    return node.x.dims


@shape_of("DepthToSpace SpaceToDepth")
def _blocks(node: Node) -> Shape:
    (batch, channels, height, width), side = node.x.dims, node.attrs["blocksize"]
    if node.op == "DepthToSpace":
        return batch, channels // (side * side), height * side, width * side
    return batch, channels * side * side, height // side, width // side


@shape_of("CenterCropPad")
def _center_crop_pad(node: Node) -> tuple[Any, ...]:
    shape = list(node.x.dims)
    axes = ints(node, "axes") or range(len(shape))
    for axis, size in zip(axes, partial(node.input(1)), strict=True):
        shape[axis] = size
    return tuple(shape)


@shape_of("AffineGrid")
def _affine_grid(node: Node) -> tuple[Any, ...]:
    _, _, *sizes = partial(node.input(1))
    return node.x.dims[0], *sizes, len(sizes)


def transform_of(node: Node) -> tuple[int, Dim]:
    """The axis and the length of a DFT."""
    axis = axis_of((ints(node, "axis") or [-2])[0], node.x.rank)
    if given := node.optional(1):
        return axis, given.elements()[0]
    size = node.x.dims[axis]
    return axis, 2 * (size - 1) if node.arg("inverse") and node.arg("onesided") else size


@shape_of("DFT")
def _dft(node: Node) -> Shape:
    (axis, length), shape = transform_of(node), list(node.x.dims)
    halves, inverse = node.arg("onesided"), node.arg("inverse")
    shape[axis] = length // 2 + 1 if halves and not inverse else length
    return (*shape[:-1], 1 if halves and inverse else 2)


def frames_of(node: Node) -> tuple[Dim, Dim, Dim]:
    """The number, the step and the length of the frames of an STFT."""
    size, (step,) = node.x.dims[1], node.input(1).elements()
    if window := node.optional(2):
        length = window.dims[0]
    else:
        length = given.elements()[0] if (given := node.optional(3)) else size
    return (size - length) // step + 1, step, length


@shape_of("STFT")
def _stft(node: Node) -> Shape:
    count, _, length = frames_of(node)
    return node.x.dims[0], count, length // 2 + 1 if node.arg("onesided") else length, 2


class Stretch(NamedTuple):
    """How a Resize or an Upsample maps one axis. The arithmetic is onnxruntime's, in float32."""

    size: Dim
    out: Dim
    scale: float | None  # None if it follows from dynamic dims
    mode: str  # nearest, linear or cubic
    coordinates: str  # the coordinate_transformation_mode
    rounding: str  # the nearest_mode

    @property
    def is_idle(self) -> bool:
        """Every element stays where it is: onnxruntime does not look at the coordinates then."""
        return self.size == self.out and self.scale == 1

    def sources(self, start: Any = 0, end: Any = 1) -> Array:
        """Where in the input each element of the output lies."""
        if not (isinstance(self.size, int) and isinstance(self.out, int) and self.scale):
            raise Unknown("the resized dim is dynamic or empty")
        if self.out > _LONGEST_LISTED:
            raise Unknown(f"the resized dim is longer than {_LONGEST_LISTED:,}")
        size, out, scale = map(np.float32, (self.size, self.out, self.scale))
        places = np.arange(self.out, dtype=np.float32)
        found = source_of(self.coordinates, places, size, out, scale, start, end)
        return np.asarray(found, np.float32)

    def nearest(self, sources: Array) -> Array:
        if self.rounding in ("floor", "ceil"):
            picked = np.floor(sources) if self.rounding == "floor" else np.ceil(sources)
        else:
            below = np.floor(sources)
            beyond_half = sources - below - np.float32(0.5)
            tie = -NEAREST_TIE if self.rounding == "round_prefer_ceil" else NEAREST_TIE
            picked = below + (beyond_half > tie)
        return np.asarray(np.clip(picked, 0, self.size - 1), np.int64)  # type: ignore[arg-type]

    @property
    def follows_sizes(self) -> bool:
        """Whether multiplying by size / out, in place of dividing by the scale, does the same."""
        if self.is_idle:
            return self.coordinates not in ("tf_crop_and_resize", "tf_half_pixel_for_nn")
        if not (isinstance(self.size, int) and isinstance(self.out, int)):
            by_sizes = self.scale is None or self.coordinates == "align_corners"
            return by_sizes and self.mode != "nearest"
        if self.coordinates == "tf_crop_and_resize":
            return self.mode != "nearest"
        if not self.size or not self.out or self.out > _LONGEST_LISTED:
            return False
        sources, places = self.sources(), np.arange(self.out, dtype=np.float64)
        if self.coordinates == "align_corners":
            step = (self.size - 1) / max(self.out - 1, 1)
        else:
            step = self.size / self.out
        half = 0.5 * ("half_pixel" in self.coordinates)
        exact = (places + half) * float(np.float32(step))
        back = 0 if self.coordinates == "tf_half_pixel_for_nn" else half
        if self.coordinates == "pytorch_half_pixel" and self.out == 1:
            return True
        if self.mode != "nearest":
            return bool(np.allclose(exact - back, sources, rtol=1e-6, atol=1e-6))
        # A fused multiply-add rounds once, and a tie can fall either way.
        slack = {"floor": 1e-5, "ceil": -1e-5}.get(self.rounding, 0)
        for product in (exact, exact.astype(np.float32)):
            place = (product - back).astype(np.float32) + np.float32(slack)
            if self.rounding.startswith("round"):
                up = self.rounding == "round_prefer_ceil"
                place = np.floor(place + 0.5) if up else np.ceil(place - 0.5)
            if (self.nearest(place) != self.nearest(sources)).any():
                return False
        return True


def source_of(
    coordinates: str, place: Any, size: Any, out: Any, scale: Any, start: Any = 0, end: Any = 1
) -> Any:
    """The coordinate transformation, on float32 arrays or on the values of a graph."""
    one, half = np.float32(1), np.float32(0.5)
    is_single = not isinstance(out, Value) and out == 1
    if coordinates == "asymmetric":
        return place / scale
    if coordinates == "tf_half_pixel_for_nn":
        return (place + half) / scale
    if coordinates in ("align_corners", "pytorch_half_pixel") and is_single:
        return place
    if coordinates == "align_corners":
        return place * (size - one) / (out - one)
    if coordinates == "tf_crop_and_resize":
        if is_single:
            return place + (start + end) * half * (size - one)
        return start * (size - one) + place * (end - start) * (size - one) / (out - one)
    centred = (place + half) / scale - half
    if coordinates == "half_pixel_symmetric":
        return centred + size * half * (one - out / (scale * size))
    return centred


def _resize_targets(node: Node) -> tuple[list[int], list[Any], list[Any]]:
    """The axes, with the size and the scale of each; None for what is not known."""
    shape = node.x.dims
    axes = [axis_of(axis, len(shape)) for axis in ints(node, "axes") or range(len(shape))]
    given = node.operand("sizes")
    if given is None or not (sizes := partial(given)):
        scales = partial(node.operand("scales"))
        pairs = zip(axes, scales, strict=True)
        return axes, [_scaled(shape[axis], scale) for axis, scale in pairs], scales
    scales = [_ratio(size, shape[axis]) for axis, size in zip(axes, sizes, strict=True)]
    policy = node.arg("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return axes, sizes, scales
    if None in scales or not dims.is_static([shape[axis] for axis in axes]):
        return axes, [None] * len(axes), [None] * len(axes)
    scale = np.float32(min(scales) if policy == "not_larger" else max(scales))
    sizes = [int(float(scale * np.float32(node.x.size(axis))) + 0.5) for axis in axes]
    return axes, sizes, [float(scale)] * len(axes)


def _ratio(out: Any, size: Dim) -> float | None:
    if isinstance(out, int) and isinstance(size, int):
        return float(np.float32(out) / np.float32(size)) if size else 1.0
    whole = dims.exact_div(out, size) if isinstance(out, dims.Expr) and size != 0 else None
    return float(whole) if isinstance(whole, int) else None


def stretches(node: Node) -> list[Stretch]:
    """One for each axis of a Resize or an Upsample."""
    targets = {axis: rest for axis, *rest in zip(*_resize_targets(node), strict=True)}
    mode, found = node.arg("mode").removeprefix("bi"), []
    coordinates = node.arg("coordinate_transformation_mode", "asymmetric")
    keeps_shape = all(out == node.x.dims[axis] for axis, (out, _) in targets.items())
    for axis, size in enumerate(node.x.dims):
        out, scale = targets.get(axis, (size, 1.0))
        if out is None or not (scale is None or isinstance(scale, float)):
            raise Unknown("the size of the result is only known when the model runs")
        # onnxruntime copies a tensor that keeps its shape, and with antialias each such axis.
        if keeps_shape or (out == size and node.arg("antialias")):
            scale = 1.0
        # Before opset 11 onnxruntime rounds up on an axis that shrinks.
        rounding = node.arg("nearest_mode", "ceil" if scale and scale < 1 else "floor")
        found.append(Stretch(size, out, scale, mode, coordinates, rounding))
    return found


@shape_of("Resize Upsample")
def _resize(node: Node) -> tuple[Any, ...]:
    shape: list[Any] = list(node.x.dims)
    for axis, size in zip(*_resize_targets(node)[:2], strict=True):
        shape[axis] = size if isinstance(size, int | dims.Expr) else None
    return tuple(shape)


def _scaled(size: Dim, scale: Any) -> Dim | None:
    if not isinstance(scale, float):
        return None
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))  # in float32, as onnxruntime does
    # A scale such as 0.6 acts as 3/5, unless it lies so far below that a product rounds down.
    meant = Fraction(scale).limit_denominator(100)
    is_alike = -(2**-25) * meant <= Fraction(scale) - meant <= 2**-24 * meant
    return size * meant.numerator // meant.denominator if is_alike else None
