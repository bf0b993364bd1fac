"""Read the text of a rule's `match` into a pattern."""

from __future__ import annotations

import ast
import math
from typing import Any

from onnx_rewrite.base import limits, text
from onnx_rewrite.engine import expressions, mistakes
from onnx_rewrite.engine.pattern import Constant, Listed, Literal, Op, Optional, Pattern, Variable
from onnx_rewrite.engine.yamlfile import Text
from onnx_rewrite.graph import schema


class Parser:
    def __init__(self, source: Text) -> None:
        self.source = source
        self.names: set[str] = set()

    def root(self) -> tuple[Pattern, tuple[str, ...]]:
        """The pattern, and the ops that it can start at."""
        statement = expressions.parse(self.source)[0]
        pattern = top = self.pattern(statement.value, 0)  # type: ignore[attr-defined]
        while isinstance(top, Variable) and top.inner:
            top = top.inner
        if not isinstance(top, Op):
            raise self.source.error("a pattern has an op at its top, such as Relu(x)")
        return pattern, top.kinds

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
        # `Add|Sub(a, b)` reads as Add | (Sub(a, b)).
        others: list[ast.expr] = []
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            others, node = [node.left], node.right
        if not isinstance(node, ast.Call):
            raise self.error(node, f"`{ast.unparse(node)[:60]}` is not allowed in a pattern")
        return self.op(node, self.kinds([*others, node.func]), depth + 1)

    def literal(self, node: ast.expr) -> Any:
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            raise self.error(node, "a default must be a number, text or a list of them") from None

    def kinds(self, nodes: list[ast.expr]) -> tuple[str, ...]:
        kinds = []
        while nodes:
            node = nodes.pop()
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
                nodes += [node.left, node.right]
            elif kind := expressions.op_kind(node):
                kinds.append(kind)
            else:
                name = ast.unparse(node)[:60]
                raise self.error(
                    node, f"{name!r} is no op{text.suggest(name, schema.standard_ops())}"
                )
        return tuple(reversed(kinds))

    def op(self, call: ast.Call, kinds: tuple[str, ...], depth: int) -> Op:
        if len(call.args) + len(call.keywords) > 32:
            raise self.error(call, "an op in a pattern has at most 32 operands; use *rest")
        op = Op(kinds)
        for kind in kinds:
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
