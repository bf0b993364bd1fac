"""Matrix products. The right operand is in panels of one tile's width."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tvm import te

from ..cpu.processor import Processor
from . import stages, tiles
from .stages import clamped, extents, round_up

_BLOCK_BYTES = 128 << 10  # of the left operand, which stays in the cache while the panels pass


def dense_pack(attrs: Any, inputs: Sequence[Any], cpu: Processor) -> Any:
    left, panels = inputs
    (rows, depth), (count, _, width) = extents(left), extents(panels)
    return _product(
        lambda _, i, k: left[i, k], lambda _, *at: panels[at],
        [], rows, count * width, depth, width, cpu,
    )  # fmt: skip


def batch_matmul(attrs: Any, inputs: Sequence[Any], cpu: Processor) -> Any:
    a, b = inputs
    flip_a, flip_b = (-1 if flag else 1 for flag in (attrs.transpose_a, attrs.transpose_b))
    (rows, depth), columns = extents(a)[1:][::flip_a], extents(b)[1:][::flip_b][1]
    width = tiles.tile_width(rows, columns, cpu)
    padded = round_up(columns, width)

    def packed(n: Any, panel: Any, k: Any, j: Any) -> Any:
        return b[(n, *(k, clamped(panel * width + j, columns, padded))[::flip_b])]

    panels = te.compute((b.shape[0], padded // width, depth, width), packed, "panels")
    return _product(
        lambda n, i, k: a[(n[0] % a.shape[0], *(i, k)[::flip_a])],
        lambda n, *at: panels[(n[0] % b.shape[0], *at)],
        [max(extents(a)[0], extents(b)[0])], rows, columns, depth, width, cpu,
    )  # fmt: skip


def _product(
    left: Callable[..., Any], right: Callable[..., Any], batch: list[int], rows: int, columns: int,
    depth: int, width: int, cpu: Processor,
) -> Any:  # fmt: skip
    height, k = tiles.tile_height(rows, width, cpu), te.reduce_axis((0, depth), "k")
    shape = (*batch, round_up(rows, height), round_up(columns, width))

    def total(*at: Any) -> Any:
        *n, i, j = at
        row = clamped(i, rows, shape[-2])
        return te.sum(left(n, row, k) * right(n, j // width, k, j % width), k)

    sums = te.compute(shape, total, "tile", attrs={"height": height, "width": width})
    return te.compute((*batch, rows, columns), lambda *at: sums[at], "product")


def schedule(outs: Sequence[Any], cpu: Processor) -> Any:
    result, named = stages.inlined(outs, ("tile", "panels"))
    if "panels" in named:
        stages.elementwise(result[named["panels"]], cpu)
    tile, out = result[named["tile"]], result[outs[0]]
    height, width = (int(tile.op.attrs[name]) for name in ("height", "width"))
    (depth,), shape = tile.op.reduce_axis, extents(outs[0])
    if not tiles.has_own_shape(outs):
        stages.elementwise(out, cpu)
        return result
    tiles.accumulate(tile, tile.op.axis[-2], tile.op.axis[-1], cpu.lanes)
    *batch, i, j = out.op.axis
    count = round_up(shape[-2], height) // height
    blocks = -(-count * height * int(depth.dom.extent) * 4 // _BLOCK_BYTES)
    (band, row), (panel, column) = out.split(i, height), out.split(j, width)
    block, band = out.split(band, -(-count // blocks))
    out.reorder(*batch, block, panel, band, row, column)
    stages.share(out, [*batch, block, panel], math.prod(shape) * int(depth.dom.extent) // 16)
    tile.compute_at(out, band)
    tiles.unroll(out, row, column, cpu.lanes_dividing(shape[-1]))
    return result
