"""Choose a schedule for a fused PrimFunc."""

from __future__ import annotations

from functools import partial

import tvm
from tvm import s_tir, tirx
from tvm.s_tir import dlight
from tvm.target import Target

from ...dims import is_static
from ..stages import UNSCHEDULED, find, is_made_of_stages, stages_of
from . import emit, products, tensor_cores
from .nests import Nest
from .pointwise import thread_per_element

_MOST_LOADS = 256  # in a stage: along a chain, values that are each read twice double in number
_SHORT = 64  # a reduction that is not worth sharing among threads


def scheduled(function: tirx.PrimFunc, target: Target) -> tirx.PrimFunc:
    if not is_made_of_stages(function):
        bound = _by_dlight(function, target, dlight.gpu.Fallback())
        return (function if bound is None else bound).with_attr(UNSCHEDULED, "")
    sch = s_tir.Schedule(function)
    _inline(sch)
    nests = _nests(sch)
    if _is_for_dlight(nests):
        rules = dlight.gpu.GEMV(), dlight.gpu.Reduction(), dlight.gpu.GeneralReduction()
        if (found := _by_dlight(function, target, *rules)) is not None:
            return found
    body = tirx.SeqStmt(parts) if len(parts := _kernels(nests, target)) > 1 else parts[0]
    in_registers = [nest.stage.buffer for nest in nests if nest.epilogue]
    inlined = sch.mod["main"]
    kept = [b for b in inlined.body.block.alloc_buffers if not any(map(b.same_as, in_registers))]
    root = s_tir.SBlock([], [], [], "root", body, alloc_buffers=kept)
    return inlined.with_body(s_tir.SBlockRealize([], True, root))


def _inline(sch: s_tir.Schedule) -> None:
    results = list(sch.mod["main"].params)
    for stage in stages_of(sch):
        if stage.is_reduction or not stage.is_one_store or any(map(stage.buffer.same_as, results)):
            continue
        consumers = stage.consumers
        copies = sum(len(consumer.loads_of(stage)) for consumer in consumers)
        loads = len(find(stage.block.body, tvm.ir.TensorLoad))
        if not stage.wraps and (copies == 1 or 0 < copies * max(1, loads) <= _MOST_LOADS):
            sch.compute_inline(stage.handle)


def _nests(sch: s_tir.Schedule) -> list[Nest]:
    """In the order in which they can run: one with an epilogue stands in the epilogue's place."""
    every = [Nest(stage, list(sch.mod["main"].params)) for stage in stages_of(sch)]
    return [
        next((n for n in every if n.epilogue and n.epilogue.block.same_as(nest.block)), nest)
        for nest in every
        if not nest.epilogue
    ]


def _is_for_dlight(nests: list[Nest]) -> bool:
    """Softmax, the normalisations and long sums, for which it shares a row among threads."""
    reductions = [nest for nest in nests if nest.stage.is_reduction]
    if not reductions or any(nest.is_window or products.Product.of(nest) for nest in reductions):
        return False
    if any(nest.sum_dtype != nest.dtype for nest in nests if nest.accumulates):
        return len(reductions) > 1  # it would sum in float16
    steps = reductions[0].reduced.size
    return len(nests) > 1 or not is_static(steps) or steps > _SHORT


def _by_dlight(
    function: tirx.PrimFunc, target: Target, *rules: dlight.ScheduleRule
) -> tirx.PrimFunc | None:
    for rule in rules:
        try:
            sch = rule.apply(function, target, False)
        except Exception:  # it finds out halfway that a kernel is not of its kind
            continue
        if sch is not None:
            return sch.mod["main"]
    return None


def _kernels(nests: list[Nest], target: Target) -> list[tirx.Stmt]:
    def write(nest: Nest) -> None:
        if (product := products.Product.of(nest)) is None:
            thread_per_element(nest)
        elif tensor_cores.suit(product, target):
            tensor_cores.on_tensor_cores(product)
        else:
            products.in_registers(product)

    return [emit.statement(partial(write, nest)) for nest in nests]
