"""Convolutions, pools and padding."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from onnx_rewrite.probe.sketch import Sketch, generates


def _window(s: Sketch, count: int, *, auto_pad: bool = True) -> tuple[dict[str, Any], list[int]]:
    """The attributes of a sliding window, and sizes that it fits into."""
    kernel = [s.between(1, 3) for _ in range(count)]
    how: dict[str, Any] = {"kernel_shape": kernel}
    how["strides"] = s.maybe([s.pick(1, 2, 3, 1, 2, 4) for _ in kernel])
    if s.chance(0.35) and s.schema.own_name("dilations"):
        how["dilations"] = [s.between(1, 2) for _ in kernel]
    # With dilations, onnxruntime's SAME padding is not ONNX's.
    if auto_pad and s.chance(0.4) and "dilations" not in how:
        how["auto_pad"] = s.pick("SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET")
    elif s.chance(0.7):
        how["pads"] = [s.between(0, size - 1) for size in kernel * 2]
    gaps = how.get("dilations") or [1] * count
    least = [(size - 1) * gap + 1 for size, gap in zip(kernel, gaps, strict=True)]
    only_batch = s.chance(0.4)
    return how, [s.between(n, n + 4) if only_batch else s.dim(n, n + 4) for n in least]


def _slid(how: dict[str, Any], sizes: list[int]) -> list[int]:
    """The number of windows along each axis."""
    count = len(sizes)
    strides, gaps = (how.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = how.get("pads") or [0] * 2 * count
    return [
        (size + sum(pads[i::count]) - (how["kernel_shape"][i] - 1) * gaps[i] - 1) // strides[i] + 1
        for i, size in enumerate(sizes)
    ]


@generates("Conv ConvTranspose", cases=36)
def convolution(s: Sketch) -> None:
    count = s.pick(1, 1, 2, 2, 2, 2, 3, 3 + (s.op == "Conv"))
    dtype, (how, sizes) = s.dtype(usual=0.85), _window(s, count)
    groups, taken, made = s.pick(1, 1, 2, 3), s.between(1, 2), s.between(1, 2)
    channels = [groups * made, taken] if s.op == "Conv" else [groups * taken, made]
    weight = s.weight([*channels, *how["kernel_shape"]], dtype)
    if s.op == "ConvTranspose":
        strides = how["strides"] or [1] * count
        how["output_padding"] = s.maybe([s.between(0, step - 1) for step in strides])
        if s.chance(0.25) and not s.dynamic and not how.get("pads"):
            how["output_shape"] = [n * step for n, step in zip(sizes, strides, strict=True)]
    if s.chance(0.3):
        del how["kernel_shape"]
    x = s.input([s.dim(1, 2), groups * taken, *sizes], dtype)
    bias = s.weight([groups * made], dtype) if s.chance() else None
    y = s.node(x, weight, bias, group=groups, **how)
    if s.chance(0.25):
        statistics = [s.const(s.array([groups * made], dtype, 0.5, 2)) for _ in range(4)]
        s.node(y, *statistics, op="BatchNormalization")


@generates("DeformConv")
def deform_conv(s: Sketch) -> None:
    how, sizes = _window(s, 2, auto_pad=False)
    batch, groups, parts = s.dim(1, 2), s.between(1, 2), s.between(1, 2)
    reads, outs = parts * math.prod(how["kernel_shape"]), _slid(how, sizes)
    s.node(
        s.input([batch, 4, *sizes]),
        s.weight([2, 4 // groups, *how["kernel_shape"]]),
        s.input([batch, reads * 2, *outs]),
        s.weight([2]) if s.chance() else None,
        s.input([batch, reads, *outs], low=0, high=1) if s.chance() else None,
        group=groups,
        offset_group=parts,
        **how,
    )


@generates("Col2Im")
def col2im(s: Sketch) -> None:
    how, _ = _window(s, s.between(1, 3), auto_pad=False)
    image = [s.between(5, 7) for _ in how["kernel_shape"]]
    blocks, block = math.prod(_slid(how, image)), how.pop("kernel_shape")
    x = s.input([s.dim(1, 2), s.between(1, 2) * math.prod(block), blocks])
    s.node(x, image_shape=image, block_shape=block, **how)


@generates("MaxPool AveragePool", cases=40)
@generates("LpPool", cases=16)
def pool(s: Sketch) -> None:
    how, sizes = _window(s, s.pick(1, 2, 2, 2, 3))
    has_indices = s.op == "MaxPool" and s.opset >= 8 and s.chance(0.3)
    s.node(
        s.input([s.dim(1, 2), s.between(1, 2), *sizes], s.dtype(usual=0.7)),
        outputs=1 + has_indices,
        ceil_mode=s.maybe(0, 1, 1, 1),
        count_include_pad=s.maybe(0, 1, 1),
        storage_order=s.maybe(0, 1),
        p=s.maybe(1, 2, 3),
        **how,
    )


@generates("GlobalAveragePool GlobalMaxPool GlobalLpPool", cases=8)
def global_pool(s: Sketch) -> None:
    s.node(s.input(s.shape(3, 6), s.dtype(usual=0.7)), p=s.maybe(1, 2, 3))


@generates("MaxUnpool")
def max_unpool(s: Sketch) -> None:
    count, side, width = s.between(1, 3), s.between(2, 3), s.pick(0, 0, 1)
    shape = [s.dim(1, 2), 2, *(s.dim(2, 3) for _ in range(count))]
    whole = [*shape[:2], *(size * side - 2 * width for size in shape[2:])]
    given = s.chance(0.3) and not s.dynamic
    whole[-1] += given
    places = s.data.permutation(math.prod(whole))[: math.prod(shape)]
    s.node(
        s.input(shape),
        s.feed(places.reshape(shape)),
        kernel_shape=[side] * count,
        strides=[side] * count,
        pads=[width] * 2 * count if width else None,
        output_shape=whole if given else None,
    )


@generates("Pad", cases=40)
def pad(s: Sketch) -> None:
    shape, dtype = [s.dim(3, 5) for _ in range(s.between(1, 4))], s.dtype()
    mode = s.maybe("constant", "edge", "reflect", "wrap" if s.opset >= 19 else "edge")
    axes = s.maybe(s.axes(len(shape))) if s.opset >= 18 else None
    least, most = -s.chance(0.3), 2 if mode == "reflect" else 4
    widths = [s.pick(0, s.between(least, most)) for _ in (axes or shape) * 2]
    x, pads, fill = s.input(shape, dtype), np.array(widths), s.array([], dtype)
    value: Any = float(fill) if s.opset < 11 else s.feed(fill) if s.chance(0.3) else s.const(fill)
    given: Any = pads
    if s.opset >= 11 and not axes and mode != "reflect" and s.chance(0.3):
        sizes = s.node(s.node(x, op="Shape"), s.const([2]), op="Sub")
        given = s.node(sizes, s.const(pads[: len(shape)]), op="Concat", axis=0)
    elif s.opset >= 11 and s.chance(0.15):
        given = s.feed(pads)
    s.node(x, pads=given, constant_value=s.maybe(value), axes=axes, mode=mode)


@generates("CenterCropPad")
def center_crop_pad(s: Sketch) -> None:
    shape = s.shape(1, 3)
    axes = s.maybe(s.axes(len(shape)))
    s.node(s.input(shape, s.dtype()), shape=[s.between(1, 6) for _ in axes or shape], axes=axes)
