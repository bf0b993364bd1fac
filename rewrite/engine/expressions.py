"""The expressions of rules and targets: Python's syntax, read against a white list, never run.

A guard is true, false or unknown. Unknown travels as the exception `Unknown`, which `and` and `or`
hold back until their other operands have had their say.
"""

from __future__ import annotations

import ast
import operator
import warnings
from collections.abc import Callable, Container, Mapping
from typing import Any, Protocol

from onnx_rewrite.base import limits, text
from onnx_rewrite.base.errors import RuleError
from onnx_rewrite.engine import mistakes, vocabulary
from onnx_rewrite.engine.yamlfile import Text
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.model import Unknown, Value

Scope = dict[str, Any]
Evaluate = Callable[[Scope], Any]
BUILDER, STEPS = "$builder", "$steps"

_FAILURES = (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError)

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_,
    ast.Pow: lambda a, b: float(a) ** float(b),
}  # fmt: skip


class Callee(Protocol):
    """A helper that a rule file defines."""

    @property
    def makes_nodes(self) -> bool: ...

    def bind(self, args: list[Any], keywords: dict[str, Any]) -> Scope: ...

    def call(self, caller: Scope, args: list[Any], keywords: dict[str, Any]) -> Any: ...


def _ordered(plain: Callable[[Any, Any], Any], of_dims: Callable[[Any, Any], Any]) -> Any:
    def compare(a: Any, b: Any) -> Any:
        if Expr not in (type(a), type(b)) or Value in (type(a), type(b)):
            return plain(a, b)
        return vocabulary.decided(of_dims(a, b))

    return compare


_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: vocabulary.equal,
    ast.NotEq: lambda a, b: not vocabulary.equal(a, b),
    ast.Lt: _ordered(operator.lt, lambda a, b: dims.at_most(a + 1, b)),
    ast.LtE: _ordered(operator.le, dims.at_most),
    ast.Gt: _ordered(operator.gt, lambda a, b: dims.at_most(b + 1, a)),
    ast.GtE: _ordered(operator.ge, lambda a, b: dims.at_most(b, a)),
    ast.In: vocabulary.is_in,
    ast.NotIn: lambda a, b: not vocabulary.is_in(a, b),
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}


def parse(source: Text, statements: bool = False, result: bool = True) -> list[ast.stmt]:
    # The parentheses let an expression span lines.
    code = source.strip() if statements else f"({source.strip()}\n)"
    try:
        body = (ast.parse(code) if source.is_built_in else _parse_with_care(code, source)).body
    except SyntaxError as error:
        down = min(error.lineno or 1, source.strip().count("\n") + 1) - 1
        raise source.error(f"cannot read the expression: {error.msg}", down) from None
    except (RecursionError, MemoryError, ValueError):
        raise source.error("the expression is nested too deeply, or is not text") from None
    has_result = bool(body) and isinstance(body[-1], ast.Expr)
    if (result and not has_result) or (len(body) > 1 and not statements):
        down = body[-1].lineno - 1 if body else 0
        raise source.error("expected an expression" + " as the last line" * statements, down)
    return body


def _parse_with_care(code: str, source: Text) -> ast.Module:
    if not source.strip():
        raise source.error("the expression is empty")
    if len(code) > limits.EXPRESSION_LENGTH:
        limit = f"{limits.EXPRESSION_LENGTH:,}"
        raise source.error(f"the expression is longer than the limit of {limit} characters")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(code)
    mistakes.check_size(tree, source)
    return tree


def dotted(node: ast.expr) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def op_kind(node: ast.expr) -> str | None:
    """`Add`, `acme.Op`, or quoted for a domain that is no identifier: `op("my-domain.Op")`."""
    match node:
        case ast.Call(ast.Name("op"), [ast.Constant(str(kind))], []):
            return kind
    name = dotted(node)
    if name and ("." in name or name[0].isupper()):
        return name.removeprefix("ai.onnx.") if name.count(".") == 2 else name
    return None


class Compiler:
    """Turns one piece of a file into a function of the names that it may use."""

    def __init__(
        self,
        source: Text,
        names: Container[str],
        functions: Mapping[str, Any] = vocabulary.FUNCTIONS,
        builds: bool = False,
        helpers: Mapping[str, Callee] | None = None,
    ) -> None:
        self.source = source
        self.names = names
        self.local: set[str] = set()
        hidden = () if source.is_built_in else vocabulary.INTERNAL
        self.functions = (
            {k: f for k, f in functions.items() if k not in hidden} if hidden else functions
        )
        self.builds = builds
        self.helpers = helpers or {}
        self.makes_nodes = False
        self.depth = 0

    def compile(self, is_nested: bool = False) -> Evaluate:
        """A nested one counts its steps against those of its caller."""
        return self._block(parse(self.source, statements=self.builds), is_nested)

    def compile_assignments(self) -> Evaluate:
        """Lines that only name values, in the scope that they are given."""
        body = parse(self.source, statements=True, result=False)
        for line in (line for line in body if isinstance(line, ast.Expr)):
            raise self.error(line, "expected `name = expression`")
        return self._block(body, is_nested=False)

    def _block(self, body: list[ast.stmt], is_nested: bool) -> Evaluate:
        steps = [self.statement(statement) for statement in body]

        def evaluate(scope: Scope) -> Any:
            if not is_nested:
                scope[STEPS] = [0]
            result = None
            try:
                for step in steps:
                    result = step(scope)
            except (IndexError, ZeroDivisionError) as error:
                raise Unknown(str(error)) from None
            except _FAILURES as error:
                if isinstance(error, OverflowError) and self.source.is_built_in:
                    raise Unknown(str(error)) from None  # the model is unusual; the rule is right
                raise self.source.error(f"cannot evaluate the expression: {error}") from None
            return result

        return evaluate

    def error(self, node: ast.AST, message: str) -> RuleError:
        return self.source.error(message, getattr(node, "lineno", 1) - 1)

    def statement(self, node: ast.stmt) -> Evaluate:
        if isinstance(node, ast.Expr):
            return self.expression(node.value)
        if isinstance(node, ast.Assert):
            return self.assertion(node)
        if not isinstance(node, ast.Assign) or len(node.targets) != 1:
            raise self.error(node, "only `name = expression` and `assert` come before the result")
        target = node.targets[0]
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Call):
            content = self.call(node.value, len(target.elts))
        else:
            content = self.expression(node.value)
        bind = self.binder(target)
        return lambda scope: bind(scope, content(scope))

    def assertion(self, node: ast.Assert) -> Evaluate:
        """The rule declines unless it holds."""
        holds = self.expression(node.test)
        reason = self.expression(node.msg) if node.msg else None

        def evaluate(scope: Scope) -> None:
            if not holds(scope):
                raise Unknown(reason(scope) if reason else f"`{ast.unparse(node.test)}` is false")

        return evaluate

    def binder(self, target: ast.expr) -> Callable[[Scope, Any], None]:
        if isinstance(target, ast.Name):
            name = target.id
            self.local.add(name)
            return lambda scope, content: scope.__setitem__(name, content)
        if not isinstance(target, ast.Tuple):
            raise self.error(target, "only names can be assigned to")
        parts = [self.binder(item) for item in target.elts]

        def unpack(scope: Scope, content: Any) -> None:
            for bind, item in zip(parts, content, strict=True):
                bind(scope, item)

        return unpack

    def expression(self, node: ast.expr) -> Evaluate:
        self.depth += 1
        if self.depth > limits.RULE_FILE_DEPTH:
            raise self.error(node, f"nested deeper than the limit of {limits.RULE_FILE_DEPTH}")
        compiled = self._expression(node)
        self.depth -= 1
        return compiled if self.source.is_built_in else _metered(compiled)

    def _expression(self, node: ast.expr) -> Evaluate:
        match node:
            case ast.Constant(bool() | int() | float() | str() | None as constant):
                return lambda _: constant
            case ast.Name(name):
                return self.name(node, name)
            case ast.List(elements) | ast.Tuple(elements):
                return self.sequence(elements)
            case ast.Call():
                return self.call(node)
            case ast.BoolOp(op, operands):
                return _three_valued([*map(self.expression, operands)], isinstance(op, ast.Or))
            case ast.UnaryOp(op, operand) if not isinstance(op, ast.UAdd):
                inner = self.expression(operand)
                unary = {ast.Not: operator.not_, ast.USub: operator.neg, ast.Invert: operator.inv}
                apply: Any = unary[type(op)]
                return lambda scope: apply(inner(scope))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _arithmetic(_ARITHMETIC[type(op)], *map(self.expression, (left, right)))
            case ast.Compare(left, ops, rights):
                if not self.source.is_built_in:
                    mistakes.check_comparison(node, self.source)
                sides = [self.expression(side) for side in (left, *rights)]
                tests = [
                    _binary(_COMPARISONS[type(op)], *sides[i : i + 2]) for i, op in enumerate(ops)
                ]
                return tests[0] if len(tests) == 1 else _three_valued(tests, False)
            case ast.IfExp(test, body, other):
                condition, yes, no = map(self.expression, (test, body, other))
                return lambda scope: yes(scope) if condition(scope) else no(scope)
            case ast.Subscript(whole, index):
                return _binary(operator.getitem, self.expression(whole), self.expression(index))
            case ast.Slice(lower, upper, step):
                bounds = self.sequence(
                    [part or ast.Constant(None) for part in (lower, upper, step)]
                )
                return lambda scope: slice(*bounds(scope))
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if not loop.is_async:
                return self.comprehension(item, loop)
        raise self.error(node, f"`{ast.unparse(node)[:60]}` is not allowed in an expression")

    def name(self, node: ast.expr, name: str) -> Evaluate:
        if name == "_" and name not in self.local:
            raise self.error(node, "_ matches anything and binds nothing; give the operand a name")
        if name in self.local or name in self.names:
            return lambda scope: scope[name]
        if name in vocabulary.CONSTANTS:
            return lambda _: vocabulary.CONSTANTS[name]
        known = [*self.local, *(self.names if isinstance(self.names, set) else ())]
        raise self.error(node, f"the name {name!r} is not bound{text.suggest(name, sorted(known))}")

    def sequence(self, elements: list[ast.expr]) -> Evaluate:
        parts = [
            (True, self.expression(item.value))
            if isinstance(item, ast.Starred)
            else (False, self.expression(item))
            for item in elements
        ]

        def evaluate(scope: Scope) -> list[Any]:
            items: list[Any] = []
            for spread, part in parts:
                items += part(scope) if spread else [part(scope)]
            _charge(scope, _cost(items))
            return items

        return evaluate

    def comprehension(self, item: ast.expr, loop: ast.comprehension) -> Evaluate:
        outer = set(self.local)
        source, bind = self.expression(loop.iter), self.binder(loop.target)
        tests, make = [self.expression(test) for test in loop.ifs], self.expression(item)
        # As in Python, the loop's names are its own, and hide those around it only meanwhile.
        own = [name.id for name in ast.walk(loop.target) if isinstance(name, ast.Name)]
        self.local = outer

        def evaluate(scope: Scope) -> list[Any]:
            made, hidden = [], {name: scope[name] for name in own if name in scope}
            try:
                for element in source(scope):
                    bind(scope, element)
                    _charge(scope, 1)
                    if all(test(scope) for test in tests):
                        made.append(make(scope))
            finally:
                for name in own:
                    scope.pop(name, None)
                scope.update(hidden)
            _charge(scope, _cost(made))
            return made

        return evaluate

    def call(self, node: ast.Call, outputs: int = 0) -> Evaluate:
        args = self.sequence(node.args)
        named = [(word.arg, self.expression(word.value)) for word in node.keywords]

        def keywords(scope: Scope) -> dict[str, Any]:
            found: dict[str, Any] = {}
            for name, content in named:
                found |= {name: content(scope)} if name else content(scope)
            return found

        name, kind = dotted(node.func) or "", op_kind(node.func)
        if name in self.helpers:
            callee = self.helper(name, node)
            return lambda scope: callee.call(scope, args(scope), keywords(scope))
        if not self.source.is_built_in and (name in self.functions or name in vocabulary.BUILDING):
            mistakes.check_call(name, self.functions, node, self.source)
        if name in self.functions:
            function = self.functions[name]
            return lambda scope: function(*args(scope), **keywords(scope))
        if not kind and name not in vocabulary.BUILDING:
            known = [*self.helpers, *self.functions, *vocabulary.BUILDING]
            name = name or ast.unparse(node.func)[:60]
            raise self.error(node, f"unknown function {name!r}{text.suggest(name, known)}")
        self.make_node(node, kind or name)
        if not kind:
            helper = vocabulary.BUILDING[name]
            return lambda scope: helper(scope[BUILDER], *args(scope), **keywords(scope))
        mistakes.check_op(kind, [word.arg for word in node.keywords], self.source, node)
        if not self.source.is_built_in:
            bound = self.local | (self.names if isinstance(self.names, set) else set())
            mistakes.check_new_node(kind, node, self.source, bound)
        if outputs:
            return lambda scope: scope[BUILDER].multi(
                kind, outputs, *args(scope), **keywords(scope)
            )
        return lambda scope: scope[BUILDER].op(kind, *args(scope), **keywords(scope))

    def helper(self, name: str, call: ast.Call) -> Callee:
        callee = self.helpers[name]
        if callee.makes_nodes:
            self.make_node(call, name)
        if not mistakes.is_spread(call):
            try:
                callee.bind(call.args, {str(word.arg): word.value for word in call.keywords})
            except TypeError as error:
                raise self.error(call, f"wrong arguments for {name}: {error}") from None
        return callee

    def make_node(self, call: ast.Call, name: str) -> None:
        if not self.builds:
            raise self.error(call, f"{name} makes a node, which only `replace` may do")
        self.makes_nodes = True


def _metered(evaluate: Evaluate) -> Evaluate:
    """Charge for each value that passes, since whatever takes a list may walk it."""

    def metered(scope: Scope) -> Any:
        result = evaluate(scope)
        if isinstance(result, int) and result.bit_length() > 256:
            raise OverflowError("a number is too large")
        _charge(scope, _cost(result) if type(result) is list else 1)
        return result

    return metered


def _binary(function: Callable[[Any, Any], Any], left: Evaluate, right: Evaluate) -> Evaluate:
    return lambda scope: function(left(scope), right(scope))


def _arithmetic(function: Callable[[Any, Any], Any], left: Evaluate, right: Evaluate) -> Evaluate:
    def evaluate(scope: Scope) -> Any:
        a, b = left(scope), right(scope)
        if isinstance(a, str) or isinstance(b, str):
            raise TypeError("text has no arithmetic")
        for items, other in ((a, b), (b, a)):
            if isinstance(items, list):
                repeats = other if function is operator.mul and isinstance(other, int) else 1
                _charge(scope, _cost(items) * max(repeats, 0))
        result = function(a, b)
        if isinstance(result, int) and result.bit_length() > 256:
            raise OverflowError("a number is too large")
        if isinstance(result, Expr):
            _charge(scope, result.weight**2)
        return result

    return evaluate


def _three_valued(operands: list[Evaluate], stop_at: bool) -> Evaluate:
    def evaluate(scope: Scope) -> Any:
        doubt = None
        for operand in operands:
            try:
                result = operand(scope)
            except Unknown as unknown:
                doubt = unknown
                continue
            if bool(result) == stop_at:
                return result
        if doubt:
            raise doubt
        return result

    return evaluate


def _cost(items: list[Any]) -> int:
    return len(items) + sum(_cost(item) for item in items if type(item) is list)


def _charge(scope: Scope, steps: int) -> None:
    scope[STEPS][0] += steps
    if scope[STEPS][0] > limits.EXPRESSION_STEPS:
        raise OverflowError(f"it takes more than the limit of {limits.EXPRESSION_STEPS:,} steps")
