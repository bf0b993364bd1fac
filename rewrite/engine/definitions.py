"""The helpers and the named patterns that the rules of a file share.

A definition sees only those before it, so none can recurse.
"""

from __future__ import annotations

import ast
import functools
from typing import Any

from onnx_rewrite.engine import expressions, vocabulary
from onnx_rewrite.engine.clauses import Clauses
from onnx_rewrite.engine.expressions import BUILDER, STEPS, Compiler, Evaluate, Scope
from onnx_rewrite.engine.pattern import Definition
from onnx_rewrite.engine.pattern_parser import Parser
from onnx_rewrite.engine.yamlfile import Table, Text, expect


class _Signature:
    """`name(a, b, c=1)`."""

    def __init__(self, source: Text) -> None:
        call = expressions.parse(source)[0].value  # type: ignore[attr-defined]
        try:
            self.defaults = {str(word.arg): ast.literal_eval(word.value) for word in call.keywords}
            self.names: list[str] = [*(name.id for name in call.args), *self.defaults]
        except (AttributeError, ValueError, TypeError):
            raise source.error(f"expected name(a, b, c=1), not {source!r}") from None
        if len(set(self.names)) < len(self.names):
            raise source.error(f"{source} names a parameter twice")

    def bind(self, args: list[Any], keywords: dict[str, Any]) -> Scope:
        given = dict(zip(self.names, args, strict=False))
        bound = self.defaults | keywords | given
        if len(args) > len(given) or given.keys() & keywords or bound.keys() != set(self.names):
            raise TypeError(f"it takes ({', '.join(self.names)})")
        return bound


class Helper:
    """A function in the language of guards and replacements."""

    def __init__(
        self,
        head: Text,
        body: Text,
        earlier: dict[str, Helper],
        functions: vocabulary.Functions = vocabulary.FUNCTIONS,
    ) -> None:
        self.head, self.body, self.earlier, self.functions = head, body, earlier, functions

    @functools.cached_property
    def _compiled(self) -> tuple[_Signature, Evaluate, bool]:
        signature = _Signature(self.head)
        compiler = Compiler(self.body, set(signature.names), self.functions, True, self.earlier)
        return signature, compiler.compile(is_nested=True), compiler.makes_nodes

    @property
    def makes_nodes(self) -> bool:
        return self._compiled[2]

    def bind(self, args: list[Any], keywords: dict[str, Any]) -> Scope:
        return self._compiled[0].bind(args, keywords)

    def call(self, caller: Scope, args: list[Any], keywords: dict[str, Any]) -> Any:
        shared = {STEPS: caller[STEPS], BUILDER: caller.get(BUILDER)}
        return self._compiled[1](self.bind(args, keywords) | shared)


class Definitions:
    """What the expressions and the patterns of one file may call by name."""

    def __init__(self) -> None:
        self.helpers: dict[str, Helper] = {}
        self.patterns: dict[str, Definition] = {}

    def take(self, other: Definitions) -> None:
        self.helpers |= other.helpers
        self.patterns |= other.patterns

    def read(self, document: Table) -> None:
        for head, body in document.table("helpers").items():
            helper = Helper(head, expect(body, Text, head), dict(self.helpers))
            self.helpers[new_name(head, self.helpers)] = helper
            if not head.is_built_in:  # ours are compiled when first called
                helper.makes_nodes  # noqa: B018
        for head, entry in document.table("patterns").items():
            self.patterns[new_name(head, self.patterns)] = self._pattern(head, entry)

    def _pattern(self, head: Text, entry: Any) -> Definition:
        if not isinstance(entry, Table):
            match, entry = expect(entry, Text, head), Table()
        else:
            entry.allow("doc", "match", "let", "when")
            match = entry.text("match")
        signature, parser = _Signature(head), Parser(match, self.patterns)
        body = parser.whole()
        clauses = Clauses(entry, parser.names, dict(self.helpers))
        for name in signature.names:
            if name not in clauses.names or name in signature.defaults:
                raise head.error(f"the pattern must bind its parameter {name!r}, with no default")
        return Definition(signature.names, body, clauses.scope_for)


def new_name(head: Text, taken: dict[str, Any]) -> str:
    name, bracket, _ = (part.strip() for part in head.partition("("))
    if not (bracket and name.isidentifier() and name[0].islower()):
        raise head.error(f"expected a lower-case name and its parameters, as f(x), not {head!r}")
    if name in taken or name in ("op", "const", "optional", *vocabulary.CONSTANTS):
        raise head.error(f"the name {name!r} is taken")
    return name
