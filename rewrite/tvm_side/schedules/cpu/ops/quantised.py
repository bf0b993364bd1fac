"""Matmuls of floats by weights of up to 8 bits, which stay packed in the library."""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm import relax, te

from ...dims import dims_of, dtype_of
from ..marks import TAKES_EPILOGUE, UNPACKED_WEIGHTS
from .constants import MOVES, Array, Constants, along, as_constant
from .products import choose_tile, panels_of, tiled_product
from .views import Graph

_BLOCK_SIZES = (256, 128, 64, 32, 16, 8)


def _levels_and_scales(constants: Constants, weight: relax.Expr) -> tuple[Array, Array] | None:
    """Two arrays of the weight's dims whose product it is, if the model computes it so."""
    if (call := constants.calls.get(weight)) is None or dtype_of(call) != "float32":
        return None
    if move := MOVES.get(call.op.name):
        found = _levels_and_scales(constants, call.args[0])
        return found and (move(call, found[0]), move(call, found[1]))
    if call.op.name == "relax.multiply":
        levels, scales = sorted((constants[arg] for arg in call.args), key=lambda a: -a.size)
    elif call.op.name == "relax.dequantize":
        codes, scales, zero = (constants[arg].astype("float32") for arg in call.args)
        scales, zero = (along(array, call.attrs.axis, codes.ndim) for array in (scales, zero))
        levels = codes - zero
    else:
        return None
    return np.broadcast_to(levels, dims_of(call)), np.broadcast_to(scales, dims_of(call))


def _blocks(levels: Array, scales: Array) -> tuple[Array, Array, Array] | None:
    """Codes [blocks, size, columns] from 0 up, with the offset and the scale of each block."""
    depth, columns = levels.shape
    changes = 1 + np.flatnonzero((scales[1:] != scales[:-1]).any(axis=1))
    size = next((n for n in _BLOCK_SIZES if depth % n == 0 and not (changes % n).any()), None)
    if size is None or (levels != np.rint(levels)).any():
        return None
    codes = levels.reshape(-1, size, columns)
    offsets = codes.min(axis=1)
    codes = codes - offsets[:, None]
    return (codes.astype("uint8"), offsets, scales[::size]) if codes.max() < 256 else None


def quantised_product(graph: Graph, rows: relax.Expr, weight: relax.Expr) -> relax.Expr | None:
    if graph.constants.is_compact(weight):
        return None
    found = _levels_and_scales(graph.constants, weight)
    if (blocks := found and _blocks(*found)) is None:
        return None
    (codes, offsets, scales), (depth, columns) = blocks, dims_of(weight)
    bits, size = 4 if codes.max() < 16 else 8, codes.shape[1]
    per_word = 32 // bits
    by_word = codes.reshape(-1, per_word, columns)
    words = np.zeros((depth // per_word, columns), "uint32")
    for place in range(per_word):
        words |= by_word[:, place].astype("uint32") << np.uint32(place * bits)
    # One row unpacks in its registers, with an offset and a scale for each vector.
    count = dims_of(rows)[0]
    tile = choose_tile(graph.cpu, count, columns, most_vectors=graph.cpu.registers // 8)

    def compute(x: te.Tensor, words: te.Tensor, offsets: te.Tensor, scales: te.Tensor) -> te.Tensor:
        def element(panel: Any, k: Any, column: Any) -> Any:
            shift = (k % per_word * bits).astype("int32")
            code = (words[panel, k // per_word, column] >> shift) & ((1 << bits) - 1)
            block = panel, k // size, column
            return (code.astype("float32") + offsets[block]) * scales[block]

        attrs = {UNPACKED_WEIGHTS: [per_word, size // per_word]}
        panels = te.compute([words.shape[0], depth, tile.columns], element, "unpacked", attrs=attrs)

        def term(_: Any, row: Any, panel: Any, column: Any, steps: Any) -> Any:
            return x[row, steps[0]] * panels[panel, steps[0], column]

        return tiled_product([x.shape[0], columns], [depth], tile, term)

    packed = (
        as_constant(panels_of(a, tile.columns)) for a in (words.view("int32"), offsets, scales)
    )
    return graph.kernel(f"matmul_{bits}bit", compute, rows, *packed, pattern=TAKES_EPILOGUE)
