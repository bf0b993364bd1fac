"""Inline each elementwise stage into its consumers, unless that repeats real work."""

from __future__ import annotations

import tvm
from tvm import s_tir, tirx

from ....dims import all_equal, equal, is_one, product
from ...stages import Stage, find, stages_of
from ..marks import NOT_INLINED, PRODUCT_TILE, UNPACKED_WEIGHTS, WINDOW_TILE, bound_value
from .binding import is_copy
from .loops import is_bool_temporary

# A value that is read several times is copied as often, and in a chain those counts multiply.
_MOST_COPIES = 24


def inline(sch: s_tir.Schedule, *, epilogues: bool) -> None:
    """Without `epilogues`, what follows a tile's sum stays a stage of its own."""
    for stage in reversed(stages_of(sch)):
        if stage.is_reduction or not stage.is_one_store or stage.is_result:
            continue
        if any(map(stage.mark, (NOT_INLINED, UNPACKED_WEIGHTS))):
            continue
        if (epilogues or not _follows_tile(stage)) and _is_worth_inlining(stage):
            sch.compute_inline(stage.handle)


def _follows_tile(stage: Stage) -> bool:
    return any(each.mark(PRODUCT_TILE) or each.mark(WINDOW_TILE) for each in stage.producers)


def _leads_back_to_tile(stage: Stage) -> bool:
    seen, left = set(), [stage]
    while left:
        if (each := left.pop()).name not in seen:
            if _follows_tile(each):
                return True
            seen.add(each.name)
            left += each.producers
    return False


def _is_worth_inlining(stage: Stage) -> bool:
    consumers = stage.consumers
    copies = sum(len(consumer.loads_of(stage)) for consumer in consumers)
    if not 0 < copies <= _MOST_COPIES:
        return False
    if not all(consumer.is_one_store for consumer in consumers):
        return False
    if _follows_tile(stage):
        return len(consumers) == 1 and is_epilogue(consumers[0], stage)
    if any(consumer.mark(PRODUCT_TILE) or consumer.mark(WINDOW_TILE) for consumer in consumers):
        return False
    # An epilogue can only move up to its tile if it reads no other stage.
    if is_copy(stage.block.body.value) or any(map(_leads_back_to_tile, consumers)):
        return True
    size = product(stage.dims)
    is_cheap = all(
        bound_value(x) is not None for x in find(stage.block.body, (tvm.ir.Call, tirx.Div))
    )
    if len(consumers) > 1 and not is_cheap:
        return False
    return all(_at_most(product(consumer.extents), size, consumer, stage) for consumer in consumers)


def _at_most(steps: object, size: object, consumer: Stage, stage: Stage) -> bool:
    """Whether the consumer reads each element about once, so is no broadcast and no window."""
    if (isinstance(steps, int) and isinstance(size, int) and steps <= size) or equal(steps, size):
        return True
    if consumer.is_reduction:
        return False
    # A concat or a pad is larger than its part, but reads it along all of its axes.
    axes = {
        axis.var for axis, dim in zip(consumer.axes, consumer.dims, strict=True) if not is_one(dim)
    }
    return all(
        axes <= set(find(load.indices, tirx.Var))
        and not find(load.indices, (tirx.FloorDiv, tirx.Cast, tvm.ir.TensorLoad))
        for load in consumer.loads_of(stage)
    )


def epilogue_of(stage: Stage) -> Stage | None:
    """The one stage that reads it, if that can run tile by tile as it does."""
    consumers = stage.consumers
    if stage.is_result or len(consumers) != 1 or not consumers[0].is_one_store:
        return None
    if len((final := consumers[0]).producers) > 1 or is_bool_temporary(final):
        return None
    is_tile = stage.mark(PRODUCT_TILE) or stage.mark(WINDOW_TILE)  # which is cropped
    return final if is_tile or is_epilogue(final, stage) else None


def is_epilogue(consumer: Stage, stage: Stage) -> bool:
    """Whether each of the consumer's elements reads the stage's at the same place."""
    if consumer.is_reduction or not all_equal(consumer.dims, stage.dims):
        return False
    return reads_in_step(consumer, stage, len(stage.dims))


def reads_in_step(consumer: Stage, stage: Stage, count: int) -> bool:
    """Whether it reads the stage's first `count` axes at its own."""
    axes = list(zip(consumer.axes[:count], consumer.extents, strict=False))
    return all(
        index.same_as(axis.var) or is_one(extent)
        for load in consumer.loads_of(stage)
        for index, (axis, extent) in zip(load.indices, axes, strict=False)
    )
