"""Give each stage of a kernel to the first rule that takes it."""

from __future__ import annotations

from tvm import s_tir, tirx

from ....messages import gist
from ...stages import IS_SCHEDULED, UNSCHEDULED, Stage, is_made_of_stages, stages_of
from ..marks import RULES
from ..processor import Processor
from .binding import with_values_bound
from .depthwise import depthwise
from .elementwise import elementwise
from .inlining import inline
from .product import product_of_tiles
from .reduction import column_reduction, row_reduction
from .rows import row_by_row
from .symbols import with_plain_dims

_TILED = (product_of_tiles, depthwise)
_GENERIC = (column_reduction, row_reduction, elementwise)


def schedule_kernel(function: tirx.PrimFunc, cpu: Processor) -> tirx.PrimFunc:
    """If TVM refuses a step, it starts again with less ambition. After that, or after a mistake of
    ours, the loops stay plain, and the kernel is marked with the cause."""
    if function.attrs.get(IS_SCHEDULED):
        return function
    if not is_made_of_stages(function):
        return function.with_attr(UNSCHEDULED, "")
    for fuses_stages in (True, False):
        try:
            sch = s_tir.Schedule(with_values_bound(with_plain_dims(function)))
            names = _apply_rules(sch, cpu, fuses_stages)
        except Exception as error:
            cause = gist(f"{type(error).__name__}: {error}")
            if not isinstance(error, s_tir.ScheduleError | RuntimeError):
                break
        else:
            return sch.mod["main"].with_attrs({IS_SCHEDULED: True, RULES: names})
    return function.with_attr(UNSCHEDULED, cause)


def _apply_rules(sch: s_tir.Schedule, cpu: Processor, fuses_stages: bool) -> list[str]:
    inline(sch, epilogues=fuses_stages)
    left: list[Stage] = stages_of(sch)
    names = [] if fuses_stages else ["fallback"]
    is_tiled = any(stage.block.annotations for stage in left if stage.is_reduction)
    if fuses_stages and not is_tiled and row_by_row(left, cpu):
        return [row_by_row.__name__]
    for rule in (*_TILED, *_GENERIC):
        for stage in list(left):
            if any(stage is each for each in left) and (taken := rule(stage, cpu)):
                names.append(rule.__name__)
                left = [each for each in left if each.name not in {one.name for one in taken}]
    return names
