"""The register tile of a product.

The right operand is packed in panels, [panels, depth, tile columns], so that a tile reads it in
one stream. The sum is defined on whole tiles and then cropped, so that its loops have no tails.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relax, te, tirx

from ....dims import Dim, ceil_div, is_static, product, round_up, unravel
from ..marks import INJECTIVE, PRODUCT_TILE, SKIPS_TAPS
from ..processor import Processor
from ..views import Graph

# What a dynamic dim is taken for: a size that every tile fills.
_TYPICAL = 1920
# Each row takes a pointer, and x86 has few registers for those.
_MOST_ROWS = 10


@dataclass(frozen=True)
class Tile:
    rows: int
    columns: int

    @property
    def dims(self) -> tuple[int, int]:
        return self.rows, self.columns


def choose_tile(
    cpu: Processor,
    rows: Dim,
    columns: Dim,
    *,
    exact: bool = False,
    spare: int = 0,
    most_vectors: int = 8,
    step: int = 1,
    width: int = 0,
) -> Tile:
    """The tile that fits the registers and takes the fewest cycles, padding included.

    If `exact`, its columns divide `columns`, and are a multiple of `step`.
    It leaves `spare` registers free. A weight that is packed already has a `width`.
    """
    rows, columns = (int(dim) if is_static(dim) else _TYPICAL for dim in (rows, columns))
    most = cpu.lanes * most_vectors
    if width:
        widths = [width]
    elif exact:
        widths = [width for width in range(step, most + 1, step) if columns % width == 0]
    else:
        narrowest = min(cpu.lanes, 1 << (columns - 1).bit_length())
        widths = [narrowest, *range(2 * cpu.lanes, most + 1, cpu.lanes)]

    def cycles(tile: Tile) -> float:
        vectors = tile.columns // cpu.lanes_dividing(tile.columns)
        if not cpu.holds(tile.rows, vectors, spare):
            return np.inf
        # Two multiply-adds a cycle with a latency of four; a weight comes from L2.
        loads = tile.rows / 2 + tile.columns / 8
        each = max(tile.rows * vectors / 2, 4, loads) + loads / 8 + 0.25
        return float(ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns) * each)

    return min((Tile(r, c) for r in range(1, _MOST_ROWS + 1) for c in widths), key=cycles)


def tiled_product(
    dims: Sequence[Dim],
    depths: Sequence[Dim],
    tile: Tile,
    term: Callable[..., Any],
    marks: dict[str, Any] | None = None,
    is_needed: Callable[[Any, Any], Any] | None = None,
) -> te.Tensor:
    """The sum of `term(batch, row, panel, column in the panel, steps)` over steps in `depths`.

    A tile skips all of the last steps unless `is_needed(row, steps)` for one of its rows.
    """
    *batch, rows, columns = dims
    steps = [te.reduce_axis((0, depth), f"k{i}") for i, depth in enumerate(depths)]
    is_whole = tile.rows == 1 or (is_static(rows) and int(rows) % tile.rows == 0)

    def total(*index: Any) -> Any:
        row, column = index[-2] if is_whole else tirx.min(index[-2], rows - 1), index[-1]
        place = column // tile.columns, column % tile.columns
        value = term(index[:-2], row, *place, [step.var for step in steps])
        if is_needed:
            test = is_needed(row, [step.var for step in steps])
            value = tirx.Select(test, value, tirx.const(0, str(value.ty.dtype)))
        return te.sum(value, axis=steps)

    padded = [*batch, round_up(rows, tile.rows), round_up(columns, tile.columns)]
    attrs = {PRODUCT_TILE: [tile.rows, tile.columns], **(marks or {})}
    attrs |= {SKIPS_TAPS: 1} if is_needed else {}
    tiles = te.compute(padded, total, "product", attrs=attrs)
    return te.compute(dims, lambda *index: tiles[index], "cropped")


def pack_at_run_time(
    graph: Graph, data: relax.Expr, axes: Sequence[int], batch_rank: int, width: int
) -> relax.Expr:
    """The panels of `data`, whose `axes` are the batch, then the depth's, then the columns."""

    def pack(x: te.Tensor) -> te.Tensor:
        *outer, columns = (x.shape[axis] for axis in axes)
        batch, depths = outer[:batch_rank], outer[batch_rank:]

        def element(*index: Any) -> Any:
            column = index[-3] * width + index[-1]
            if not is_static(columns) or int(columns) % width:
                column = tirx.min(column, columns - 1)
            place = [*index[:-3], *unravel(index[-2], depths), column]
            return x[tuple(place[list(axes).index(axis)] for axis in range(len(axes)))]

        dims = [*batch, ceil_div(columns, width), product(depths), width]
        return te.compute(dims, element, "panels")

    return graph.kernel("pack", pack, data, pattern=INJECTIVE)
