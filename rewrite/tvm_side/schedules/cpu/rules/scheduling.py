"""Give each stage of a kernel to the first rule that takes it."""

from __future__ import annotations

import tvm_ffi
from tvm import s_tir, tirx

from ....dims import Dim, is_static
from ....messages import gist
from ...stages import IS_SCHEDULED, UNSCHEDULED, Stage, find, is_made_of_stages, stages_of
from ..marks import FOR_ONE_ROW, RULES, UNPACKED_WEIGHTS, WEIGHT_REGISTERS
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
            prepared = with_values_bound(with_plain_dims(function))
            sch = s_tir.Schedule(_copy(prepared))
            rows = _open_rows_of_unpacking(sch)
            names = _apply_rules(sch, cpu, fuses_stages)
            scheduled = sch.mod["main"]
            if rows is not None:
                scheduled = _with_version_for_one_row(scheduled, prepared, rows, cpu, fuses_stages)
        except Exception as error:
            cause = gist(f"{type(error).__name__}: {error}")
            if not isinstance(error, s_tir.ScheduleError | RuntimeError):
                break
        else:
            return scheduled.with_attrs({IS_SCHEDULED: True, RULES: names})
    return function.with_attr(UNSCHEDULED, cause)


def _copy(function: tirx.PrimFunc) -> tirx.PrimFunc:
    """With the same parameters. A schedule changes the loops of its function in place."""
    blocks = find(function.body, s_tir.SBlock)
    own = {loop.loop_var for loop in find(function.body, tirx.For)}
    own |= {var for b in blocks for var in (*b.alloc_buffers, *(axis.var for axis in b.iter_vars))}
    anew = {var: tirx.Var(var.name, var.ty) for var in own}
    return function.with_body(
        tvm_ffi.structural_map(function.body, (tirx.Var, lambda var: anew.get(var, var)))
    )


def _open_rows_of_unpacking(sch: s_tir.Schedule) -> Dim | None:
    """The count of rows, if that is dynamic in a product that unpacks its weights."""
    for stage in filter(_unpacks, stages_of(sch)):
        rows = stage.loads[0].source.shape[0]
        return None if is_static(rows) else rows
    return None


def _unpacks(stage: Stage) -> bool:
    is_unpacked = any(each.mark(UNPACKED_WEIGHTS) for each in stage.producers)
    return is_unpacked or bool(stage.mark(WEIGHT_REGISTERS))


def _with_version_for_one_row(
    scheduled: tirx.PrimFunc, function: tirx.PrimFunc, rows: Dim, cpu: Processor, fuses_stages: bool
) -> tirx.PrimFunc:
    """Many rows share what is unpacked. One row has to unpack as it streams through a panel."""
    sch = s_tir.Schedule(_copy(function))
    for stage in list(filter(_unpacks, stages_of(sch))):
        sch.annotate(stage.handle, FOR_ONE_ROW, 1)
    _apply_rules(sch, cpu, fuses_stages)
    either = tirx.IfThenElse(rows <= 1, sch.mod["main"].body, scheduled.body)
    root = s_tir.SBlockRealize([], True, s_tir.SBlock([], [], [], "root", either))
    return scheduled.with_body(root)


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
