"""Read the text of a rule's `match` into a pattern."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from typing import Any

from onnx_rewrite.base import limits, text
from onnx_rewrite.engine import expressions, mistakes
from onnx_rewrite.engine.pattern import (
    Constant,
    Definition,
    Either,
    Listed,
    Literal,
    Named,
    Op,
    Optional,
    Pattern,
    Variable,
    top_kinds,
)
from onnx_rewrite.engine.yamlfile import Text
from onnx_rewrite.graph import schema


class Parser:
    def __init__(self, source: Text, named: Mapping[str, Definition] | None = None) -> None:
        self.source = source
        self.named = named or {}
        self.names: set[str] = set()
        self.checks_ops = True

    def whole(self) -> Pattern:
        return self.pattern(expressions.parse(self.source)[0].value, 0)  # type: ignore[attr-defined]

    def root(self, checks_ops: bool = True) -> tuple[Pattern, tuple[str, ...]]:
        """The pattern, and the ops that it can start at."""
        self.checks_ops = checks_ops
        pattern = self.whole()
        if not (kinds := top_kinds(pattern)):
            raise self.source.error("a pattern has an op at its top, such as Relu(x)")
        return pattern, kinds

    def error(self, node: ast.AST, message: str) -> Exception:
        return self.source.error(message, getattr(node, "lineno", 1) - 1)

    def pattern(self, node: ast.expr, depth: int) -> Pattern:
        if depth > limits.RULE_FILE_DEPTH:
            raise self.error(node, f"nested deeper than the limit of {limits.RULE_FILE_DEPTH}")
        match node:
            case ast.Name("inf"):
                return Literal(math.inf)
            case ast.Name(name):
                self.names.add(name)
                return Variable(name)
            case ast.NamedExpr(ast.Name(name), inner):
                self.names.add(name)
                return Variable(name, self.pattern(inner, depth + 1))
            case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
                return Literal(ast.literal_eval(node))
            case ast.List(items) if len(items) <= 64:
                return Listed([self.pattern(item, depth + 1) for item in items])
            case ast.Call(ast.Name("const"), [inner], []):
                return Constant(self.pattern(inner, depth + 1))
            case ast.Call(ast.Name("optional"), [inner, *default], []) if len(default) <= 1:
                return Optional(self.pattern(inner, depth + 1), *map(self.literal, default))
            case ast.Call(ast.Name(name), arguments, keywords) if name in self.named:
                wanted = self.named[name].parameters
                if keywords or len(arguments) != len(wanted):
                    raise self.error(node, f"{name} takes ({', '.join(wanted)}), by position")
                return Named(self.named[name], [self.pattern(a, depth + 1) for a in arguments])
            case ast.Call():
                return self.op(node, self.kinds([node.func]), depth + 1)
            case ast.BinOp(op=ast.BitOr()):
                return self.alternatives(node, depth + 1)
        raise self.error(node, f"`{ast.unparse(node)[:60]}` is not allowed in a pattern")

    def alternatives(self, whole: ast.expr, depth: int) -> Pattern:
        """Python reads `Add|Sub(a, b)` as Add | Sub(a, b): a bare op joins the next call."""
        found: list[Pattern] = []
        bare: list[ast.expr] = []
        for node in _between_bars(whole):
            if expressions.op_kind(node):
                bare.append(node)
            elif bare and isinstance(node, ast.Call):
                found.append(self.op(node, self.kinds([*bare, node.func]), depth))
                bare = []
            elif not bare:
                found.append(self.pattern(node, depth))
            else:
                break
        if bare:
            raise self.error(bare[-1], f"{ast.unparse(bare[-1])[:60]} lacks its operands")
        return found[0] if len(found) == 1 else Either(found)

    def literal(self, node: ast.expr) -> Any:
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            raise self.error(node, "a default must be a number, text or a list of them") from None

    def kinds(self, nodes: list[ast.expr]) -> tuple[str, ...]:
        kinds = []
        for node in (part for whole in nodes for part in _between_bars(whole)):
            if not (kind := expressions.op_kind(node)):
                name = ast.unparse(node)[:60]
                near = text.suggest(name, [*self.named, *schema.standard_ops()])
                raise self.error(node, f"{name!r} is no op{near}")
            kinds.append(kind)
        return tuple(kinds)

    def op(self, call: ast.Call, kinds: tuple[str, ...], depth: int) -> Op:
        if len(call.args) + len(call.keywords) > 32:
            raise self.error(call, "an op in a pattern has at most 32 operands; use *rest")
        op = Op(kinds)
        is_quoted = isinstance(call.func, ast.Call)  # op("Foo") may be in the standard domain
        for kind in kinds if self.checks_ops and not is_quoted else ():
            words = [word.arg for word in call.keywords] if len(kinds) == 1 else []
            mistakes.check_op(kind, words, self.source, call)
        for argument in call.args:
            if op.more_inputs:
                raise self.error(argument, "*rest must be the last input")
            if isinstance(argument, ast.Starred):
                op.more_inputs = self.pattern(argument.value, depth)
            else:
                op.inputs.append(self.pattern(argument, depth))
        for word in call.keywords:
            if word.arg is None:
                op.more_keywords = self.pattern(word.value, depth)
            else:
                op.keywords[word.arg] = self.pattern(word.value, depth)
        return op


def _between_bars(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
        return [*_between_bars(node.left), *_between_bars(node.right)]
    return [node]
