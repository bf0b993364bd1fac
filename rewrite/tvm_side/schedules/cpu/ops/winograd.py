"""Convolutions of stride 1 in Winograd's way, where that takes fewer cycles.

One kernel takes a block of tiles through all three steps while it is in the cache: it transforms
the inputs, multiplies those by the transformed filters, and transforms the sums.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relax, tirx

from ....dims import Dim, ceil_div, dims_of, is_static, product, round_up
from .. import constants, handwritten
from ..handwritten import Array, Code, across_lanes, spread
from ..lowering.instructions import prefetch
from ..processor import Processor
from ..products import halves, transforms
from ..products.formats import panels_of
from ..products.readers import Window
from ..products.tiles import Tile, choose_tile
from ..products.transforms import Transform
from ..views import Graph, View, channels_last

_BLOCK_BYTES = 400 << 10  # of transformed inputs, in the second-level cache
_MOST_TILES_IN_BLOCK = 48
_FEWEST_TASKS = 8
_FEWEST_COLUMNS_IN_TASK = 128  # as each task transforms its inputs anew
_BYTES_A_CYCLE = 9  # from memory
_LEAST_GAIN = 1.2
_LEAST_GAIN_AT_ANY_SIZE = 1.5  # as it loses where the input turns out to be tiny
# Transformed filters are float32. So many bytes may stand in the place of filters of 16 bits.
_MOST_BYTES_FOR_HALVES = 1 << 20
_INFINITY_BITS = 0x7F800000


def winograd(
    graph: Graph, x: View, weight: relax.Expr, window: Window, pixels: list[Dim]
) -> relax.Expr | None:
    """[pixels..., filters], for a weight of [filters, depth, taps...]; None unless it pays."""
    is_plain = {*window.strides, *window.dilations} == {1} and len(window.sizes) <= 2
    if not is_plain or weight not in graph.constants or {*window.sizes} - {*transforms.SIZES}:
        return None
    (columns, depth, *_), missing = dims_of(weight), 2 - len(window.sizes)
    axes = [Transform.of(size) for size in [1] * missing + list(window.sizes)]
    places, extent = axes[0].products * axes[1].products, [pixels[0], *[1] * missing, *pixels[1:]]
    if not _pays(graph.cpu, axes, extent, depth, columns):
        return None
    numbers = graph.constants[weight]
    is_large = places * depth * columns * 4 > _MOST_BYTES_FOR_HALVES
    if not (np.abs(numbers) < 1e30).all() or (is_large and halves.narrowest(numbers) != "float32"):
        return None

    def transformed() -> constants.Array:
        taps = graph.constants[weight].reshape(columns * depth, -1).astype("float64")
        products = np.kron(axes[0].filters, axes[1].filters) @ taps.T
        return np.asarray(products.astype("float32").reshape(places, columns, depth).swapaxes(1, 2))

    tiles = _count_of_tiles(axes, extent)
    tile = choose_tile(graph.cpu, tiles, round_up(columns, graph.cpu.lanes))
    panels = panels_of(graph, transformed, [places, depth, columns], "float32", tile.columns)
    sizes = [x.dims[0], *[1] * missing, *x.dims[2:], depth]
    image, before = graph.stored(x, channels_last(x.rank), sizes), [0] * missing + [*window.before]

    def write(code: Code, *arrays: Array) -> None:
        _Kernel(code, graph.cpu.lanes, axes, before, tile, *arrays).write()

    return handwritten.kernel(
        graph, "winograd", write, [image, panels], [*extent, columns], "float32"
    )


def _count_of_tiles(axes: Sequence[Transform], extent: Sequence[Dim]) -> Dim:
    along = (ceil_div(size, axis.results) for size, axis in zip(extent[1:], axes, strict=True))
    return product([extent[0], *along])


def _pays(
    cpu: Processor, axes: Sequence[Transform], extent: Sequence[Dim], depth: int, columns: int
) -> bool:
    gain = _LEAST_GAIN if is_static(*extent[1:]) else _LEAST_GAIN_AT_ANY_SIZE
    typical = min(max(3584 // depth, 7), 56)  # the more channels, the smaller a network's images
    extent = [int(n) if is_static(n) else typical if i else 1 for i, n in enumerate(extent)]
    taps, places = (product(len(getattr(a, n)) for a in axes) for n in ("taps", "inputs"))
    inputs, outputs = ceil_div(depth, cpu.lanes), ceil_div(columns, cpu.lanes)

    def cycles(rows: int, steps: int) -> float:
        return float(steps * depth * max(rows * outputs / 2, columns * 4 / _BYTES_A_CYCLE))

    tiles = _count_of_tiles(axes, extent)
    moving = tiles * places * 3 * (inputs + outputs) + product(extent) * outputs * 3
    return depth >= cpu.lanes and (cycles(tiles, places) + moving) * gain < cycles(
        product(extent), taps
    )


def _combined(factors: constants.Array, term: Callable[[int], Any]) -> Any:
    """The sum of the terms times their factors, with no product by 0, 1 or -1."""
    total = None
    for place in sorted(np.flatnonzero(factors), key=lambda place: factors[place] != 1):
        x, factor = term(int(place)), float(factors[place])
        if total is not None and abs(factor) == 1:
            total = total + x if factor > 0 else total - x
        else:
            x = x if factor == 1 else x * spread(factor, handwritten.lanes_of(x))
            total = x if total is None else x + total
    return total


@dataclass(frozen=True)
class _Kernel:
    code: Code
    lanes: int
    axes: Sequence[Transform]
    before: Sequence[int]
    tile: Tile  # of the product, whose rows are Winograd's tiles
    image: Array
    panels: Array  # [panel, each place's channels, columns]
    result: Array

    @property
    def _depth(self) -> int:
        return int(self.image.dims[3])

    @property
    def _places(self) -> int:
        return self.axes[0].products * self.axes[1].products

    def _block_size(self, tiles: Dim) -> int:
        fitting = _BLOCK_BYTES // (4 * self._places * self._depth)
        most = max(min(fitting, _MOST_TILES_IN_BLOCK) // self.tile.rows, 2) * self.tile.rows
        even = ceil_div(tiles, ceil_div(tiles, most)) if is_static(tiles) else most
        return int(round_up(even, self.tile.rows))

    def write(self) -> None:
        code, count = self.code, _count_of_tiles(self.axes, self.result.dims[:3])
        size, panels, width = self._block_size(count), self.panels.dims[0], self.tile.columns
        blocks = ceil_div(count, size)
        wanted = ceil_div(_FEWEST_TASKS, blocks) if is_static(blocks) else _FEWEST_TASKS
        share = max(ceil_div(panels, wanted), min(panels, ceil_div(_FEWEST_COLUMNS_IN_TASK, width)))
        with code.loop(blocks * ceil_div(panels, share), in_threads=True) as task:
            block, part = code.unravelled(task, [blocks, ceil_div(panels, share)])
            tiles = code.value(tirx.min(count - block * size, size))
            corners = code.array("int64", size, 3)
            # One more vector in a row keeps the places out of each other's sets of the cache.
            inputs = code.array("float32", self._places, size * self._depth + self.lanes)
            sums = code.array("float32", self._places, size * width + self.lanes)
            with code.loop(round_up(tiles, self.tile.rows)) as row:
                corner = self._corner(block * size + tirx.min(row, tiles - 1))
                for axis, place in enumerate(corner):
                    corners.store(place, row, axis)
                self._transform_inputs(corner, inputs, row * self._depth)
            with code.loop(tirx.min(share, panels - part * share)) as number:
                panel = part * share + number
                self._multiply(inputs, panel, sums, ceil_div(tiles, self.tile.rows), size)
                with code.loop(tiles) as row:
                    corner = [code.value(corners.load(row, axis)) for axis in range(3)]
                    self._transform_sums(sums, row * width, corner, panel)

    def _corner(self, tile: Any) -> list[Any]:
        """The sample, the row and the column of a tile's first result."""
        steps = [1, *(axis.results for axis in self.axes)]
        counts = list(map(ceil_div, self.result.dims[:3], steps))
        return list(map(operator.mul, self.code.unravelled(tile, counts), steps))

    def _both_ways(
        self, name: str, element: Callable[[int, int], Any]
    ) -> dict[tuple[int, int], Any]:
        """One of the matrices, applied along the rows and then down the columns."""
        down, across = (getattr(axis, name) for axis in self.axes)
        value, read = self.code.value, functools.cache(element)
        rows = [
            [value(_combined(factors, functools.partial(read, y))) for factors in across]
            for y in range(down.shape[1])
        ]
        return {
            (y, x): value(_combined(factors, column.__getitem__))
            for x, column in enumerate(zip(*rows, strict=True))
            for y, factors in enumerate(down)
        }

    def _is_inside(self, y: Any, x: Any) -> Any:
        return tirx.all(y >= 0, y < self.image.dims[1], x >= 0, x < self.image.dims[2])

    def _transform_inputs(self, corner: Sequence[Any], inputs: Array, start: Any) -> None:
        code, (down, across) = self.code, (axis.products for axis in self.axes)
        sample, top, left = corner[0], corner[1] - self.before[0], corner[2] - self.before[1]

        def vector(channel: Any, lanes: int, is_clear: bool) -> None:
            def element(y: int, x: int) -> Any:
                read = self.image.load(sample, top + y, left + x, channel, lanes=lanes)
                if is_clear:
                    return code.value(read)
                held = code.variable(spread(0.0, lanes))
                with code.when(self._is_inside(top + y, left + x)):
                    held.set(read)
                return held.get()

            for (y, x), each in self._both_ways("inputs", element).items():
                inputs.store(each, y * across + x, start + channel)

        last = top + down - 1, left + across - 1
        test = tirx.And(self._is_inside(top, left), self._is_inside(*last))
        for is_clear in (True, False):
            with code.when(test if is_clear else tirx.Not(test)):
                with code.loop(self._depth // self.lanes) as number:
                    vector(number * self.lanes, self.lanes, is_clear)
                if rest := self._depth % self.lanes:
                    vector(self._depth - rest, rest, is_clear)

    def _multiply(self, inputs: Array, panel: Any, sums: Array, count: Any, size: int) -> None:
        code, lanes, depth, (height, width) = self.code, self.lanes, self._depth, self.tile.dims
        at = list(itertools.product(range(height), range(0, width, lanes)))
        ahead = ceil_div(width, size // height)  # each tile's share of a row of the next filters
        with code.loop(self._places) as place, code.loop(count) as tile:
            totals = {each: code.variable(spread(0.0, lanes)) for each in at}
            with code.loop(depth) as k:
                for offset in range(0, ahead, 16):
                    later = (tile * depth + k) * ahead + offset
                    code.add(prefetch(self.panels.load(panel, (place + 1) * depth, later)))
                for (row, start), total in totals.items():
                    left = spread(inputs.load(place, (tile * height + row) * depth + k), lanes)
                    right = self.panels.load(panel, place * depth + k, start, lanes=lanes)
                    total.set(left * right + total.get())
            for (row, start), total in totals.items():
                sums.store(total.get(), place, (tile * height + row) * width + start)

    def _store(self, value: Any, sample: Any, y: Any, x: Any, column: Any) -> None:
        code, (_, height, width, columns) = self.code, self.result.dims
        with code.when(tirx.all(y < height, x < width, column + self.lanes <= columns)):
            self.result.store(value, sample, y, x, column)
        if rest := columns % self.lanes:
            with code.when(
                tirx.all(y < height, x < width, tirx.EQ(column, handwritten.index(columns - rest)))
            ):
                self.result.store(
                    handwritten.some_lanes([value], range(rest)), sample, y, x, column
                )

    def _transform_sums(self, sums: Array, start: Any, corner: Sequence[Any], panel: Any) -> None:
        code, lanes, (sample, top, left) = self.code, self.lanes, corner
        largest, vectors = code.variable(spread(0, lanes)), self.tile.columns // self.lanes
        with code.loop(vectors) as vector:

            def element(y: int, x: int) -> Any:
                return sums.load(y * self.axes[1].products + x, start + vector * lanes, lanes=lanes)

            results = self._both_ways("outputs", element)
            for (y, x), each in results.items():
                self._store(each, sample, top + y, left + x, (panel * vectors + vector) * lanes)
            bits = tirx.reinterpret(
                f"int32x{lanes}", functools.reduce(operator.add, results.values())
            )
            largest.set(tirx.max(largest.get(), bits & spread(2**31 - 1, lanes)))
        is_not_finite = across_lanes("smax", largest.get()) >= _INFINITY_BITS
        down, across = (axis.results for axis in self.axes)
        with code.when(is_not_finite), code.loop(down * across * vectors) as each:
            y, x, vector = code.unravelled(each, [down, across, vectors])
            total = self._direct_sum(sample, top + y, left + x, panel, vector * lanes)
            self._store(total, sample, top + y, left + x, (panel * vectors + vector) * lanes)

    def _direct_sum(self, sample: Any, y: Any, x: Any, panel: Any, start: Any) -> Any:
        """The transforms subtract an infinity from itself, where the plain sum keeps it."""
        code, lanes, (down, across) = self.code, self.lanes, (axis.taps for axis in self.axes)
        total = code.variable(spread(0.0, lanes))
        for tap, factors in enumerate(np.kron(down, across)):
            pixel = y + tap // len(across) - self.before[0], x + tap % len(across) - self.before[1]
            with code.when(self._is_inside(*pixel)), code.loop(self._depth) as k:

                def transformed(place: int, k: Any = k) -> Any:
                    return self.panels.load(panel, place * self._depth + k, start, lanes=lanes)

                weight = code.value(_combined(factors, transformed))
                total.set(spread(self.image.load(sample, *pixel, k), lanes) * weight + total.get())
        return total.get()
