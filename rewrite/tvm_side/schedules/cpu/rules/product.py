"""Matmuls and convolutions: a tile of sums in registers, and the epilogue at that tile."""

from __future__ import annotations

import math
from typing import Any

import tvm

from ....dims import Dim, ceil_div, is_one, is_static, product
from ...stages import Stage
from ..marks import (
    DOT_PRODUCT,
    FOR_ONE_ROW,
    IS_STREAMED,
    PANEL_STEPS,
    PRODUCT_TILE,
    ROW_TILES,
    SKIPS_TAPS,
    TILE_ROWS,
    TILE_SUMS,
    UNPACKED_WEIGHTS,
    WEIGHT_REGISTERS,
)
from ..microkernels import MICROKERNELS
from ..processor import Processor
from .inlining import epilogue_of
from .loops import spread_over_threads, vectorise

# The left operand of a block of rows stays in the second-level cache while the panels pass by.
_BLOCK_BYTES = 192 << 10
# Weights this small stay cached, so a tile of rows meets all panels before the next.
_CACHED_WEIGHT_BYTES = 64 << 10
_MOST_TILES_IN_BLOCK = 48
_FEWEST_TASKS = 8


def product_of_tiles(stage: Stage, cpu: Processor) -> list[Stage]:
    if not stage.mark(PRODUCT_TILE):
        return []
    sch, work, rank = stage.sch, stage.extents, len(stage.dims)
    height, width = map(int, stage.mark(PRODUCT_TILE))
    instruction = (planned := stage.mark(DOT_PRODUCT)) and cpu.in_place_of(str(planned), width)
    cpu = cpu.running(MICROKERNELS[instruction]) if instruction else cpu
    lanes = cpu.lanes_dividing(width)
    weights = int(stage.mark(WEIGHT_REGISTERS) or 1)
    # Unpacking takes about as many registers again as it fills.
    spare = MICROKERNELS[instruction].spare if instruction else weights - 1
    is_for_one_row = bool(stage.mark(FOR_ONE_ROW))
    strip = _strip(cpu, 1 if is_for_one_row else height, width, spare, weights)
    final, skips_taps = epilogue_of(stage), stage.mark(SKIPS_TAPS)
    unpacked = next((each for each in stage.producers if each.mark(UNPACKED_WEIGHTS)), None)
    tiles_in_block = _tiles_in_block(stage, height, width, is_packed=unpacked is not None)
    loops = stage.loops
    (*batch, rows, columns), depths = loops[:rank], loops[rank:]
    tiles, row = sch.split(rows, [None, height], disable_predication=True)
    panels, column = sch.split(columns, [None, width])
    if tiles_in_block:
        blocks, tiles = sch.split(tiles, [None, tiles_in_block])
        outer, tile = [blocks, panels], tiles
    else:
        outer, tile = [tiles], panels
    strips, column = sch.split(column, [None, strip]) if strip < width else (None, column)
    sch.reorder(*outer, tile, *filter(None, [strips]), *depths, row, column)
    if final:
        sch.reverse_compute_at(final.handle, strips or tile, preserve_unit_loops=True)
        sch.unroll(vectorise(sch, final.loops[-1], lanes))
    unrolled = _steps_to_unroll(work[-1], height * strip // lanes)
    if str(stage.buffer.dtype) != "float32" or weights > 1:
        unrolled = 1  # LLVM reorders sums of integers, and then spills the tile
    is_unpacked_once = unpacked is not None and not is_one(ceil_div(work[rank - 2], height))
    if unpacked and is_unpacked_once and not is_for_one_row:
        _unpack_panel(unpacked, panels, lanes)
    elif unpacked:
        unrolled = int(unpacked.mark(UNPACKED_WEIGHTS)[0])
        sch.compute_inline(unpacked.handle)
    steps, step = sch.split(depths[-1], [None, unrolled])
    depths[-1] = steps
    vectors, vector = sch.split(column, [None, lanes])
    sch.vectorize(vector)
    for loop in (step, row, vectors):
        sch.unroll(loop)
    is_one_tile = is_static(*work[: rank - 1]) and product(work[: rank - 1]) == height
    shared = [*outer, tile] if is_one_tile and not tiles_in_block else outer
    spread_over_threads(sch, [*batch, *shared], [*work[:-1], ceil_div(work[-1], 8)])
    sch.decompose_reduction(stage.handle, depths[0])
    if height > 1 and not is_static(work[rank - 2]):
        sch.annotate(depths[0], TILE_SUMS, int(is_for_one_row))
        sch.annotate(row, TILE_ROWS, 1)
    if skips_taps:
        sch.annotate(steps, SKIPS_TAPS, 1)
    if instruction:
        sch.annotate(vector, DOT_PRODUCT, instruction)
    if tiles_in_block:
        sch.annotate(steps, IS_STREAMED if is_one_tile else PANEL_STEPS, unrolled)
    if tiles_in_block and not unpacked:
        sch.annotate(tile, ROW_TILES, 1)
    return [each for each in (stage, final, unpacked) if each]


def _strip(cpu: Processor, height: int, width: int, spare: int, weights: int) -> int:
    """The columns that are summed at a time. A tile that was chosen for another CPU may not fit."""
    lanes = cpu.lanes_dividing(width)
    widths = (n for n in range(width, lanes, -lanes) if width % n == 0)
    return next((n for n in widths if cpu.holds(height, n // lanes, spare, weights)), lanes)


def _tiles_in_block(stage: Stage, height: int, width: int, *, is_packed: bool) -> int:
    """How many tiles of rows share a panel before the next is read; 0 if all stay cached."""
    rank = len(stage.dims)
    (*batch, rows, columns), depths = stage.dims, stage.extents[rank:]
    if not is_static(columns, *depths):
        return 8
    left, right = stage.loads[0].source, stage.loads[-1].source
    terms = MICROKERNELS[str(name)].terms if (name := stage.mark(DOT_PRODUCT)) else 1
    row_bytes, weight_bytes = (
        terms * tvm.DataType(str(buffer.dtype)).bits // 8 for buffer in (left, right)
    )
    if words := stage.mark(WEIGHT_REGISTERS):
        row_bytes, weight_bytes = 4 * int(words), 2 * int(words)
    if product([columns, *depths]) * weight_bytes <= _CACHED_WEIGHT_BYTES and not is_packed:
        return 0
    # The windows of neighbouring pixels overlap, so only their channels count in full.
    row_bytes *= depths[-1] * min(2, product(depths[:-1]))
    most = max(8, min(_MOST_TILES_IN_BLOCK, _BLOCK_BYTES // (row_bytes * height)))
    if not is_static(rows, *batch):
        return min(most, 24)
    tiles, panels = rows // height, columns // width * product(batch)
    blocks = ceil_div(tiles, most + most // 2) if tiles < 2 * most else ceil_div(tiles, most)
    blocks = max(blocks, min(tiles, ceil_div(_FEWEST_TASKS, panels)))
    return int(ceil_div(tiles, blocks))


def _steps_to_unroll(depth: Dim, sums: int) -> int:
    if not is_static(depth):
        return 1
    return int(depth) if depth <= 4 else math.gcd(depth, 4 if sums <= 16 else 2)


def _unpack_panel(unpacked: Stage, panels: Any, lanes: int) -> None:
    sch, codes_in_word = unpacked.sch, int(unpacked.mark(UNPACKED_WEIGHTS)[0])
    sch.compute_at(unpacked.handle, panels, preserve_unit_loops=True)
    _, steps, columns = unpacked.own_loops
    sch.unroll(sch.split(steps, [None, codes_in_word])[1])
    sch.unroll(vectorise(sch, columns, lanes))
