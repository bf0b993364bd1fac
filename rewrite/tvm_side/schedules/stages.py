"""Reading a fused kernel: its stages, each a loop nest that fills one buffer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import s_tir, tirx

from ..dims import Dim, plain

# Attributes of PrimFuncs.
IS_SCHEDULED = "tirx.is_scheduled"
UNSCHEDULED = "unscheduled"  # how our schedule failed; empty for a kind that we have none for


def find(node: Any, kind: Any) -> list[Any]:
    """Every occurrence of a kind of node."""
    found: list[Any] = []
    tvm_ffi.structural_walk(node, (kind, found.append), order="post")
    return found


def uses(expr: Any, var: tirx.Var) -> bool:
    return any(var.same_as(other) for other in tirx.analysis.undefined_vars(expr))


def substitute(node: Any, values: Mapping[tirx.Var, Any]) -> Any:
    def replace(var: tirx.Var) -> Any:
        value = values.get(var, var)
        if isinstance(value, int):
            return tirx.IntImm(var.ty.dtype, value)
        return value if value is var or value.ty == var.ty else value.astype(str(var.ty.dtype))

    return tvm_ffi.structural_map(node, (tirx.Var, replace))


def stride_along(index: Any, var: tirx.Var) -> int | None:
    """How far an index moves when `var` grows by one, if that is a constant."""
    if not uses(index, var):
        return 0
    terms = tvm.sym.detect_linear_equation(index, [var])
    return int(terms[0]) if terms and isinstance(terms[0], tirx.IntImm) else None


@dataclass(frozen=True, eq=False)
class Stage:
    """A block of a schedule. It reads the block anew each time, as primitives replace it."""

    sch: s_tir.Schedule
    handle: Any
    name: str

    @staticmethod
    def of(sch: s_tir.Schedule, handle: Any) -> Stage:
        return Stage(sch, handle, str(sch.get(handle).name_hint))

    @property
    def block(self) -> s_tir.SBlock:
        return self.sch.get(self.handle)

    def mark(self, name: str) -> Any:
        return self.block.annotations.get(name)

    @property
    def axes(self) -> list[tirx.IterVar]:
        return list(self.block.iter_vars)

    @property
    def dims(self) -> list[Dim]:
        """Of its result."""
        return [plain(a.dom.extent) for a in self.axes if a.iter_type == tirx.IterVar.DataPar]

    @property
    def extents(self) -> list[Dim]:
        """The dims, then those that it reduces."""
        return [plain(axis.dom.extent) for axis in self.axes]

    @property
    def is_reduction(self) -> bool:
        return self.block.init is not None

    @property
    def is_one_store(self) -> bool:
        return isinstance(self.block.body, tirx.BufferStore)

    @property
    def buffer(self) -> tirx.Var:
        return self.block.writes[0].source

    @property
    def loads(self) -> list[tvm.ir.TensorLoad]:
        """Of other buffers than its own."""
        own = [region.source for region in self.block.writes]
        loads = find(self.block.body, tvm.ir.TensorLoad)
        return [load for load in loads if not any(map(load.source.same_as, own))]

    @property
    def wraps(self) -> bool:
        """Whether its one store is a Cast that changes some integers. Inlined, TVM's simplifier
        takes that to keep its operand's bounds and factors, and settles comparisons by those."""
        value = self.block.body.value
        if not isinstance(value, tirx.Cast):
            return False
        source, result = str(value.value.ty.dtype), str(value.ty.dtype)
        return "int" in source and "float" not in result and not np.can_cast(source, result)

    def loads_of(self, producer: Stage) -> list[tvm.ir.TensorLoad]:
        buffer = producer.buffer
        return [load for load in self.loads if load.source.same_as(buffer)]

    @property
    def loops(self) -> list[Any]:
        return list(self.sch.get_loops(self.handle))

    @property
    def own_loops(self) -> list[Any]:
        """One for each axis, as long as they have not been split."""
        loops = self.loops
        return loops[max(0, len(loops) - len(self.axes)) :]

    @property
    def consumers(self) -> list[Stage]:
        return [Stage.of(self.sch, handle) for handle in self.sch.get_consumers(self.handle)]

    @property
    def producers(self) -> list[Stage]:
        return [Stage.of(self.sch, handle) for handle in self.sch.get_producers(self.handle)]

    @property
    def is_result(self) -> bool:
        return any(map(self.buffer.same_as, self.sch.mod["main"].params))


def stages_of(sch: s_tir.Schedule) -> list[Stage]:
    return [Stage.of(sch, handle) for handle in sch.get_child_blocks(sch.get_sblock("root"))]


def is_made_of_stages(function: tirx.PrimFunc) -> bool:
    """Not so a sort, a scan or a scatter, whose loops TOPI writes by hand."""
    if not isinstance(function.body, s_tir.SBlockRealize):
        return False
    body = function.body.block.body
    for nest in body.seq if isinstance(body, tirx.SeqStmt) else [body]:
        depth = 0
        while isinstance(nest, tirx.For) and nest.kind == tirx.ForKind.SERIAL:
            nest, depth = nest.body, depth + 1
        if not isinstance(nest, s_tir.SBlockRealize) or not nest.block.iter_vars:
            return False
        if depth not in (0, len(nest.block.iter_vars)):
            return False
    return True
