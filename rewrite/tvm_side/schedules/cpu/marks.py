"""What the kernels in `ops` tell FuseOps and the `rules`, and what those tell the `lowering`."""

# Values of a PrimFunc's `op_pattern`.
ELEMENTWISE, INJECTIVE, REDUCTION, TAKES_EPILOGUE = 0, 2, 3, 4

# Attributes of PrimFuncs.
RULES = "schedule_rules"  # the names of those that scheduled it

# Annotations of blocks, which outlast FuseTIR.
PRODUCT_TILE = "product_tile"  # rows and columns of a matrix product that stay in registers
WINDOW_TILE = "window_tile"  # pixels and channels of a depthwise convolution that do
UNPACKED_WEIGHTS = "unpacked_weights"  # the codes in a word, and the words under one scale
DOT_PRODUCT = "dot_product"  # the microkernel whose intrinsic sums it; also on its vector loop
NOT_INLINED = "not_inlined"

# Annotations of loops.
PARTIAL_SUMS = "partial_sums"  # a reduction loop: its lanes, and how many vectors of them
WINDOW_ROW = "window_row"  # a loop whose step adds nothing where its row is padding
ROW_TILES = "row_tiles"  # the loop over the tiles that share a panel of weights
PANEL_STEPS = "panel_steps"  # the loop down a panel, inside that
