"""Turn each Let and each bound value into a store to a temporary, which LLVM keeps in a register.

TVM's code generator substitutes a Let's value into every Let below it, so a chain of them, as in
sigmoid(tanh(x)), takes time that is exponential in its length.
"""

from __future__ import annotations

from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from ...approximations import let
from ...stages import find, substitute
from ..marks import bound_value
from .statements import guarded, is_call, loop_like, rewrite, sequence


def _has_lets(node: Any) -> bool:
    return bool(find(node, tirx.Let))


def store_lets(body: tirx.Stmt) -> tirx.Stmt:
    def in_vector(loop: tirx.For) -> tirx.Stmt:
        if loop.kind != tirx.ForKind.VECTORIZED or not isinstance(loop.extent, tirx.IntImm):
            return loop
        temporaries = _Temporaries(int(loop.extent), loop.loop_var)
        stores = rewrite(loop.body, tirx.BufferStore, temporaries.stores)
        return temporaries.around(loop_like(loop, stores))

    def in_scalar(store: tirx.BufferStore) -> tirx.Stmt:
        temporaries = _Temporaries(1, 0)
        return temporaries.around(temporaries.stores(store))

    def as_let(call: tvm.ir.Call) -> Any:
        return call if (value := bound_value(call)) is None else let(value, lambda x: x)

    body = rewrite(body, tvm.ir.Call, as_let)
    if not _has_lets(body):
        return body
    return rewrite(rewrite(body, tirx.For, in_vector), tirx.BufferStore, in_scalar)


class _Temporaries:
    def __init__(self, lanes: int, lane: Any) -> None:
        self.lanes, self.lane = lanes, lane
        self.buffers: list[tirx.Var] = []

    def around(self, body: tirx.Stmt) -> tirx.Stmt:
        return sequence([*map(tirx.AllocBuffer, self.buffers), body])

    def stores(self, store: tirx.BufferStore) -> tirx.Stmt:
        if not _has_lets(store.value):
            return store
        steps: list[tirx.Stmt] = []
        value = self._without_lets(store.value, steps)
        return sequence([*steps, tirx.BufferStore(store.buffer, value, store.indices)])

    def _without_lets(self, expr: Any, steps: list[tirx.Stmt]) -> Any:
        """Appends the stores that the result reads."""

        def of_let(let: tirx.Let) -> Any:
            value = self._without_lets(let.value, steps)
            dtype = str(let.var.ty.dtype)
            held = "int8" if dtype == "bool" else dtype  # StorageRewrite garbles vectors of bools
            buffer = tirx.decl_buffer([self.lanes], held, "t", scope="local", layout=None)
            self.buffers.append(buffer)
            steps.append(tirx.BufferStore(buffer, value.astype(held), [self.lane]))
            body = substitute(
                let.body, {let.var: tirx.BufferLoad(buffer, [self.lane]).astype(dtype)}
            )
            return self._without_lets(body, steps)

        def of_branch(call: tvm.ir.Call) -> Any:
            """What a branch reads may be out of bounds where it is not taken."""
            if not is_call(call, "if_then_else") or not find(call, tirx.Let):
                return call
            test, values = self._without_lets(call.args[0], steps), []
            for is_taken, value in zip((test, tirx.Not(test)), call.args[1:], strict=True):
                own: list[tirx.Stmt] = []
                values.append(self._without_lets(value, own))
                steps.extend([guarded([is_taken], sequence(own))] if own else [])
            return tirx.if_then_else(test, *values)

        changes = [(tirx.Let, of_let), (tvm.ir.Call, of_branch)]
        return tvm_ffi.structural_map(expr, changes, order="pre")
