"""The order of the lowering passes. TVM's own pipeline for TIR takes up where they end."""

from __future__ import annotations

import tvm
from tvm import s_tir, tirx

from ..marks import RULES
from ..processor import Processor
from .branches import hoist_guard, keep_vector_whole, skip_padding
from .divisions import divide_once
from .dot_products import use_dot_product
from .instructions import approximate, prefetch_next_panel
from .lookups import look_up_in_registers
from .partial_sums import reduce_in_lanes
from .stack import keep_on_stack
from .statements import rewrite
from .temporaries import store_lets

_LOOP_PASSES = (
    hoist_guard,
    divide_once,
    skip_padding,
    prefetch_next_panel,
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


def lower_kernel(function: tirx.PrimFunc, cpu: Processor) -> tirx.PrimFunc:
    if RULES in function.attrs:
        function = _without_blocks()(tvm.IRModule({"main": function}))["main"]
        body = function.body
        for step in _LOOP_PASSES:
            body = rewrite(body, tirx.For, step)
        body = store_lets(rewrite(body, tvm.ir.Call, approximate))
        if cpu.vector_bits == 512:
            body = rewrite(body, tvm.ir.TensorLoad, look_up_in_registers)
        function = function.with_body(rewrite(body, tirx.AllocBuffer, keep_on_stack))
    else:
        function = function.with_body(rewrite(function.body, tvm.ir.Call, approximate))
    return tirx.transform.ConvertSSA()(tvm.IRModule({"main": function}))["main"]
