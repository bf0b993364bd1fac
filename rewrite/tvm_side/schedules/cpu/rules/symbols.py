"""Give each compound dynamic dim of a kernel, such as batch * ((width - 1) // 2 + 1), one symbol.

TVM's schedule primitives cannot prove their conditions on such dims, and its passes crawl on them.
"""

from __future__ import annotations

from typing import Any

import tvm
import tvm_ffi
from tvm import s_tir, tirx

from ....dims import equal, is_static, round_up
from ...stages import find
from ..marks import PRODUCT_TILE, WINDOW_TILE

_ARITHMETIC = (tirx.Add, tirx.Sub, tirx.Mul, tirx.FloorDiv, tirx.FloorMod, tirx.Min, tirx.Max)


def with_plain_dims(function: tirx.PrimFunc) -> tirx.PrimFunc:
    """The new symbols are dims of its parameters, so a call binds them."""
    buffers = [parameter for parameter in function.params if tirx.is_buffer_var(parameter)]
    symbols: list[tuple[Any, tirx.Var]] = []
    for dim in (dim for buffer in buffers for dim in buffer.shape):
        if isinstance(dim, _ARITHMETIC) and not any(equal(dim, known) for known, _ in symbols):
            symbols.append((dim, tirx.Var("dim", dim.ty)))
    if not symbols:
        return function
    blocks = find(function.body, s_tir.SBlock)
    tiles = [
        block.annotations.get(mark) for block in blocks for mark in (PRODUCT_TILE, WINDOW_TILE)
    ]
    sizes = {int(size) for tile in tiles if tile for size in tile}
    whole = [(round_up(dim, n), round_up(var, n)) for dim, var in symbols for n in sizes - {1}]
    analyzer = tvm.sym.Analyzer()
    inner = [dim for block in blocks for buffer in block.alloc_buffers for dim in buffer.shape]
    offset = [  # as that of a Pad's operand
        (other, var + gap)
        for other in inner
        for dim, var in symbols
        if isinstance(other, _ARITHMETIC) and is_static(gap := analyzer.simplify(other - dim))
    ]
    meanings = [*symbols, *whole, *offset]
    given = {var for dim, _ in symbols for var in tirx.analysis.undefined_vars(dim)}
    seen: dict[int, Any] = {}

    def plain(expr: Any) -> Any:
        if is_static(expr) or not set(tirx.analysis.undefined_vars(expr)) <= given:
            return expr
        key = tvm_ffi.structural_hash(expr)
        if key not in seen or not tvm_ffi.structural_equal(seen[key][0], expr):
            is_alike = expr.ty == symbols[0][0].ty
            found = (
                new for old, new in meanings if is_alike and analyzer.can_prove_equal(expr, old)
            )
            seen[key] = expr, next(found, None)
        return expr if seen[key][1] is None else seen[key][1]

    return tvm_ffi.structural_map(function, (_ARITHMETIC, plain), order="pre")
