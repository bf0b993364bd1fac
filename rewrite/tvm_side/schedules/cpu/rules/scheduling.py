"""Give each stage of a kernel to the first rule that takes it."""

from __future__ import annotations

import logging

from tvm import s_tir, tirx

from ...stages import Stage, is_made_of_stages, stages_of
from ..marks import IS_SCHEDULED, RULES
from ..processor import Processor
from .depthwise import depthwise
from .elementwise import elementwise
from .inlining import inline
from .product import product_of_tiles
from .reduction import column_reduction, row_reduction
from .rows import row_by_row
from .symbols import with_plain_dims

_LOG = logging.getLogger(__name__)
_TILED = (product_of_tiles, depthwise)
_GENERIC = (column_reduction, row_reduction, elementwise)


def schedule_kernel(function: tirx.PrimFunc, cpu: Processor) -> tirx.PrimFunc:
    """If TVM refuses a step, it starts again with less ambition; at worst the loops stay plain."""
    if function.attrs.get(IS_SCHEDULED) or not is_made_of_stages(function):
        return function
    for fuses_stages in (True, False):
        try:
            sch = s_tir.Schedule(with_plain_dims(function))
            names = _apply_rules(sch, cpu, fuses_stages)
        except Exception:
            _LOG.debug("a schedule failed on %s", with_plain_dims(function), exc_info=True)
        else:
            return sch.mod["main"].with_attrs({IS_SCHEDULED: True, RULES: names})
    return function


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
