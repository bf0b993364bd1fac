"""What the kernels in `ops` tell FuseOps and the `rules`, and what those tell the `lowering`."""

from __future__ import annotations

from typing import Any

import tvm

# Values of a PrimFunc's `op_pattern`.
ELEMENTWISE, INJECTIVE, REDUCTION, TAKES_EPILOGUE = 0, 2, 3, 4

# Attributes of PrimFuncs.
PATTERN = "own_pattern"  # TVM takes an `op_pattern` of 0 for none, and guesses its own
RULES = "schedule_rules"  # the names of those that scheduled it
HANDWRITTEN = "handwritten"  # in the place of those

# Annotations of blocks, which outlast FuseTIR.
PRODUCT_TILE = "product_tile"  # rows and columns of a matrix product that stay in registers
WINDOW_TILE = "window_tile"  # pixels and channels of a depthwise convolution that do
UNPACKED_WEIGHTS = "unpacked_weights"  # the codes in a word, and the words under one scale
DOT_PRODUCT = "dot_product"  # the microkernel whose intrinsic sums it; also on its vector loop
WEIGHT_REGISTERS = "weight_registers"  # that a step of a product takes for each vector, if not one
SKIPS_TAPS = "skips_taps"  # its term is a Select with 0 for padding; also on the channels' loop
FOR_ONE_ROW = "for_one_row"  # a product of a dynamic count of rows, in its version for just one
NOT_INLINED = "not_inlined"

# Annotations of loops.
PARTIAL_SUMS = "partial_sums"  # a reduction loop: its lanes, and how many vectors of them
WINDOW_ROW = "window_row"  # a loop whose step adds nothing where its row is padding
ROW_TILES = "row_tiles"  # the loop over the tiles that share a panel of weights
PANEL_STEPS = "panel_steps"  # the loop down a panel, inside that
IS_STREAMED = "is_streamed"  # the same loop, where no other tile reads the panel
TILE_SUMS = "tile_sums"  # the outermost loop of a tile's sum, of dynamic rows: 1 if there is one
TILE_ROWS = "tile_rows"  # the loop over its rows, inside that

# The name of a function that gives its operand back. A call marks a value that gets a temporary.
BOUND = "bound_value"


def bound_value(expr: Any) -> Any:
    """What such a call marks; None for any other expression."""
    is_extern = isinstance(expr, tvm.ir.Call) and expr.op.name.endswith(".call_pure_extern")
    return expr.args[1] if is_extern and expr.args[0].value == BOUND else None
