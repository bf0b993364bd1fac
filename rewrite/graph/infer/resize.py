"""How Resize and Upsample map each axis, and their shapes."""

from __future__ import annotations

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer.common import (
    ShapeFunction,
    axis_of,
    ints,
    partial,
    registrar,
)
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array

SHAPES: dict[str, ShapeFunction] = {}
shape_of = registrar(SHAPES)


NEAREST_TIE = 1e-6  # how near to a half onnxruntime takes for a half


_LONGEST_LISTED = 1 << 22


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
