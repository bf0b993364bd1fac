"""Find `softmax(q @ k, scaled and masked) @ v` in a Relax function, and make one kernel of it."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relax, te, tirx

from ...dims import all_equal, dims_of, dtype_of, is_one, is_static, plain
from ..fusing import OPAQUE
from ..stages import IS_SCHEDULED
from . import emit, flash

_ON_SCORES: dict[str, Callable[..., Any]] = {
    "relax.add": operator.add,
    "relax.subtract": operator.sub,
    "relax.multiply": operator.mul,
    "relax.divide": operator.truediv,
    "relax.where": tirx.Select,
}
_LONGEST_CHAIN = 6

Step = tuple[relax.Call, int]  # an op on the scores, and which of its operands they are


def _has_dims(expr: relax.Expr) -> bool:
    return isinstance(expr.ty, relax.TensorType) and isinstance(expr.ty.shape, relax.ShapeExpr)


@relax.expr_functor.mutator
class _Fusion(relax.PyExprMutator):  # type: ignore[misc]
    def __init__(self, mod: tvm.IRModule, function: relax.Function) -> None:
        super().__init__(mod)
        self.values = relax.analysis.get_var2val(function)
        self.readers = Counter(
            var for value in self.values.values() for var in relax.analysis.free_vars(value)
        )

    def _made_by(self, expr: relax.Expr, *ops: str) -> relax.Call | None:
        """Only if nothing else needs the value, as it will not be stored."""
        is_private = isinstance(expr, relax.DataflowVar) and self.readers[expr] == 1
        call = self.values.get(expr) if is_private else None
        if call is None or not isinstance(call, tvm.ir.Call):
            return None
        is_op = getattr(call.op, "name", "") in ops
        return call if is_op and all(map(_has_dims, (call, *call.args))) else None

    def _chain(self, scores: relax.Expr, room: int) -> tuple[relax.Call, list[Step]] | None:
        """The product that these scores come from, and the ops since."""
        if (product := self._made_by(scores, "relax.matmul")) is not None:
            return product, []
        call = self._made_by(scores, *_ON_SCORES) if room else None
        for position, operand in enumerate(() if call is None else call.args):
            is_whole = all_equal(dims_of(operand), dims_of(scores))
            if is_whole and (found := self._chain(operand, room - 1)):
                return found[0], [*found[1], (call, position)]
        return None

    def visit_call_(self, call: relax.Call) -> relax.Expr:
        is_product = getattr(call.op, "name", "") == "relax.matmul" and _has_dims(call)
        softmax = self._made_by(call.args[0], "relax.nn.softmax") if is_product else None
        if softmax is None or dtype_of(call) != "float32" or not _has_dims(call.args[1]):
            return super().visit_call_(call)
        found = self._chain(softmax.args[0], _LONGEST_CHAIN)
        if found is None or softmax.attrs.axis not in (-1, softmax.ty.ndim - 1):
            return super().visit_call_(call)
        (q, k), v = found[0].args, call.args[1]
        if not _suits(q, k, v, softmax, call):
            return super().visit_call_(call)
        return self._kernel([q, k, v], found[1])

    def _kernel(self, qkv: list[relax.Expr], steps: list[Step]) -> relax.Expr:
        others = [arg for call, own in steps for i, arg in enumerate(call.args) if i != own]
        sources, orders = zip(*map(self._unpermuted, [*qkv, *others]), strict=True)

        def compute(*tensors: te.Tensor) -> te.Tensor:
            q, k, v = ([plain(tensors[i].shape[axis]) for axis in orders[i]] for i in range(3))
            batch = _broadcast(q[:-2], k[:-2], v[:-2])

            def body(buffers: Sequence[Any], results: Sequence[Any]) -> tirx.Stmt:
                elements = [_element(*pair) for pair in zip(buffers, orders, strict=True)]

                def score(value: Any, indices: Sequence[Any]) -> Any:
                    rest = iter(elements[3:])
                    for call, own in steps:
                        positions = range(len(call.args))
                        args = [value if i == own else next(rest)(indices) for i in positions]
                        value = _ON_SCORES[call.op.name](*args)
                    return value

                sizes = batch, q[-2], k[-1], q[-1], v[-1]
                attention = flash.Attention(*sizes, elements[0], elements[1], elements[2], score)
                return emit.statement(lambda: flash.write(attention, results[0]))

            shape = [emit.wide(dim) for dim in (*batch, q[-2], v[-1])]
            return te.extern(
                [shape],
                list(tensors),
                body,
                in_buffers=[_buffer(tensor.shape, tensor.dtype) for tensor in tensors],
                out_buffers=[_buffer(shape, "float32")],
                name="attention",
            )

        return self.builder_.call_te(
            compute,
            *map(self.visit_expr, sources),
            primfunc_name_hint="attention",
            primfunc_attrs={"op_pattern": OPAQUE, IS_SCHEDULED: True},
        )

    def _unpermuted(self, expr: relax.Expr) -> tuple[relax.Expr, list[int]]:
        """A tensor to read instead, and which of its axes each of `expr`'s is."""
        rank = expr.ty.ndim
        if (call := self._made_by(expr, "relax.permute_dims")) is None:
            return expr, list(range(rank))
        source, order = self._unpermuted(call.args[0])
        axes = reversed(range(rank)) if call.attrs.axes is None else call.attrs.axes
        return source, [order[int(axis)] for axis in axes]


def _suits(q: relax.Expr, k: relax.Expr, v: relax.Expr, scores: Any, result: Any) -> bool:
    if len({each.ty.ndim for each in (q, k, v)}) > 1 or q.ty.ndim < 2:
        return False
    if any(dtype_of(each) != "float32" for each in (q, k, v)):
        return False
    heads = dims_of(q)[-1], dims_of(v)[-1]
    if not is_static(*heads) or not 0 < min(heads) <= max(heads) <= flash.WIDEST_HEAD:
        return False
    return all_equal(dims_of(scores)[:-1], dims_of(result)[:-1])


def _broadcast(*shapes: Sequence[Any]) -> list[Any]:
    return [next((d for d in dims if not is_one(d)), 1) for dims in zip(*shapes, strict=True)]


def _buffer(shape: Sequence[Any], dtype: Any) -> Any:
    return tirx.decl_buffer(shape, dtype, layout=None)


def _element(buffer: Any, order: Sequence[int]) -> flash.Element:
    """Read a buffer as if it were permuted, and then broadcast."""

    def read(indices: Sequence[Any]) -> Any:
        own = dict(zip(order, indices[len(indices) - len(order) :], strict=True))
        place = [
            emit.wide(0) if is_one(dim) else own[axis] for axis, dim in enumerate(buffer.shape)
        ]
        return tirx.BufferLoad(buffer, place)

    return read


def fuse(mod: tvm.IRModule) -> tvm.IRModule:
    for name, function in mod.functions_items():
        if isinstance(function, relax.Function):
            fusion = _Fusion(mod, function)
            fused = relax.analysis.remove_all_unused(fusion.visit_expr(function))
            fusion.builder_.update_func(name, fused)
            mod = fusion.builder_.get()
    return mod
