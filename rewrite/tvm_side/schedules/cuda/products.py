"""Matrix products and convolutions, as one kind of kernel: the implicit GEMM.

A convolution's pixels are the columns, its filters the rows, and its channels and window the
depth. Padding is a test in the load, so nothing is copied first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from tvm import tirx

from ...dims import Dim, ceil_div, is_one, is_static, unravel
from ..stages import substitute, uses
from . import emit
from .nests import Axes, Nest, Point, last_indices

_DTYPES = ("float16", "float32", "float64", "int32", "int64")
_ENOUGH_BLOCKS = 128  # about one for each multiprocessor of a large GPU
_LEAST_SLICE = 128  # of the depth: a shorter one does not pay for the second kernel
_USUAL_DIM = 64  # what a dynamic dim is taken for, to choose a tile
_SIDE, _DEPTH = 16, 16  # threads along each side of a tile, and the depth of one step


class Operand(NamedTuple):
    value: Any
    axes: Axes  # the result's that only this operand has


@dataclass(frozen=True)
class Product:
    """The sum over `nest.reduced` of `rows * columns`. The result is contiguous along columns."""

    nest: Nest
    batch: Axes
    rows: Operand
    columns: Operand

    @staticmethod
    def of(nest: Nest) -> Product | None:
        if not isinstance(term := nest.term, tirx.Mul) or nest.dtype not in _DTYPES:
            return None
        batch: list[tirx.IterVar] = []
        own: tuple[list[tirx.IterVar], ...] = [], []
        last = 0
        for axis in nest.spatial.members:
            in_a, in_b = uses(term.a, axis.var), uses(term.b, axis.var)
            if in_a == in_b or is_one(axis.dom.extent):
                batch.append(axis)
            else:
                own[last := int(in_b)].append(axis)
        if not all(own):
            return None
        operands = Operand(term.a, Axes(own[0])), Operand(term.b, Axes(own[1]))
        return Product(nest, Axes(batch), operands[1 - last], operands[last])

    def usual_blocks(self, height: int, width: int) -> int:
        rows, columns = _usual_size(self.rows.axes), _usual_size(self.columns.axes)
        batch = _usual_size(self.batch, dynamic=1)
        return int(batch * ceil_div(rows, height) * ceil_div(columns, width))

    def finish(self, batch: Point, row: Any, column: Any, total: Any) -> None:
        point = batch | self.rows.axes.at(row) | self.columns.axes.at(column)
        self.nest.finish(point, total)


def _usual_size(axes: Axes, dynamic: int = _USUAL_DIM) -> int:
    """Of several dynamic dims, one is likely a batch of one."""
    size = 1
    for extent in filter(is_static, axes.extents):
        size *= extent
    return size if is_static(*axes.extents) else size * dynamic


class Tiling:
    """How the result is cut among blocks. If those are too few, the depth is cut into slices too,
    and a second kernel adds these up in a fixed order."""

    def __init__(self, product: Product, height: int, width: int, step: int, threads: int) -> None:
        self.product, self.step, self.threads = product, step, threads
        self.height, self.width = height, width
        self.sizes = product.batch.size, product.rows.axes.size, product.columns.axes.size
        self.depth, self.slices = product.nest.reduced.size, 1
        if is_static(self.depth):
            wanted = _ENOUGH_BLOCKS // max(1, product.usual_blocks(height, width))
            self.slices = max(1, min(wanted, self.depth // _LEAST_SLICE))
        self.steps: Dim = ceil_div(self.depth, step * self.slices)
        self.parts = None
        if self.slices > 1:
            shape = [emit.wide(size) for size in (self.slices, *self.sizes)]
            self.parts = emit.array(shape, product.nest.sum_dtype, "global")

    @contextmanager
    def block(self) -> Iterator[Tile]:
        batch, rows, columns = self.sizes
        grid = [self.slices, batch, ceil_div(rows, self.height), ceil_div(columns, self.width)]
        with emit.kernel(grid[0] * grid[1] * grid[2] * grid[3], self.threads) as (block, thread):
            part, batch, row, column = emit.coordinates(block, grid)
            axes = self.product.batch
            point = axes.each_at(emit.coordinates(batch, axes.extents))
            yield Tile(self, thread, part, batch, point, row * self.height, column * self.width)
        if self.parts is not None:
            self._add_slices(self.parts)

    def _add_slices(self, parts: Any) -> None:
        batch, rows, columns = self.sizes
        with emit.thread_for_each(batch * rows * columns) as index:
            place, total = unravel(index, self.sizes), emit.array([1], self.product.nest.sum_dtype)
            emit.store(total, [0], parts[(0, *place)])
            with emit.loops([self.slices - 1]) as (part,):
                emit.store(total, [0], total[0] + parts[(part + 1, *place)])
            self.product.finish(self.product.batch.at(place[0]), place[1], place[2], total[0])


class Tile(NamedTuple):
    """One block's share of the work."""

    tiling: Tiling
    thread: Any
    part: Any
    matrix: Any  # its index in the batch
    batch: Point
    row: Any
    column: Any

    def sweep(
        self, put: Callable[[int, Any, Any, Any], None], multiply: Callable[[], None]
    ) -> None:
        """For each step along the depth, `put(operand, index, depth, value)` each element of both
        operands in shared memory, and `multiply`. The next step's loads are in flight meanwhile."""
        tiling, product = self.tiling, self.tiling.product
        sides = (
            (product.rows, self.row, tiling.height),
            (product.columns, self.column, tiling.width),
        )
        counts = [side * tiling.step // tiling.threads for _, _, side in sides]
        held = [emit.array([count], product.nest.dtype) for count in counts]
        places = [
            [self._place(operand, side, i) for i in range(count)]
            for (operand, _, side), count in zip(sides, counts, strict=True)
        ]
        loaders = [
            [self._loader(operand, first + index) for index, _ in own]
            for (operand, first, _), own in zip(sides, places, strict=True)
        ]
        with emit.loops([tiling.steps + 1]) as (step,):
            with emit.when(step < tiling.steps):
                start = (self.part * tiling.steps + step) * tiling.step
                for which, own in enumerate(places):
                    for i, (_, depth) in enumerate(own):
                        emit.store(held[which], [i], loaders[which][i](start + depth))
            with emit.when(step > 0):
                multiply()
            emit.barrier()
            for which, own in enumerate(places):
                for i, (index, depth) in enumerate(own):
                    put(which, index, depth, held[which][i])
            emit.barrier()

    def _place(self, operand: Operand, side: int, i: int) -> tuple[Any, Any]:
        """Neighbouring threads load neighbouring elements."""
        flat, step = i * self.tiling.threads + self.thread, self.tiling.step
        if any(map(operand.axes.occur_in, last_indices(operand.value))):
            return flat % side, flat // side
        return flat // step, flat % step

    def _loader(self, operand: Operand, index: Any) -> Callable[[Any], Any]:
        """The operand's element at this index and any depth; zero beyond its ends."""
        product, axes = self.tiling.product, operand.axes
        point = self.batch | axes.each_at(emit.coordinates(index, axes.extents))

        def load(depth: Any) -> Any:
            value = substitute(operand.value, point | product.nest.reduced.at(depth))
            return emit.or_zero(tirx.all(index < axes.size, depth < self.tiling.depth), value)

        return load

    def write(self, row: Any, column: Any, total: Any) -> None:
        tiling, row, column = self.tiling, self.row + row, self.column + column
        with emit.when(tirx.all(row < tiling.sizes[1], column < tiling.sizes[2])):
            if tiling.parts is None:
                tiling.product.finish(self.batch, row, column, total)
            else:
                emit.store(tiling.parts, [self.part, self.matrix, row, column], total)


def in_registers(product: Product) -> None:
    """Each thread keeps a small tile of sums, so that it uses each value that it reads often."""
    is_large = product.usual_blocks(128, 128) >= _ENOUGH_BLOCKS
    most = 8 if is_large and product.nest.dtype in ("float32", "int32") else 4
    counts = [
        next((n for n in (1, 2, 4) if _usual_size(operand.axes) <= n * _SIDE), most)
        for operand in (product.rows, product.columns)
    ]
    tiling = Tiling(product, counts[0] * _SIDE, counts[1] * _SIDE, _DEPTH, _SIDE * _SIDE)
    dtype = product.nest.sum_dtype
    with tiling.block() as tile:
        # The padding spreads a column over the banks, and keeps rows aligned for vector loads.
        shared = [emit.Shared(_DEPTH, count * _SIDE + 4, dtype) for count in counts]
        values, totals = [emit.array([count], dtype) for count in counts], emit.array(counts, dtype)
        lanes = tile.thread // _SIDE, tile.thread % _SIDE

        def index(which: int, i: Any) -> Any:
            """A thread has runs of up to four, which is one load from shared memory."""
            run = min(4, counts[which])
            return (i // run * _SIDE + lanes[which]) * run + i % run

        def put(which: int, at: Any, depth: Any, value: Any) -> None:
            shared[which].store(depth, at, value.astype(dtype))

        def multiply() -> None:
            with emit.unrolled(_DEPTH) as (depth,):
                for which, count in enumerate(counts):
                    with emit.unrolled(count) as (i,):
                        emit.store(values[which], [i], shared[which][depth, index(which, i)])
                with emit.unrolled(*counts) as (i, j):
                    emit.store(totals, [i, j], totals[i, j] + values[0][i] * values[1][j])

        with emit.unrolled(*counts) as place:
            emit.store(totals, place, tirx.const(0, dtype))
        tile.sweep(put, multiply)
        with emit.unrolled(*counts) as (i, j):
            tile.write(index(0, i), index(1, j), totals[i, j])
