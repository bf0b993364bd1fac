"""A stage and its epilogue as expressions, which a kernel can evaluate at any index."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from ...dims import Dim, all_equal, dtype_of, is_one, plain, product, unravel
from ..stages import Stage, find, substitute, uses
from . import emit

Point = dict[tirx.Var, Any]  # a value for each of some axes


@dataclass(frozen=True)
class Axes:
    """Some axes of a stage, as one."""

    members: Sequence[tirx.IterVar]

    @property
    def extents(self) -> list[Dim]:
        return [plain(axis.dom.extent) for axis in self.members]

    @property
    def size(self) -> Dim:
        return product(self.extents)

    def at(self, index: Any) -> Point:
        return self.each_at(unravel(index, self.extents))

    def each_at(self, indices: Sequence[Any]) -> Point:
        pairs = zip(self.members, indices, strict=True)
        return {a.var: emit.wide(i).astype(a.var.ty.dtype) + a.dom.min for a, i in pairs}

    def occur_in(self, expr: Any) -> bool:
        return any(uses(expr, axis.var) for axis in self.members)


def replace_loads(node: Any, buffer: tirx.Var, value: Any) -> Any:
    def replace(load: tvm.ir.TensorLoad) -> Any:
        return value if load.source.same_as(buffer) else load

    return tvm_ffi.structural_map(node, (tvm.ir.TensorLoad, replace))


class Nest:
    """What becomes one kernel. With an epilogue, the stage's own result stays in registers."""

    def __init__(self, stage: Stage, results: Sequence[tirx.Var]) -> None:
        self.stage, self.block = stage, stage.block
        is_spatial = [axis.iter_type == tirx.IterVar.DataPar for axis in stage.axes]
        self.spatial, self.reduced = (
            Axes([a for a, flag in zip(stage.axes, is_spatial, strict=True) if flag == wanted])
            for wanted in (True, False)
        )
        # An ArgMax has two results, and so is no such thing.
        self.accumulates = stage.is_reduction and stage.is_one_store
        is_result = any(map(stage.buffer.same_as, results))
        self.epilogue = self._epilogue() if self.accumulates and not is_result else None

    def _epilogue(self) -> Stage | None:
        """The one consumer, if each of its elements reads the stage's at the same place."""
        consumers = self.stage.consumers
        if len(consumers) != 1 or consumers[0].is_reduction or not consumers[0].is_one_store:
            return None
        last = consumers[0]
        if not all_equal(last.dims, self.stage.dims):
            return None
        if any(p.is_reduction and not p.block.same_as(self.block) for p in last.producers):
            return None
        reads = [load.indices for load in last.loads_of(self.stage)]
        in_step = all(_are_axes(indices, last.axes) for indices in reads)
        return (
            last if in_step and _are_axes(self.block.body.indices, self.spatial.members) else None
        )

    @property
    def dtype(self) -> str:
        return dtype_of(self.block.body.value)

    @property
    def term(self) -> Any:
        """What each step adds, if the stage is a sum from zero."""
        if not self.accumulates or not isinstance(step := self.block.body.value, tirx.Add):
            return None
        is_own = isinstance(step.a, tvm.ir.TensorLoad) and step.a.source.same_as(self.stage.buffer)
        return step.b if is_own and getattr(self.block.init.value, "value", None) == 0 else None

    @property
    def sum_dtype(self) -> str:
        """A float16 sum would stall or overflow."""
        return "float32" if self.dtype == "float16" and self.term is not None else self.dtype

    @property
    def is_window(self) -> bool:
        indices = (index for load in self.stage.loads for index in load.indices)
        return any(self.spatial.occur_in(i) and self.reduced.occur_in(i) for i in indices)

    def finish(self, point: Mapping[tirx.Var, Any], total: Any) -> None:
        """Emit the store of one element, given what the reduction came to."""
        total = total.astype(self.dtype)
        if self.epilogue is None:
            indices = [substitute(index, point) for index in self.block.body.indices]
            emit.store(self.stage.buffer, indices, total)
            return
        same = zip(self.epilogue.axes, self.spatial.members, strict=True)
        there = {theirs.var: point[ours.var].astype(theirs.var.ty.dtype) for theirs, ours in same}
        body = substitute(self.epilogue.block.body, there)
        emit.add(replace_loads(body, self.stage.buffer, total))


def _are_axes(indices: Sequence[Any], axes: Sequence[tirx.IterVar]) -> bool:
    return len(indices) == len(axes) and all(
        index.same_as(axis.var) or is_one(axis.dom.extent)
        for index, axis in zip(indices, axes, strict=True)
    )


def last_indices(expr: Any) -> list[Any]:
    """Those along which its loads are contiguous."""
    return [load.indices[-1] for load in find(expr, tvm.ir.TensorLoad) if load.indices]
