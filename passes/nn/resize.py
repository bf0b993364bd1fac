"""Resize and Upsample: restated where TVM can do them, and else by gathering along each axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.infer.resize import NEAREST_TIE, Stretch, source_of, stretches
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.parts.indices import along, clamp
from onnx_rewrite.passes.parts.interpolation import cubic_weight
from onnx_rewrite.passes.parts.precision import real_dtype

_CROP = "tf_crop_and_resize"


def _filters(node: Node, stretch: Stretch) -> bool:
    """Whether antialias makes a difference along this axis."""
    shrinks = stretch.scale is None or stretch.scale < 1
    return bool(node.arg("antialias") and shrinks and stretch.mode != "nearest")


@node_pass(
    "Resize Upsample",
    "legalise",
    "close",
    fires=[
        "(float[1,1,2,3] x) => (y) <int64[2] s = {6, 4}> { y = Resize<axes = [3, 2]>(x, , , s) }",
        "opset 10 (float[1,1,2,3] x) => (y) <float[4] s = {1, 1, 2, 2}> "
        '{ y = Resize<mode = "linear">(x, s) }',
    ],
)
def respell_resize(b: Site, node: Node) -> Value | None:
    """The importers ignore axes and keep_aspect_ratio_policy, and misread the old versions.
    Name the mode, and give a scale or a size for every axis."""
    x, axes = node.x, stretches(node)
    moving = [s for s in axes if not s.is_idle]
    if not moving or axes[0].coordinates == _CROP or any(_filters(node, s) for s in moving):
        return None
    if len({s.rounding for s in moving}) > 1 or not all(s.follows_sizes for s in axes):
        return None
    if not (3 <= x.rank <= 5 and axes[0].is_idle and axes[1].is_idle):
        return None
    first, sizes = moving[0], [s.out for s in axes]
    how: dict[str, Any] = {"sizes": sizes}
    if not dims.is_static(sizes):
        how = {"scales": [s.scale for s in axes]}
        if None in how["scales"]:
            return None
    if first.mode == "nearest":
        how["nearest_mode"] = first.rounding
    elif first.mode == "cubic":
        how |= {name: node.arg(name) for name in ("cubic_coeff_a", "exclude_outside")}
    y = b.Resize(x, mode=first.mode, coordinate_transformation_mode=first.coordinates, **how)
    made = b.nodes[-1]
    is_alike = y.dims == node.y.dims and all(
        s.is_idle or not isinstance(s.size, int) or _picks_alike(s, t)
        for s, t in zip(axes, stretches(made), strict=True)
    )
    # Where only pinning is left to do, the native op is better than a lowering that needs it too.
    before = {defect.importer for defect in b.defects(node) if defect.kind != "dynamic"}
    after = b.defects(made)
    helps = not after or (before and all(defect.kind == "dynamic" for defect in after))
    return y if is_alike and helps else None


def _picks_alike(old: Stretch, new: Stretch) -> bool:
    if old.mode == "nearest":
        return bool((old.nearest(old.sources()) == new.nearest(new.sources())).all())
    return bool(np.allclose(old.sources(), new.sources(), rtol=1e-6, atol=1e-6))


@node_pass(
    "Resize Upsample",
    "legalise",
    fires=["(float[1,2,n,3] x) => (y) <float[4] s = {1, 1, 2, 2}> { y = Resize(x, , s) }"],
)
def repeat_pixels(b: Site, node: Node) -> Value | None:
    """Relax computes the dynamic size of a Resize in floats, and then cannot tell that it equals
    any other. Repeating each pixel in a square is a Tile and a DepthToSpace."""
    x, axes = node.x, stretches(node)
    if x.rank != 4 or dims.is_static(x.dims[2:]) or x.dtype not in ("float32", "uint8"):
        return None
    side, last = int(axes[3].scale or 0), axes[3]
    if [s.scale for s in axes] != [1, 1, side, side] or last.mode != "nearest":
        return None
    is_floor = (last.coordinates, last.rounding) == ("asymmetric", "floor")
    is_centred = last.coordinates.endswith("half_pixel") and last.rounding.startswith("round")
    if not (is_floor or is_centred):
        return None
    return b.DepthToSpace(b.Tile(x, [1, side * side, 1, 1]), blocksize=side)


@node_pass(
    "Resize Upsample",
    "legalise",
    "close",
    fires=[
        '(float[3,5] x) => (y) <float[2] s = {1.75, 1.5}> { y = Resize<mode = "linear">(x, , s) }',
        "(float[2,7] x) => (y) <float[2] s = {1, 0.6}> "
        '{ y = Resize<mode = "cubic", antialias = 1>(x, , s) }',
        "(float[n] x) => (y) <float[1] s = {1.5}> { y = Resize(x, , s) }",
    ],
)
def resize_by_gather(b: Site, node: Node) -> Value:
    """TVM resizes only the spatial axes, by the ratio of their sizes and without antialias.
    Along each axis, gather the neighbours of every new position and weigh them."""
    x, axes = node.x, stretches(node)
    if axes and axes[0].mode != "nearest":
        x = b.cast(x, real_dtype(x))
    outside = []
    for axis, stretch in enumerate(axes):
        if stretch.is_idle:
            continue
        sources = _sources(b, stretch, *_region(b, node, axis))
        if stretch.mode == "nearest":
            x = b.Gather(x, _nearest(b, stretch, sources), axis=axis)
        else:
            x = _interpolated(b, node, x, axis, stretch, sources)
        if stretch.coordinates == _CROP:
            beyond = (sources < 0) | (sources > stretch.size - 1)
            outside.append(along(b, beyond, axis, x.rank))
    for beyond in outside:
        if beyond.const is None or beyond.numpy().any():
            x = b.Where(beyond, node.arg("extrapolation_value"), x)
    if x.dtype != node.x.dtype and not dtypes.is_float(node.x.dtype):
        # onnxruntime rounds only what it has filtered.
        x = clamp(b, b.Round(x) if node.arg("antialias") else x, *_limits(node.x.dtype))
    return b.cast(x, node.x.dtype)


@node_pass(
    "Resize",
    "legalise",
    "close",
    fires=[
        "(float[3] x, int64[1] n) => (y) <int64 c = {4}> { s = Add(n, c) y = Resize(x, , , s) }"
    ],
)
def resize_to_given_size(b: Site, node: Node) -> Value | None:
    """The same, where the size of the result is only known when the model runs."""
    x, mode = node.x, node.arg("mode")
    if not node.y.own_dims or node.version < 11:
        return None
    coordinates = node.arg("coordinate_transformation_mode")
    is_plain = node.arg("keep_aspect_ratio_policy", "stretch") == "stretch"
    if not is_plain or node.arg("antialias") or coordinates.startswith("tf_"):
        return None
    if mode != "nearest":
        if not dtypes.is_float(x.dtype):
            return None
        x = b.cast(x, real_dtype(x))
    sizes = node.optional(3)
    for place, axis in enumerate(map(x.axis, node.arg("axes", range(x.rank)))):
        size, scale = x.dims[axis], None
        if sizes is not None and sizes.shape != (0,):
            out = b.Gather(sizes, place)
            is_idle = node.y.dims[axis] == size
        else:
            scale = b.Gather(node.input(2), place)
            out = b.cast(scale * size, "int64")
            is_idle = scale.const is not None and scale.numpy() == 1
        if is_idle:
            continue
        stretch = Stretch(
            size, b.sizes.of_data(out), None, mode, coordinates, node.arg("nearest_mode")
        )
        sources = _sources(b, stretch, 0, 1, scale)
        if mode == "nearest":
            x = b.Gather(x, _nearest(b, stretch, sources), axis=axis)
        else:
            x = _interpolated(b, node, x, axis, stretch, sources)
    return b.cast(x, node.x.dtype)


def _limits(dtype: str) -> tuple[float, float]:
    if dtype not in dtypes.INTS:
        raise Unknown(f"{dtype} cannot be interpolated")
    low, high = dtypes.int_range(dtype)
    return float(low), float(min(high, np.nextafter(np.float32(high + 1), np.float32(0))))


def _region(b: Site, node: Node, axis: int) -> tuple[Any, Any]:
    """The start and the end of the roi along the axis."""
    roi = node.operand("roi")
    if node.arg("coordinate_transformation_mode") != _CROP or roi is None or roi.shape == (0,):
        return np.float32(0), np.float32(1)
    axes = [node.x.axis(each) for each in node.arg("axes", range(node.x.rank))]
    roi = b.cast(roi, "float32")
    ends = [b.Gather(roi, axes.index(axis) + side) for side in (0, len(axes))]
    start, end = (each if each.const is None else each.numpy() for each in ends)
    return start, end


def _sources(b: Site, stretch: Stretch, start: Any, end: Any, scale: Any = None) -> Value:
    is_static = dims.is_static([stretch.size, stretch.out]) and stretch.scale is not None
    if is_static and not isinstance(start, Value):
        return b.const(stretch.sources(start, end))
    size, out = (
        np.float32(dim) if isinstance(dim, int) else b.value(dim, "float32")
        for dim in (stretch.size, stretch.out)
    )
    if scale is None:
        scale = out / size if stretch.scale is None else np.float32(stretch.scale)
    places = b.cast(b.ramp(stretch.out), "float32")
    sources = source_of(stretch.coordinates, places, size, out, scale, start, end)
    if isinstance(out, Value) and stretch.coordinates in (
        "align_corners", "pytorch_half_pixel", _CROP,
    ):  # fmt: skip
        single = source_of(stretch.coordinates, np.float32(0), size, 1, scale, start, end)
        return b.Where(out > 1, sources, single)
    return b.value(sources)


def _nearest(b: Site, stretch: Stretch, sources: Value) -> Value:
    if sources.const is not None and isinstance(stretch.size, int):
        return b.const(stretch.nearest(sources.numpy()))
    if stretch.rounding in ("floor", "ceil"):
        picked = b.op(stretch.rounding.title(), sources)
    else:
        below = b.Floor(sources)
        tie = -NEAREST_TIE if stretch.rounding == "round_prefer_ceil" else NEAREST_TIE
        picked = below + b.cast(sources - below - 0.5 > tie, "float32")
    return b.cast(clamp(b, picked, 0, stretch.size - 1), "int64")


def _interpolated(
    b: Site, node: Node, x: Value, axis: int, stretch: Stretch, sources: Value
) -> Value:
    shrink = 1.0
    if _filters(node, stretch):
        if stretch.scale is None:
            raise Unknown("the width of the antialias filter follows a dynamic dim")
        shrink = stretch.scale
    is_cubic = stretch.mode == "cubic"
    radius = math.ceil((1 + is_cubic) / shrink)
    sources = b.Unsqueeze(sources, [1])
    places = b.Floor(sources) + np.arange(1 - radius, radius + 1)
    distance = b.Abs(places - sources)
    if shrink < 1:
        distance = distance * shrink
    if is_cubic:
        weights = cubic_weight(b, distance, node.arg("cubic_coeff_a"))
    else:
        weights = b.Max(1 - distance, 0)
    inside = clamp(b, places, 0, stretch.size - 1)
    if node.arg("exclude_outside"):
        weights = b.Where(b.Equal(inside, places), weights, 0)
    if node.arg("exclude_outside") or shrink < 1:
        weights = weights / b.ReduceSum(weights, axes=[1])
    weights = b.cast(weights, x.dtype)
    if axis < x.rank - 1:
        weights = b.Unsqueeze(weights, list(range(2, x.rank - axis + 1)))
    neighbours = b.Gather(x, b.cast(inside, "int64"), axis=axis)
    return b.ReduceSum(neighbours * weights, axes=[axis + 1], keepdims=0)
