"""Make a rule of one entry of a YAML file."""

from __future__ import annotations

import functools
import numbers
import re
from collections.abc import Callable
from itertools import islice, pairwise
from typing import Any

from onnx_rewrite.base import limits
from onnx_rewrite.base.records import EXACTNESS
from onnx_rewrite.engine import pattern
from onnx_rewrite.engine.expressions import BUILDER, Compiler, Evaluate
from onnx_rewrite.engine.pattern_parser import Parser
from onnx_rewrite.engine.rule import NODE_STAGES, Rule, Site
from onnx_rewrite.engine.yamlfile import Table, Text
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Tensor

# Enough of `y := Add|Sub(` to index a rule by, without parsing it.
_ROOT_OPS = re.compile(r"(?:\w+ := )?([\w.|\s]+)\(")


class Mismatch(Unknown):
    """Why a pattern did not fire, and how many names it had bound by then."""

    def __init__(self, reason: str, progress: int) -> None:
        super().__init__(reason)
        self.progress = progress


class PatternRule:
    def __init__(self, entry: Table) -> None:
        self.match, self.replace = entry.text("match"), entry.text("replace")
        self.guards = entry.texts("when")
        if any(a.line == b.line and a.count("(") > a.count(")") for a, b in pairwise(self.guards)):
            raise self.guards[0].error("YAML splits a list in [ ] at every comma; quote each guard")
        until = entry.maybe("until")
        self.until = until.integer() if until else None

    @functools.cached_property
    def compiled(self) -> tuple[pattern.Pattern, tuple[str, ...], list[Evaluate], Evaluate]:
        parser = Parser(self.match)
        root, kinds = parser.root()
        guards = [Compiler(guard, parser.names).compile() for guard in self.guards]
        return root, kinds, guards, Compiler(self.replace, parser.names, builds=True).compile()

    @functools.cached_property
    def _quick(self) -> Callable[[Node], bool]:
        return pattern.quick_test(self.compiled[0])

    def may_match(self, node: Node) -> bool:
        return self._quick(node)

    def root_ops(self) -> tuple[str, ...]:
        quick = _ROOT_OPS.match(self.match) if self.match.is_built_in else None
        return tuple(quick[1].replace("|", " ").split()) if quick else self.compiled[1]

    def __call__(self, b: Site, node: Node) -> Any:
        if self.until is not None and b.model.opset > self.until:
            raise Mismatch(f"it is for opsets up to {self.until}", 0)
        root, _, guards, replace = self.compiled
        attempt = pattern.Attempt(flattened_softmax=self.until is not None)
        for bound in islice(root.match(node.y, {}, attempt), limits.MATCH_WAYS):
            scope = dict(bound)
            failed = next(
                filter(None, map(_failure, self.guards, guards, [scope] * len(guards))), ""
            )
            if failed:
                attempt.fail(scope, failed)
                continue
            scope[BUILDER] = b
            try:
                return replace(scope) if self.replace.is_built_in else self._checked(replace(scope))
            except Unknown as unknown:
                attempt.fail(scope, f"the replacement cannot be made: {unknown}")
        raise Mismatch(attempt.reason, attempt.progress)

    def _checked(self, made: Any) -> Any:
        for item in made if isinstance(made, list) else [made]:
            is_plain = item is None or isinstance(item, Value | Tensor | Expr)
            if not is_plain and not _is_numbers(item):
                raise self.replace.error(f"the replacement gives {item!r:.60}, which is no tensor")
        return made


def _is_numbers(item: Any) -> bool:
    if isinstance(item, list):
        return all(map(_is_numbers, item))
    return isinstance(item, numbers.Real | Expr)


def _failure(source: Text, guard: Evaluate, scope: dict[str, Any]) -> str:
    try:
        return "" if guard(scope) else f"`{source.strip()}` is false"
    except Unknown as unknown:
        return f"`{source.strip()}` is unknown: {unknown}"


def read_rule(entry: Table) -> Rule:
    entry.allow(
        "name", "doc", "match", "when", "replace", "exactness", "stage", "since", "until",
        "only_if_fit", "hazard", "examples",
    )  # fmt: skip
    name = entry.text("name")
    if not re.fullmatch(r"[\w.-]+", name):
        raise name.error(f"a rule's name has letters, digits and dashes, unlike {name!r}")
    examples, apply = entry.table("examples"), PatternRule(entry)
    examples.allow("fires", "stays")
    stage, since = entry.maybe("stage"), entry.maybe("since")
    only_if_fit, hazard = (entry.maybe(key) for key in ("only_if_fit", "hazard"))
    when = "\n".join(guard.strip() for guard in apply.guards)
    return Rule(
        name=str(name),
        doc=" ".join((entry.maybe("doc") or "").split()),
        exactness=entry.text("exactness").one_of(EXACTNESS, "exactness"),
        stage=stage.one_of(NODE_STAGES, "stage") if stage else "convert",
        ops=apply.root_ops(),
        apply=apply,
        may_match=apply.may_match,
        fires=examples.texts("fires"),
        stays=examples.texts("stays"),
        since=since.integer() if since else 0,
        only_if_fit=bool(only_if_fit and only_if_fit.flag()),
        hazard=bool(hazard and hazard.flag()),
        source=f"{entry.file}:{entry.line}",
        text={"match": apply.match.strip(), "when": when, "replace": apply.replace.strip()},
    )
