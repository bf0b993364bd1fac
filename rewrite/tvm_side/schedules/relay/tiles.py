"""The register tile of a product: some rows, by some vectors of columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..cpu.processor import Processor
from .stages import extents, round_up, stages_of

_MOST_ROWS = 14  # each takes a general register for its address
_IN_FLIGHT = 9  # the multiply-adds that must be independent to keep the units busy


def _cost(rows: int, columns: int, height: int, width: int, cpu: Processor) -> float:
    """Of one step of the sum, over all tiles."""
    vectors = width // cpu.lanes_dividing(width)
    step = max(height * vectors, _IN_FLIGHT) + 0.5 * (height + vectors)
    return round_up(rows, height) // height * (round_up(columns, width) // width) * step


def tile_height(rows: int, width: int, cpu: Processor) -> int:
    vectors = width // cpu.lanes_dividing(width)
    most = max(1, min((cpu.registers - vectors - 1) // vectors, _MOST_ROWS, rows))
    return min(range(1, most + 1), key=lambda height: _cost(rows, width, height, width, cpu))


def tile_width(rows: int, columns: int, cpu: Processor, widths: Sequence[int] = ()) -> int:
    return min(
        widths or [cpu.lanes * vectors for vectors in (1, 2, 3, 4)],
        key=lambda width: _cost(rows, columns, tile_height(rows, width, cpu), width, cpu),
    )


def accumulate(stage: Any, row: Any, column: Any, lanes: int) -> None:
    """Keep the tile in registers while the sums run. LLVM scatters a vector of an odd width."""
    others = [loop for loop in stage.op.axis if not (loop.same_as(row) or loop.same_as(column))]
    stage.reorder(*others, *stage.op.reduce_axis, row, column)
    unroll(stage, row, column, lanes)


def unroll(stage: Any, row: Any, column: Any, lanes: int) -> None:
    """An epilogue is unrolled too: it then reads registers, and LLVM 17 gets its loop wrong."""
    vector, lane = stage.split(column, lanes)
    stage.unroll(row)
    stage.unroll(vector)
    if lanes > 1:
        stage.vectorize(lane)


def has_own_shape(outs: Sequence[Any]) -> bool:
    """False if an op that was fused after the product broadcasts it."""
    product = next(op for op in stages_of(outs) if op.name == "product")
    return extents(product.output(0)) == extents(outs[0])
