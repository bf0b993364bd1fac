"""The `let` and the `when` of a rule or of a named pattern."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

from onnx_rewrite.engine.expressions import BUILDER, Callee, Compiler, Scope
from onnx_rewrite.engine.pattern import Attempt, Bindings
from onnx_rewrite.engine.yamlfile import Table, Text
from onnx_rewrite.graph.model import Unknown


def guards_of(entry: Table) -> list[Text]:
    guards = entry.texts("when")
    if any(a.line == b.line and a.count("(") > a.count(")") for a, b in pairwise(guards)):
        raise guards[0].error("YAML splits a list in [ ] at every comma; quote each guard")
    return guards


class Clauses:
    def __init__(self, entry: Table, bound: set[str], helpers: Mapping[str, Callee]) -> None:
        self._unbound = dict.fromkeys(bound)  # a name of an alternative that was not taken is None
        self._let, self.names = None, set(bound)
        if let := entry.maybe("let"):
            compiler = Compiler(let, bound, helpers=helpers)
            self._let = compiler.compile_assignments()
            self.names |= compiler.local
        self._guards = [
            (guard.strip(), Compiler(guard, self.names, helpers=helpers).compile())
            for guard in guards_of(entry)
        ]

    def scope_for(self, bound: Bindings, attempt: Attempt) -> Scope | None:
        """The names of a match and of `let`; None, with the reason noted, if a guard fails."""
        scope = {**self._unbound, **bound, BUILDER: attempt.builder}
        source = "let"
        try:
            if self._let:
                self._let(scope)
            for source, guard in self._guards:
                if not guard(scope):
                    attempt.fail(scope, f"`{source}` is false")
                    return None
        except Unknown as unknown:
            attempt.fail(scope, f"`{source}` is unknown: {unknown}")
            return None
        return scope
