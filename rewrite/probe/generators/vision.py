"""Resizing, sampling, regions and boxes."""

from __future__ import annotations

from typing import Any

import numpy as np

from onnx_rewrite.probe.sketch import Sketch, generates

_COORDINATES = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


def _interpolation(s: Sketch) -> dict[str, Any]:
    mode = s.pick(None, "nearest", "linear", "linear", "cubic" if s.opset >= 11 else "nearest")
    newer = "half_pixel_symmetric" if s.opset >= 19 else "half_pixel"
    rare = s.pick("tf_crop_and_resize", "tf_half_pixel_for_nn" if s.opset < 13 else newer)
    how = {"mode": mode, "coordinate_transformation_mode": s.pick(None, rare, *_COORDINATES)}
    if mode == "cubic":
        how |= {"cubic_coeff_a": s.maybe(-0.5), "exclude_outside": s.maybe(1)}  # type: ignore[dict-item]
    if mode in ("linear", "cubic"):
        return how | {"antialias": s.maybe(1)}
    return how | {"nearest_mode": s.maybe(*_ROUNDINGS)}


@generates("Resize", cases=72)
@generates("Upsample", cases=10)
def resize(s: Sketch) -> None:
    how = _interpolation(s)
    count = 2 if how["mode"] == "cubic" else s.pick(1, 2, 2, 2, 3)
    leading = s.pick([], *[[s.dim(1, 2), s.between(1, 2)]] * 4)
    only_batch = s.chance(0.3)
    shape = leading + [s.between(2, 7) if only_batch else s.dim(2, 7) for _ in range(count)]
    x, axes = s.input(shape, s.dtype(usual=0.7), 0, 50), list(range(len(shape)))
    if s.opset >= 18 and s.chance(0.4):
        how["axes"] = axes = s.random.sample(axes[-count:], count)
    moving = [axis >= len(leading) for axis in axes]
    if s.opset >= 11 and s.chance(0.45):
        sizes = [s.between(1, 12) for _ in range(count)]
        how["sizes"] = sizes
        if not s.dynamic and s.chance(0.2):
            how["sizes"] = s.feed(np.array(leading * (not all(moving)) + sizes))
        elif not all(moving):
            kept = s.node(s.node(x, op="Shape"), op="Slice", starts=[0], ends=[2])
            how["sizes"] = s.node(kept, s.const(sizes), op="Concat", axis=0)
        elif s.opset >= 18:
            how["keep_aspect_ratio_policy"] = s.maybe("not_larger", "not_smaller")
    else:
        choices = (1, 2, 2, 3, 1.5, 1.75, 2.6 if s.dynamic else 1.1) + (0.5, 0.6) * (
            s.op == "Resize"
        )
        shared = s.maybe(*choices)
        factors = [(shared or s.pick(*choices)) if moves else 1 for moves in moving]
        how["scales"] = np.array(factors, np.float32)
        if s.opset >= 11 and max(factors) > 1.1 and s.chance(0.15):
            how["scales"] = s.feed(how["scales"])
    if s.opset >= 11 and how["coordinate_transformation_mode"] == "tf_crop_and_resize":
        ends = [[s.pick(*options) if moves else idle for moves in moving] for idle, options in
                ((0, (0.13, -0.21)), (1, (0.83, 1.17)))]  # fmt: skip
        roi = np.array(ends, np.float32).ravel()
        how |= {"roi": s.feed(roi) if s.chance(0.3) else roi, "extrapolation_value": s.maybe(7.0)}
    if s.opset in (11, 12):
        how = dict.fromkeys(("roi", "scales"), np.zeros(0, np.float32)) | how
    s.steps = int(how["mode"] in ("linear", "cubic"))
    s.node(x, **how)


@generates("GridSample", cases=24)
def grid_sample(s: Sketch) -> None:
    count, batch = s.pick(2, 2, 3) if s.opset >= 20 else 2, s.dim(1, 2)
    dtype = s.pick("float32", "float32", "float32", "float64", "float16")
    prefix = "" if s.opset >= 20 else "bi"
    s.node(
        s.input([batch, s.dim(1, 2), *(s.dim(1, 5) for _ in range(count))], dtype),
        s.input([batch, *(s.dim() for _ in range(count)), count], "float32", -1.6, 1.6),
        mode=s.pick(None, "nearest", f"{prefix}linear", f"{prefix}cubic" if count == 2 else None),
        padding_mode=s.pick(None, "zeros", "border", "reflection"),
        align_corners=s.maybe(0, 1, 1),
    )


@generates("AffineGrid", cases=10)
def affine_grid(s: Sketch) -> None:
    count, batch = s.between(2, 3), s.dim(1, 2)
    image = s.input([batch, 1, *(s.dim() for _ in range(count))])
    size = s.node(image, op="Shape")
    s.node(s.input([batch, count, count + 1]), size, align_corners=s.maybe(0, 1, 1))


def _boxes(s: Sketch, leading: list[int], reach: float) -> Any:
    start = s.array([*leading, 2], low=-1, high=reach)
    return np.concatenate([start, start + s.array([*leading, 2], low=0.2, high=reach)], -1)


@generates("RoiAlign", cases=16)
@generates("MaxRoiPool", cases=6)
def region_pool(s: Sketch) -> None:
    count, scale = s.dim(2, 4), s.maybe(0.5, 2.0)
    sizes = [6, 7] if s.chance() else [s.dim(5, 7), s.dim(5, 7)]
    x, boxes, images = (
        s.input([2, 2, *sizes]),
        _boxes(s, [count], 5),
        s.array([count], "int64", 0, 1),
    )
    if s.op == "MaxRoiPool":
        rois = np.concatenate([images[:, None].astype(np.float32), boxes], 1)
        s.node(x, s.feed(rois), pooled_shape=[s.between(1, 3), 2], spatial_scale=scale)
        return
    ratio = s.pick(None, 0, 1, 2)
    s.node(
        x,
        s.feed(boxes),
        s.feed(images),
        mode=s.maybe("avg", "max" if ratio else "avg"),
        coordinate_transformation_mode=s.maybe("half_pixel", "output_half_pixel"),
        output_height=s.maybe(2, 3),
        output_width=s.maybe(2, 3),
        sampling_ratio=ratio,
        spatial_scale=scale,
    )


@generates("NonMaxSuppression", cases=16)
def non_max_suppression(s: Sketch) -> None:
    batch, count = s.dim(1, 2), s.dim(5, 9)
    boxes = _boxes(s, [batch, count], 3)
    chosen = s.node(
        s.feed(np.ceil(boxes) if s.chance() else boxes),  # whole numbers tie with the threshold
        s.input([batch, s.between(1, 2), count], low=-2, high=2),
        max_output_boxes_per_class=s.pick([2], [3], [20], [2**63 - 1], [0], None),
        iou_threshold=s.pick([0.5], [0.25], [0.1234], [0.0], None),
        score_threshold=s.maybe([0.2], [-0.1]),
        center_point_box=s.maybe(0, 1),
    )
    if s.chance():
        column = s.node(chosen, s.const(2), op="Gather", axis=1)
        s.node(s.input([30, 2]), column, op="Gather")


@generates("DepthToSpace SpaceToDepth", cases=8)
def blocks(s: Sketch) -> None:
    side, (batch, channels, height, width) = s.between(1, 3), s.shape(4, 4)
    if s.op == "DepthToSpace":
        shape = [batch, s.between(1, 2) * side * side, height, width]
    else:
        shape = [batch, channels, height * side, width * side]
    s.node(s.input(shape, s.dtype(usual=0.7)), blocksize=side, mode=s.maybe("DCR", "CRD", "CRD"))
