"""Make a function of each branch, as FuseOps looks into none, and make the loops' bodies repeat.

The VM repeats only by calling, and its stack takes a few thousand calls. So a loop's steps are the
leaves of a binary tree of calls, which ends at the first state that says to stop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relax

from ..importing.control import LOOP_STATE

_LEVELS = 40  # no run has the time for as many steps as such a tree has leaves
_ANY = relax.AnyType()
_BOOL = relax.TensorType([], "bool")


class _Scope:
    """Bindings whose types a run checks, so that calls can pass their values untyped."""

    def __init__(self) -> None:
        self.bindings: list[Any] = []

    def bound(self, value: relax.Expr, ty: Any) -> relax.Var:
        # The VM would compute the operand of a match_cast twice: to check it, and to bind it.
        self.bindings.append(relax.VarBinding(untyped := relax.Var("untyped", _ANY), value))
        self.bindings.append(relax.MatchCast(var := relax.Var("part", ty), untyped, ty))
        return var

    def giving(self, result: relax.Expr) -> relax.SeqExpr:
        return relax.SeqExpr([relax.BindingBlock(self.bindings)], result)


def _bindings(body: relax.SeqExpr) -> list[Any]:
    return [binding for block in body.blocks for binding in block.bindings]


def _asks_for_state(binding: Any) -> bool:
    call = binding.value
    if not isinstance(call, relax.Call) or getattr(call.op, "name", "") != "relax.call_pure_packed":
        return False
    return bool(getattr(call.args[0], "global_symbol", "") == LOOP_STATE)


def _captured(body: relax.SeqExpr) -> list[Any]:
    """The symbols that it takes from around it, as a shape, and then the values."""
    free = relax.analysis.free_vars(body)
    read = [var for var in free if not isinstance(var.ty, tvm.ir.PrimType)]
    symbols = [symbol for var in read for symbol in relax.analysis.tir_vars_in_type(var.ty)]
    symbols += [var for var in free if isinstance(var.ty, tvm.ir.PrimType)]
    symbols += relax.analysis.free_symbolic_vars(body)
    return [relax.ShapeExpr(list(dict.fromkeys(symbols))), *read]


def _function(body: relax.SeqExpr, captured: Sequence[Any], *parameters: Any) -> relax.Function:
    """Its first parameter is a tuple of what it has captured."""
    around, head = relax.Var("around", _ANY), _Scope()
    types = [relax.ShapeType(captured[0].values), *(var.ty for var in captured[1:])]
    typed = head.bound(around, relax.TupleType(types))
    for place, var in list(enumerate(captured))[1:]:
        head.bindings.append(relax.VarBinding(var, relax.TupleGetItem(typed, place)))
    whole = relax.SeqExpr([relax.BindingBlock(head.bindings), *body.blocks], body.body)
    return relax.utils.copy_with_new_vars(relax.Function([around, *parameters], whole, _ANY))


def _joined(scope: _Scope, parts: Sequence[relax.Expr], ty: Any) -> relax.Expr:
    """Along their first axis."""
    row = [tvm.tirx.Var("size", "int64") for _ in range(ty.ndim - 1)]
    types = (relax.TensorType([tvm.tirx.Var("length", "int64"), *row], ty.dtype) for _ in parts)
    return relax.op.concat(list(map(scope.bound, parts, types)))


def _steps(itself: Any, step: Any, types: Sequence[Any], first_row: int) -> relax.Function:
    """A level is a pair: whether it is that of the leaves, and the level below it."""
    level, around, state = (relax.Var(name, _ANY) for name in ("level", "around", "state"))
    top, outer, inner = _Scope(), _Scope(), _Scope()
    pair = top.bound(level, relax.TupleType([_BOOL, _ANY]))

    def half(scope: _Scope, start: relax.Expr) -> relax.Var:
        call = itself(relax.TupleGetItem(pair, 1), around, start)
        return scope.bound(call, relax.TupleType([_ANY] * len(types)))

    first = half(outer, state)
    goes_on = outer.bound(relax.TupleGetItem(first, 0), _BOOL)
    second = half(inner, first)
    fields = [relax.TupleGetItem(second, place) for place in range(len(types))]
    for place in range(first_row, len(types)):
        halves = relax.TupleGetItem(first, place), fields[place]
        fields[place] = _joined(inner, halves, types[place])
    both = outer.giving(relax.If(goes_on, inner.giving(relax.Tuple(fields)), first))
    body = top.giving(relax.If(relax.TupleGetItem(pair, 0), step(around, state), both))
    return relax.Function([level, around, state], body, _ANY)


def _top_level() -> relax.Expr:
    level, is_above = relax.Tuple([relax.const(True)] * 2), relax.const(False)
    for _ in range(_LEVELS):
        level = relax.Tuple([is_above, level])
    return level


@relax.expr_functor.mutator
class _Outlining(relax.PyExprMutator):  # type: ignore[misc]
    loops = 0

    def visit_if_(self, choice: relax.If) -> relax.Expr:
        ty, choice = choice.ty, self.visit_expr_post_order(choice)
        branches = choice.true_branch, choice.false_branch
        return relax.If(choice.cond, *(self._called(branch, ty) for branch in branches))

    def _called(self, body: relax.SeqExpr, ty: Any) -> relax.SeqExpr:
        if marker := next(filter(_asks_for_state, _bindings(body)), None):
            call = self._repeated(body, marker)
        else:
            captured = _captured(body)
            function = self.builder_.add_func(_function(body, captured), "branch")
            call = function(relax.Tuple(captured))
        scope = _Scope()
        return scope.giving(scope.bound(call, ty))

    def _repeated(self, body: relax.SeqExpr, marker: Any) -> relax.Expr:
        (_, start, first_row), state = marker.value.args, relax.Var("state", _ANY)
        given = relax.MatchCast(marker.var, state, marker.var.ty)
        blocks = [
            type(b)([given if x.same_as(marker) else x for x in b.bindings]) for b in body.blocks
        ]
        body = relax.SeqExpr(blocks, body.body)
        captured = [each for each in _captured(body) if not each.same_as(state)]
        step = self.builder_.add_func(_function(body, captured, state), "step")
        self.loops += 1
        parameters = [
            relax.Var("each", _ANY) for _ in range(3)
        ]  # it has to be named to call itself
        declared = relax.Function(parameters, parameters[0], _ANY).with_attr("loop", self.loops)
        steps = self.builder_.add_func(self.builder_.normalize(declared), "steps")
        self.builder_.update_func(steps, _steps(steps, step, marker.var.ty.fields, int(first_row)))
        return steps(_top_level(), relax.Tuple(captured), start)


def outline_branches(mod: tvm.IRModule) -> tvm.IRModule:
    if not any(isinstance(binding.value, relax.If) for binding in _bindings(mod["main"].body)):
        return mod
    outlining = _Outlining(mod)
    main = outlining.visit_expr(mod["main"])
    outlining.builder_.update_func(mod.get_global_var("main"), main)
    return relax.transform.Normalize()(outlining.builder_.get())
