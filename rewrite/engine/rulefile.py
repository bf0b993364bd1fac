"""Make a rule of one entry of a YAML file."""

from __future__ import annotations

import functools
import numbers
import re
from collections.abc import Callable
from itertools import islice
from typing import Any

from onnx_rewrite.base import limits
from onnx_rewrite.base.errors import RuleError
from onnx_rewrite.base.records import EXACTNESS
from onnx_rewrite.engine import pattern
from onnx_rewrite.engine.clauses import Clauses, guards_of
from onnx_rewrite.engine.definitions import Definitions
from onnx_rewrite.engine.expressions import Compiler, Evaluate
from onnx_rewrite.engine.fusing import only_where_supported
from onnx_rewrite.engine.pattern_parser import Parser
from onnx_rewrite.engine.rule import NODE_STAGES, Rule, Site
from onnx_rewrite.engine.yamlfile import Table
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.reader import function_key
from onnx_rewrite.graph.tensor import Tensor

# Enough of `y := Add|Sub(` to index a rule by, without parsing it.
_ROOT_OPS = re.compile(r"(?:\w+ := )?([\w.|\s]+)\(")
_ALTERNATIVE = re.compile(r"\)\s*\|")


class Mismatch(Unknown):
    """Why a pattern did not fire, and how many names it had bound by then."""

    def __init__(self, reason: str, progress: int) -> None:
        super().__init__(reason)
        self.progress = progress


class PatternRule:
    def __init__(self, entry: Table, definitions: Definitions) -> None:
        self.entry, self.definitions = entry, definitions
        self.match, self.replace = entry.text("match"), entry.text("replace")
        self.guards = guards_of(entry)
        until, legacy = entry.maybe("until"), entry.maybe("legacy")
        self.until = until.integer() if until else None
        self.is_legacy = bool(legacy and legacy.flag())
        self.is_built_in = entry.is_built_in

    @functools.cached_property
    def compiled(self) -> tuple[pattern.Pattern, tuple[str, ...], Clauses, Evaluate]:
        parser, helpers = Parser(self.match, self.definitions.patterns), self.definitions.helpers
        root, kinds = parser.root(checks_ops=not self.is_legacy)
        clauses = Clauses(self.entry, parser.names, helpers)
        replace = Compiler(self.replace, clauses.names, builds=True, helpers=helpers).compile()
        return root, kinds, clauses, replace

    @functools.cached_property
    def _quick(self) -> Callable[[Node], bool]:
        return pattern.quick_test(self.compiled[0])

    def may_match(self, node: Node) -> bool:
        return self._quick(node)

    def root_ops(self) -> tuple[str, ...]:
        is_plain = self.is_built_in and not _ALTERNATIVE.search(self.match)
        quick = _ROOT_OPS.match(self.match) if is_plain else None
        if quick and quick[1] not in self.definitions.patterns:
            return tuple(quick[1].replace("|", " ").split())
        return self.compiled[1]

    def __call__(self, b: Site, node: Node) -> Any:
        if self.until is not None and b.model.opset > self.until:
            raise Mismatch(f"it is for opsets up to {self.until}", 0)
        if self.is_legacy and node.schema is not None:
            raise Mismatch(f"ONNX defines {node.op} at the model's opset", 0)
        if node.schema is not None or not self.is_built_in:
            return self._rewrite(b, node)
        if function_key(node) in b.model.functions:
            raise Mismatch("it has a body, which is its meaning", 0)
        try:
            return self._rewrite(b, node)
        except RuleError:  # no schema has held this node's operands to their types
            raise Mismatch("an operand has the wrong type", 0) from None

    def _rewrite(self, b: Site, node: Node) -> Any:
        root, _, clauses, replace = self.compiled
        # A user's rule may well be written for the very op that the model's opset lacks.
        standard_only = self.is_built_in and not self.is_legacy
        attempt = pattern.Attempt(b, self.until is not None, standard_only)
        for bound in islice(root.match(node.y, {}, attempt), limits.MATCH_WAYS):
            if (scope := clauses.scope_for(bound, attempt)) is None:
                continue
            try:
                return replace(scope) if self.is_built_in else self._checked(replace(scope))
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


def read_rule(entry: Table, definitions: Definitions) -> Rule:
    entry.allow(
        "name", "doc", "match", "let", "when", "replace", "exactness", "stage", "since", "until",
        "legacy", "only_if_fit", "hazard", "examples",
    )  # fmt: skip
    name = entry.text("name")
    if not re.fullmatch(r"[\w.-]+", name):
        raise name.error(f"a rule's name has letters, digits and dashes, unlike {name!r}")
    examples, apply = entry.table("examples"), PatternRule(entry, definitions)
    examples.allow("fires", "stays")
    stage, since = entry.maybe("stage"), entry.maybe("since")
    only_if_fit, hazard = (entry.maybe(key) for key in ("only_if_fit", "hazard"))
    written = {"match": apply.match, "let": entry.maybe("let") or ""}
    written |= {"when": "\n".join(map(str.strip, apply.guards)), "replace": apply.replace}
    return Rule(
        name=str(name),
        doc=" ".join((entry.maybe("doc") or "").split()),
        exactness=entry.text("exactness").one_of(EXACTNESS, "exactness"),
        stage=stage.one_of(NODE_STAGES, "stage") if stage else "convert",
        ops=apply.root_ops(),
        apply=only_where_supported(apply) if stage == "fuse" else apply,
        may_match=apply.may_match,
        fires=examples.texts("fires"),
        stays=examples.texts("stays"),
        since=since.integer() if since else 0,
        only_if_fit=bool(only_if_fit and only_if_fit.flag()),
        hazard=bool(hazard and hazard.flag()),
        source=f"{entry.file}:{entry.line}",
        text={key: content.strip() for key, content in written.items()},
        pattern=lambda: apply.compiled[0],
        guards=apply.guards,
        is_legacy=apply.is_legacy,
        is_built_in=entry.is_built_in,
    )
