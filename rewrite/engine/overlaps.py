"""Find pairs of rules that can take the same node, where nothing says which of them wins."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import networkx as nx

from onnx_rewrite.engine import ordering
from onnx_rewrite.engine.ordering import Chain
from onnx_rewrite.engine.pattern import (
    Constant,
    Either,
    Listed,
    Literal,
    Op,
    Pattern,
    Variable,
    top_kinds,
    unnamed,
)  # fmt: skip
from onnx_rewrite.engine.rule import ANY_OP, Rule
from onnx_rewrite.graph import schema


class Overlap(NamedTuple):
    first: Rule  # the one that is tried first, as things stand
    second: Rule
    op: str

    def __str__(self) -> str:
        first, second = self.first.name, self.second.name
        node = "node" if self.op == ANY_OP else self.op
        return (
            f"{first} and {second} can take the same {node}, and their order is not stated; "
            f"to keep it as it is, add `- order: {first} > {second}`"
        )


def unordered(rules: Sequence[Rule], chains: Sequence[Chain]) -> Iterator[Overlap]:
    """Rules of different stages have the order of those, and a user's come before ours."""
    stated = nx.DiGraph(ordering.precedences(chains))
    earlier = {name: nx.descendants(stated, name) for name in stated}
    for a, b in combinations((rule for rule in rules if rule.apply), 2):
        if a.stage != b.stage or a.is_built_in != b.is_built_in:
            continue
        if a.name in earlier.get(b.name, ()) or b.name in earlier.get(a.name, ()):
            continue
        if (op := _shared_op(a, b)) and not _are_exclusive(a, b):
            yield Overlap(a, b, op)


def _shared_op(a: Rule, b: Rule) -> str:
    if ANY_OP in a.ops or ANY_OP in b.ops:
        return (b.ops if ANY_OP in a.ops else a.ops)[0]
    return next((op for op in a.ops if op in b.ops), "") if a.is_legacy == b.is_legacy else ""


def _are_exclusive(a: Rule, b: Rule) -> bool:
    if a.pattern is None or b.pattern is None:
        return False
    first, second = a.pattern(), b.pattern()
    if not _can_meet(first, second):
        return True
    pairs = product(_conditions(a, first), _conditions(b, second))
    return any(_contradict(*pair) for pair in pairs)


def _can_meet(a: Pattern, b: Pattern) -> bool:
    """Whether some value may match both. In doubt, it may."""
    a, b = unnamed(a), unnamed(b)
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Either):
            return any(_can_meet(each, other) for each in one.alternatives)
        if top_kinds(one) and isinstance(other, Constant | Literal | Listed):
            return False
    if top_kinds(a) and top_kinds(b) and set(top_kinds(a)).isdisjoint(top_kinds(b)):
        return False
    if isinstance(a, Literal) and isinstance(b, Literal):
        return bool(a.content == b.content)
    return _ops_can_meet(a, b) if isinstance(a, Op) and isinstance(b, Op) else True


def _ops_can_meet(a: Op, b: Op) -> bool:
    if not all(_can_meet(a.keywords[k], b.keywords[k]) for k in a.keywords.keys() & b.keywords):
        return False
    is_commutative = not schema.COMMUTATIVE_OPS.isdisjoint(a.kinds)
    if is_commutative and not len(a.inputs) == len(b.inputs) == 2:
        return True
    orders = [b.inputs, b.inputs[::-1]] if is_commutative else [b.inputs]
    return any(all(map(_can_meet, a.inputs, inputs)) for inputs in orders)


class _Condition(NamedTuple):
    """`subject` is one of `among`, or is none of them. A bare test is among (True,)."""

    subject: str
    among: frozenset[Any]
    holds: bool


def _contradict(a: _Condition, b: _Condition) -> bool:
    if a.subject != b.subject or not (a.holds or b.holds):
        return False
    if a.holds and b.holds:
        return a.among.isdisjoint(b.among)
    return a.among <= b.among if a.holds else b.among <= a.among


def _conditions(rule: Rule, pattern: Pattern) -> Iterator[_Condition]:
    """What the guards demand of the node's own operands, in names that any rule would give them."""
    places = dict(_places(pattern))
    for guard in rule.guards:
        test = ast.parse(f"({guard}\n)", mode="eval").body
        is_and = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
        for part in test.values if is_and else [test]:  # type: ignore[attr-defined]
            called = {call.func for call in ast.walk(part) if isinstance(call, ast.Call)}
            names = [n for n in ast.walk(part) if isinstance(n, ast.Name) and n not in called]
            if all(name.id in places for name in names):
                for name in names:
                    name.id = places[name.id]
                yield _condition(part)


def _places(pattern: Pattern) -> Iterator[tuple[str, str]]:
    if isinstance(pattern, Variable):
        yield pattern.name, "result"
    top = unnamed(pattern)
    if isinstance(top, Op):
        is_commutative = not schema.COMMUTATIVE_OPS.isdisjoint(top.kinds)
        inputs = [] if is_commutative else [(f"input{i}", p) for i, p in enumerate(top.inputs)]
        for place, operand in (*inputs, *top.keywords.items()):
            if isinstance(operand, Variable):
                yield operand.name, place


def _condition(test: ast.expr) -> _Condition:
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            found = _condition(inner)
            return found._replace(holds=not found.holds)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [ast.Constant(content)]):
            return _Condition(ast.unparse(left), frozenset([content]), isinstance(op, ast.Eq))
        case ast.Compare(left, [ast.In() | ast.NotIn() as op], [ast.List(of) | ast.Tuple(of)]):
            among = [item.value for item in of if isinstance(item, ast.Constant)]
            if len(among) == len(of):
                return _Condition(ast.unparse(left), frozenset(among), isinstance(op, ast.In))
    return _Condition(f"bool({ast.unparse(test)})", frozenset([True]), True)
