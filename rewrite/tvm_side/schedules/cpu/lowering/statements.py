"""Reading and building the statements of a kernel whose blocks have been lowered."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

from ....dims import Dim, is_static
from ...stages import find

ORDERINGS = (tirx.LT, tirx.LE, tirx.GT, tirx.GE)
TRUE = tirx.const(True, "bool")


def rewrite(node: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """Innermost first."""
    return tvm_ffi.structural_map(node, (kind, change))


def constant_like(var: tirx.Var, value: Dim) -> Any:
    return tirx.IntImm(var.ty.dtype, int(value)) if is_static(value) else value


def loop_like(old: tirx.For, body: tirx.Stmt, extent: Dim = None) -> tirx.For:
    extent = old.extent if extent is None else constant_like(old.loop_var, extent)
    return tirx.For(old.loop_var, old.min, extent, old.kind, body, None, old.annotations)


def new_loop(
    like: tirx.Var, extent: Dim, body: Callable[[Any], tirx.Stmt], kind: int = tirx.ForKind.SERIAL
) -> tirx.Stmt:
    var = tirx.Var(like.name, like.ty)
    if is_static(extent) and int(extent) == 1:
        return body(constant_like(var, 0))
    return tirx.For(var, constant_like(var, 0), constant_like(var, extent), kind, body(var))


def sequence(statements: Iterable[tirx.Stmt]) -> tirx.Stmt:
    flat = [each for statement in statements for each in parts_of(statement)]
    return flat[0] if len(flat) == 1 else tirx.SeqStmt(flat)


def parts_of(statement: tirx.Stmt) -> list[tirx.Stmt]:
    return list(statement.seq) if isinstance(statement, tirx.SeqStmt) else [statement]


def conjuncts(test: Any) -> list[Any]:
    return [*conjuncts(test.a), *conjuncts(test.b)] if isinstance(test, tirx.And) else [test]


def all_of(tests: Sequence[Any]) -> Any:
    return functools.reduce(tirx.And, tests) if tests else TRUE


def is_guard(statement: tirx.Stmt) -> bool:
    return isinstance(statement, tirx.IfThenElse) and statement.else_case is None


def guarded(tests: Sequence[Any], body: tirx.Stmt) -> tirx.Stmt:
    return tirx.IfThenElse(all_of(tests), body, None) if tests else body


def is_call(node: Any, name: str) -> bool:
    return isinstance(node, tvm.ir.Call) and getattr(node.op, "name", "").endswith(f".{name}")


def reads_memory(expr: Any) -> bool:
    return bool(find(expr, tvm.ir.TensorLoad))


def excess(test: Any) -> Any | None:
    """An expression of the indices that is negative just where the test holds."""
    if not isinstance(test, ORDERINGS) or reads_memory(test) or find(test, tirx.Let):
        return None
    if not str(test.a.ty.dtype).startswith("int"):
        return None
    low, high = (test.a, test.b) if isinstance(test, (tirx.LT, tirx.LE)) else (test.b, test.a)
    return low - high if isinstance(test, (tirx.LT, tirx.GT)) else low - high - 1


def linear(expr: Any, variables: Sequence[tirx.Var]) -> tuple[list[int], Any] | None:
    """The constant factor of each variable, and the rest."""
    if not variables:
        return [], expr
    terms = list(tvm.sym.detect_linear_equation(expr, list(variables)))
    if not terms or not is_static(*terms[:-1]):
        return None
    return [int(term) for term in terms[:-1]], terms[-1]


def largest(expr: Any, loops: Sequence[tirx.For]) -> Any | None:
    """Over all steps of these loops, if it is linear in them."""
    variables = tirx.analysis.undefined_vars(expr)
    used = [loop for loop in loops if any(map(loop.loop_var.same_as, variables))]
    found = linear(expr, [loop.loop_var for loop in used])
    if found is None or not is_static(*(loop.extent for loop in used)):
        return None
    factors, rest = found
    pairs = zip(factors, used, strict=True)
    return rest + sum(max(factor, 0) * (int(loop.extent) - 1) for factor, loop in pairs)


def assume(node: Any, tests: Sequence[Any]) -> Any:
    """With these tests taken to hold."""

    def known(test: Any) -> Any:
        return TRUE if any(tvm_ffi.structural_equal(test, each) for each in tests) else test

    return rewrite(node, ORDERINGS, known)
