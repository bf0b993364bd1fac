"""What the rules share: threads and vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tvm
from tvm import s_tir, tirx

from ....dims import Dim, is_one, is_static, product
from ...stages import Stage, find, stride_along
from ..processor import Processor

# Waking the threads takes about as long as a vectorised loop takes for this many elements.
_WORTH_THREADS = 1 << 14
# Enough iterations for the threads to share; fusing more loops would only add divisions.
_ENOUGH_TASKS = 64
_TESTS = (tirx.EQ, tirx.NE, tirx.LT, tirx.LE, tirx.GT, tirx.GE, tirx.And, tirx.Or, tirx.Not)
_VECTOR_DTYPES = {"bool", "float32", "float64", "int8", "uint8", "int16", "int32", "int64"}


def spread_over_threads(sch: s_tir.Schedule, loops: Sequence[Any], work: Sequence[Dim]) -> None:
    """TVM gives each thread an equal run of iterations, so the more of them the better."""
    if not loops or (is_static(*work) and product(work) < _WORTH_THREADS):
        return
    if not all(is_one(sch.get(loop).extent) for loop in loops):
        sch.parallel(sch.fuse(*loops))


def outermost(sch: s_tir.Schedule, loops: list[Any]) -> list[Any]:
    """The loops to share among threads. The innermost is left out unless there is no other."""
    extents = [sch.get(loop).extent for loop in loops]
    for count in range(1, len(loops)):
        if is_static(*extents[:count]) and product(extents[:count]) >= _ENOUGH_TASKS:
            return loops[:count]
    return loops if all(map(is_one, extents[:-1])) else loops[:-1]


def vectorise(sch: s_tir.Schedule, loop: Any, lanes: int) -> Any:
    """Returns the loop over the vectors."""
    outer, inner = sch.split(loop, [None, lanes])
    sch.vectorize(inner)
    return outer


def lanes_along(stage: Stage, axis: tirx.IterVar, cpu: Processor) -> int:
    """The width of the vectors that the stage can run in along an axis, or 1."""
    extent = axis.dom.extent
    if not stage.is_one_store or (is_static(extent) and int(extent) < 4):
        return 1
    if is_bool_temporary(stage) or _divides_tests(stage):
        return 1
    buffers = stage.buffer, *(load.source for load in stage.loads)
    if not {str(buffer.dtype) for buffer in buffers} <= _VECTOR_DTYPES:
        return 1
    return min(cpu.lanes, 1 << int(extent).bit_length() - 1) if is_static(extent) else cpu.lanes


def is_bool_temporary(stage: Stage) -> bool:
    """StorageRewrite garbles one that is only accessed in vectors."""
    return str(stage.buffer.dtype) == "bool" and not stage.is_result


def _divides_tests(stage: Stage) -> bool:
    """TVM binds such a quotient to a variable, and fails on the bounds of a vector of bools."""
    quotients = find(stage.block.body, (tirx.FloorDiv, tirx.FloorMod))
    return any(find(quotient, _TESTS) for quotient in quotients)


def is_contiguous(load: tvm.ir.TensorLoad, var: tirx.Var) -> bool:
    """Whether neighbours along `var` are neighbours in memory."""
    pairs = zip(load.indices, load.source.shape, strict=True)
    strides = [stride_along(index, var) for index, dim in pairs if not is_one(dim)]
    return strides[-1:] == [1] and not any(stride != 0 for stride in strides[:-1])
