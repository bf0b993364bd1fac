"""Floats times a weight of 2 or 4 bits, in integers: each run of 32 floats is rounded to bytes.

This is what MatMulNBits allows with `accuracy_level = 4`.
"""

from __future__ import annotations

import functools
from typing import Any

from tvm import relax, te, tirx

from ....dims import Dim, ceil_div, dims_of, is_static, round_up
from ...approximations import ROUNDER
from .. import handwritten
from ..handwritten import Array, Code, across_lanes, spread
from ..lowering.dot_products import sum_of_codes
from ..marks import TAKES_EPILOGUE, WEIGHT_REGISTERS
from ..microkernels import MICROKERNELS
from ..processor import Processor
from ..views import Graph
from . import halves, sharing
from .blocks import Blocks
from .tiles import Tile, tiled_product

_LONGEST_RUN = 32  # whose codes, unpacked, still stay in registers
_LARGEST_BYTE = 127
_SCALE, _SUM = 0, 1  # the words of a run that follow its bytes
_WORTH_THREADS = 1 << 15


def panel_width(cpu: Processor, columns: int) -> int:
    return int(min(cpu.lanes * cpu.registers // 16, round_up(columns, cpu.lanes)))


def _rounded(graph: Graph, x: relax.Expr, run: int, factor: int) -> relax.Expr:
    """[rows, runs, words]: the bytes of a run, its scale, and `factor` times their sum."""
    (rows, depth), words = dims_of(x), run // 4

    def write(code: Code, numbers: Array, result: Array) -> None:
        def one_run(row: Any, number: Any, floats: Any) -> None:
            floats = code.value(floats)
            sizes = tirx.reinterpret(f"int32x{run}", floats) & spread(2**31 - 1, run)
            # As integers, NaN is the largest. It spoils the scale, and so the results.
            largest = code.value(tirx.reinterpret("float32", across_lanes("smax", sizes)))
            safe = tirx.max(largest, tirx.const(1e-36, "float32"))  # whose reciprocal is finite
            scaled = floats * spread(_LARGEST_BYTE / safe, run) + spread(ROUNDER, run)
            levels = code.value(tirx.reinterpret(f"int32x{run}", scaled).astype(f"int8x{run}"))
            result.store(tirx.reinterpret(f"int32x{words}", levels), row, number, 0)
            scale = largest / _LARGEST_BYTE
            result.store(tirx.reinterpret("int32", scale), row, number, words + _SCALE)
            total = across_lanes("add", levels.astype(f"int32x{run}"))
            result.store(total * factor, row, number, words + _SUM)

        is_large = is_static(rows) and rows * depth >= _WORTH_THREADS
        with code.loop(numbers.dims[0], in_threads=is_large) as row:
            with code.loop(depth // run) as number:
                one_run(row, number, numbers.load(row, number * run, lanes=run))
            if rest := depth % run:
                last = code.array("float32", run)
                last.store(spread(0.0, run), 0)
                with code.loop(rest) as k:
                    last.store(numbers.load(row, depth - rest + k), k)
                one_run(row, depth // run, last.load(0, lanes=run))

    dims = [rows, ceil_div(depth, run), words + 2]
    return handwritten.kernel(graph, "round_to_bytes", write, [x], dims, "int32")


def _height(cpu: Processor, rows: Dim) -> int:
    most = cpu.registers // 4
    if not is_static(rows):
        return most
    return min(range(1, most + 1), key=lambda n: ceil_div(rows, n) * (n + 1))


def multiply_rounded(graph: Graph, x: relax.Expr, weight: Blocks) -> relax.Expr:
    """[rows, columns], for a matrix `x`."""
    run, cpu, bits = min(weight.block_size, _LONGEST_RUN), graph.cpu, weight.bits
    width = functools.partial(panel_width, cpu, weight.columns)
    packed = sharing.packed(graph, weight, MICROKERNELS["float32"], width)
    tile, count = Tile(_height(cpu, dims_of(x)[0]), packed.width), run // 4
    factor = -weight.middle if weight.zero_points is None else 1
    left = graph.once((x, run, factor), lambda: _rounded(graph, x, run, factor))
    mask = ((1 << bits) - 1) * 0x01010101

    def compute(runs: te.Tensor, words: te.Tensor, scales: te.Tensor, *offsets: Any) -> te.Tensor:
        def term(_: Any, row: Any, panel: Any, column: Any, steps: Any) -> Any:
            (step,), pairs = steps, []
            for i in range(count):
                word = words[panel, step * (run * bits // 32) + i * bits // 8, column]
                pairs += [(word >> i * bits % 8) & mask, runs[row, step, i]]
            block = panel, step // (weight.block_size // run), column
            total = runs[row, step, count + _SUM]
            if offsets:
                sums = sum_of_codes(tirx.const(0, "int32"), *pairs).astype("float32")
                sums = halves.widened(offsets[0][block]) * total.astype("float32") + sums
            else:
                sums = sum_of_codes(total, *pairs).astype("float32")
            scale = tirx.reinterpret("float32", runs[row, step, count + _SCALE])
            return sums * (scale * halves.widened(scales[block]))

        dims = [runs.shape[0], weight.columns]
        return tiled_product(dims, [runs.shape[1]], tile, term, {WEIGHT_REGISTERS: count})

    name = f"matmul{weight.suffix}_int8"
    return graph.kernel(name, compute, left, *packed.tensors, pattern=TAKES_EPILOGUE)
