"""Convolutions with the channels in blocks: NCHWc, dense and depthwise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tvm import te
from tvm.topi.nn import get_pad_tuple

from ..cpu.processor import Processor
from . import stages, tiles
from .stages import clamped, extents, round_up

_TYPICAL_WIDTH = 56  # a block depends on the channels alone, so that neighbours agree on it
_H, _W = 2, 3


def channel_block(channels: int, cpu: Processor) -> int:
    divisors = [size for size in range(1, 4 * cpu.lanes + 1) if channels % size == 0]
    return tiles.tile_width(_TYPICAL_WIDTH, channels, cpu, divisors)


def dense(attrs: Any, inputs: Sequence[Any], cpu: Processor) -> Any:
    return _convolution(attrs, inputs, cpu, is_depthwise=False)


def depthwise(attrs: Any, inputs: Sequence[Any], cpu: Processor) -> Any:
    return _convolution(attrs, inputs, cpu, is_depthwise=True)


def _convolution(attrs: Any, inputs: Sequence[Any], cpu: Processor, is_depthwise: bool) -> Any:
    data, weight = inputs
    batch, _, *size, _ = extents(data)
    blocks, in_blocks, *kernel, in_block, block = extents(weight)
    strides, dilations = attrs.get_int_tuple("strides"), attrs.get_int_tuple("dilation")
    pads = get_pad_tuple(attrs.get_int_tuple("padding"), kernel)
    reach = [(kernel[i] - 1) * dilations[i] + 1 for i in (0, 1)]
    out = [(size[i] + pads[i] + pads[i + 2] - reach[i]) // strides[i] + 1 for i in (0, 1)]
    along = 0 if out[1] < 4 and out[0] > out[1] else 1
    height = tiles.tile_height(out[along], block, cpu)
    whole = [round_up(out[i], height if i == along else 1) for i in (0, 1)]
    limits = out
    if any(pads):
        limits = whole
        data = _padded(data, pads, [(whole[i] - 1) * strides[i] + reach[i] for i in (0, 1)])
    c, y, x, ci = (
        te.reduce_axis((0, n), f"r{i}") for i, n in enumerate((in_blocks, *kernel, in_block))
    )

    def total(n: Any, o: Any, h: Any, w: Any, oi: Any) -> Any:
        place = [
            clamped(at, limits[i], whole[i]) * strides[i] + (y, x)[i] * dilations[i]
            for i, at in enumerate((h, w))
        ]
        read = data[(n, o, *place, oi)] if is_depthwise else data[(n, c, *place, ci)]
        return te.sum(read * weight[o, c, y, x, ci, oi], [c, y, x, ci])

    # The larger operand is read once, and the other stays in the cache.
    by_row = not is_depthwise and math.prod(extents(data)) > math.prod(extents(weight))
    notes = {"height": height, "along": _H + along, "by_row": int(by_row)}
    sums = te.compute((batch, blocks, *whole, block), total, "tile", attrs=notes)
    return te.compute((batch, blocks, *out, block), lambda *at: sums[at], "product")


def _padded(data: Any, pads: Sequence[int], size: Sequence[int]) -> Any:
    batch, blocks, height, width, block = extents(data)

    def read(n: Any, c: Any, h: Any, w: Any, ci: Any) -> Any:
        y, x = h - pads[0], w - pads[1]
        is_inside = te.all(y >= 0, y < height, x >= 0, x < width)
        return te.if_then_else(is_inside, data[n, c, y, x, ci], 0.0)

    return te.compute((batch, blocks, *size, block), read, "padded")


def schedule(outs: Sequence[Any], cpu: Processor) -> Any:
    result, named = stages.inlined(outs, ("tile", "padded"))
    if "padded" in named:
        stages.elementwise(result[named["padded"]], cpu)
    tile, out = result[named["tile"]], result[outs[0]]
    height, along, by_row = (int(tile.op.attrs[name]) for name in ("height", "along", "by_row"))
    if not tiles.has_own_shape(outs):
        stages.elementwise(out, cpu)
        return result
    sums, lanes = list(tile.op.reduce_axis), cpu.lanes_dividing(extents(outs[0])[4])
    tiles.accumulate(tile, tile.op.axis[along], tile.op.axis[4], lanes)
    if int(sums[3].dom.extent) * int(sums[2].dom.extent) <= 9:
        tile.unroll(sums[2])
        tile.unroll(sums[3])
    n, block, *_, channel = out.op.axis
    across, (band, row) = out.op.axis[_H + _W - along], out.split(out.op.axis[along], height)
    outer = [n, across, block] if by_row else [n, block, across]
    out.reorder(*outer, band, row, channel)
    work = math.prod(extents(outs[0])) * math.prod(int(each.dom.extent) for each in sums)
    stages.share(out, outer, work // 16)
    tile.compute_at(out, band)
    tiles.unroll(out, row, channel, lanes)
    return result
