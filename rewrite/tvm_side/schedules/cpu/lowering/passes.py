"""The order of the lowering passes. TVM's own pipeline for TIR takes up where they end."""

from __future__ import annotations

import tvm
from tvm import s_tir, tirx

from ..marks import HANDWRITTEN, RULES
from ..processor import Processor
from .branches import hoist_guard, keep_vector_whole, skip_padding, skip_tap, stop_at_last_tile
from .divisions import divide_once
from .dot_products import choose_sum_of_codes, use_dot_product
from .halves import widen_by_arithmetic
from .instructions import approximate, prefetch_ahead, prefetch_next_panel
from .last_tile import sum_lone_row
from .lookups import look_up_in_registers
from .partial_sums import reduce_in_lanes
from .stack import keep_on_stack
from .statements import rewrite
from .temporaries import store_lets

_LOOP_PASSES = (
    hoist_guard,
    divide_once,
    skip_padding,
    skip_tap,
    sum_lone_row,
    prefetch_next_panel,
    prefetch_ahead,
    stop_at_last_tile,
    use_dot_product,
    reduce_in_lanes,
    keep_vector_whole,
)


def _without_blocks() -> tvm.transform.Pass:
    steps = s_tir.transform
    return tvm.transform.Sequential(
        [
            steps.LowerInitBlock(),
            steps.PlanAndUpdateBufferAllocationLocation(),
            steps.ConvertBlocksToOpaque(),
            steps.CompactBufferAllocation(),
            steps.LowerOpaqueBlock(),
        ]
    )


def _for_this_cpu(body: tirx.Stmt, cpu: Processor) -> tirx.Stmt:
    body = rewrite(body, tvm.ir.Call, lambda call: choose_sum_of_codes(approximate(call), cpu))
    if "sse2" in cpu.features and "f16c" not in cpu.features:
        body = rewrite(body, tirx.Cast, widen_by_arithmetic)
    body = store_lets(body)
    if cpu.vector_bits == 512:
        body = rewrite(body, tvm.ir.TensorLoad, look_up_in_registers)
    return body


def lower_kernel(function: tirx.PrimFunc, cpu: Processor) -> tirx.PrimFunc:
    if RULES not in function.attrs:
        body = rewrite(function.body, tvm.ir.Call, approximate)
    else:
        steps = () if HANDWRITTEN in function.attrs[RULES] else _LOOP_PASSES
        if steps:
            function = _without_blocks()(tvm.IRModule({"main": function}))["main"]
        body = function.body
        for step in steps:
            body = rewrite(body, tirx.For, step)
        body = rewrite(_for_this_cpu(body, cpu), tirx.AllocBuffer, keep_on_stack)
    return tirx.transform.ConvertSSA()(tvm.IRModule({"main": function.with_body(body)}))["main"]
