"""Tell what became of a node or where it came from, and why a rule did not fire."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.base.records import NodeRecord, Step
from onnx_rewrite.engine import rulesets
from onnx_rewrite.engine.driver import Progress
from onnx_rewrite.engine.rule import ANY_OP, Rule
from onnx_rewrite.engine.rulefile import Mismatch
from onnx_rewrite.graph.editor import record
from onnx_rewrite.graph.model import Node, Unknown
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.provenance import Provenance
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.targets.blockers import location


class Miss(NamedTuple):
    node: Node
    reason: str
    nearness: float  # how much of the pattern had matched


def named(nodes: Iterable[NodeRecord], most: int = 4) -> str:
    ordered = sorted(nodes, key=lambda node: node.op == "Constant")
    return text.listing((f"{node.op} {node.name!r}" for node in ordered), most)


def step_line(index: int, step: Step) -> str:
    change = f"{named(step.removed) or 'nothing'} -> {named(step.added) or 'no node'}"
    parts = [change] * bool(step.removed or step.added) + [step.note] * bool(step.note)
    return f"step {index + 1}, {step.rule} ({step.exactness}): {'; '.join(parts)}"


class Explainer:
    """Makes the rewrite, and listens to the rules that decline. Lines that begin with no space
    are headings."""

    def __init__(
        self, model: Any, options: Options, most: int, progress: Progress | None = None
    ) -> None:
        self.most = most
        self.rules = {rule.name: rule for rule in rulesets.select(options.rules, options.skip)}
        self._misses: dict[str, dict[int, Miss]] = {}
        self.record = rewrite_model(model, options, progress, self._declined)
        self.steps = self.record.trace
        self._before = {node.id: node for node in self.record.loaded.read().graph.walk()}
        self._after = {node.id: node for node in self.record.model.graph.walk()}

    def _declined(self, rule: Rule, node: Node, why: Unknown) -> None:
        if isinstance(why, Mismatch):
            nearness = float(why.progress)
        else:  # a pattern that matched was refused; a pass does not say how far it came
            nearness = math.inf if rule.text else -1
        misses = self._misses.setdefault(rule.name, {})
        if node.id not in misses or nearness >= misses[node.id].nearness:
            misses[node.id] = Miss(node, str(why), nearness)

    def _some(self, lines: list[str], indent: str = "  ") -> Iterator[str]:
        yield from (indent + line for line in lines[: self.most])
        if len(lines) > self.most:
            yield f"{indent}and {len(lines) - self.most:,} more; --all shows them"

    def _step_lines(self, indices: Iterable[int]) -> Iterator[str]:
        return self._some([step_line(index, self.steps[index]) for index in indices])

    def everything(self) -> Iterator[str]:
        yield f"The rewrite takes {text.plural(len(self.steps), 'step')}"
        yield from self._step_lines(range(len(self.steps)))

    def node(self, name: str) -> Iterator[str]:
        """`name` is that of a node, or of a value that one makes."""
        provenance = Provenance(self.steps)
        records = dict(provenance.records)
        for nodes in (self._after, self._before):
            records |= {number: record(node) for number, node in nodes.items()}
        found = [r for r in records.values() if r.name == name]
        found = found or [r for r in records.values() if name and name in r.outputs]
        if not found:
            yield from self._no_node(name, records.values())
        for each in sorted(found):
            yield from self._story(each, provenance, records)

    def _no_node(self, name: str, records: Iterable[NodeRecord]) -> Iterator[str]:
        everyone = list(records)
        if not (readers := [node for node in everyone if name and name in node.inputs]):
            near = text.suggest(name, dict.fromkeys(node.name for node in everyone))
            raise UsageError(f"there is no node or value {name!r}{near}")
        yield f"{name!r} is an input or a weight, which no node makes"
        yield f"  read by {named(readers, self.most)}"

    def _story(
        self, node: NodeRecord, provenance: Provenance, records: dict[int, NodeRecord]
    ) -> Iterator[str]:
        was, stays = node.id in self._before, node.id in self._after
        state = {
            (True, True): "is in the input, and stays",
            (True, False): "is in the input, and is rewritten",
            (False, True): "is new in the output",
            (False, False): "is made on the way, and rewritten again",
        }[was, stays]
        yield f"{named([node])} {state}"
        origins = [number for number in provenance.origins(node.id) if number in self._before]
        if not was:
            yield f"  comes from {named(map(records.__getitem__, origins), self.most)}"
            yield from self._step_lines(provenance.history(node.id))
        if place := next(filter(None, (location(self._before[n]) for n in origins)), ""):
            yield f"  exported from {place}"
        heirs = [node.id] if stays else provenance.heirs(node.id)
        if not stays:
            yield from self._step_lines(provenance.fate([node.id]))
            yield f"  {self._ending(node, [records[number] for number in heirs])}"
        labels = {(records[number].name, records[number].op) for number in heirs}
        blockers = [f"blocker: {b}" for b in self.record.blockers if (b.node, b.op) in labels]
        yield from self._some(blockers)
        if stays:
            tried = ((rule, misses.get(node.id)) for rule, misses in self._misses.items())
            told = [(rule, m) for rule, m in tried if m and ANY_OP not in self.rules[rule].ops]
            told.sort(key=lambda pair: -pair[1].nearness)
            yield from self._some([f"{rule} did not fire: {miss.reason}" for rule, miss in told])

    def _ending(self, node: NodeRecord, heirs: list[NodeRecord]) -> str:
        if heirs:
            return f"became {named(heirs, self.most)}"
        graphs = self.record.model.graph.graphs()
        weights = {value.name for graph in graphs for value in graph.initializers}
        if kept := [name for name in node.outputs if name in weights]:
            return f"became the constant {kept[0]!r}"
        return "is gone: no node of the output stands for it"

    def rule(self, name: str) -> Iterator[str]:
        fired = [index for index, step in enumerate(self.steps) if step.rule == name]
        if name not in self.rules and not fired:
            if name in rulesets.built_in_rules():
                raise UsageError(f"the rule {name!r} is skipped, or is not among --rules")
            raise UsageError(f"unknown rule {name!r}{text.suggest(name, self.rules)}")
        yield f"{name} fired {text.plural(len(fired), 'time')}" if fired else f"{name} did not fire"
        yield from self._step_lines(fired)
        rule = self.rules.get(name)
        if rule is None or rule.run:
            return
        taken = {node.id for index in fired for node in self.steps[index].removed}
        tried = self._misses.get(name, {})
        misses = sorted((m for n, m in tried.items() if n not in taken), key=lambda m: -m.nearness)
        if misses:
            yield f"It was tried on {text.plural(len(misses), 'other node')}, the nearest first"
            if pattern := rule.text.get("match"):
                yield f"  match: {' '.join(pattern.split())}"
            yield from self._some([f"{named([record(m.node)])}: {m.reason}" for m in misses])
        if ANY_OP not in rule.ops:
            yield from self._untried(rule, taken | set(tried))

    def _untried(self, rule: Rule, tried: set[int]) -> Iterator[str]:
        reasons: dict[str, list[NodeRecord]] = {}
        for step in self.steps:
            for node in (n for n in step.removed if n.op in rule.ops and n.id not in tried):
                reasons.setdefault(f"{step.rule} came first", []).append(node)
        for left in (n for n in self._after.values() if n.kind in rule.ops and n.id not in tried):
            why = "the target takes it as it is, and this rule only legalises"
            why = why if rule.stage == "legalise" else "it was made after the rules had run"
            reasons.setdefault(why, []).append(record(left))
        if reasons:
            yield "It was not tried"
            yield from self._some([f"on {named(nodes)}: {why}" for why, nodes in reasons.items()])
        elif not tried:
            ops = Counter(node.kind for node in self._before.values())
            alike = [op for op in ops for own in rule.ops if _bare(op) == _bare(own)]
            hint = f"; it has {text.listing(alike)}" if alike else ""
            yield f"  the model has no {' or '.join(rule.ops)}, where the rule starts{hint}"


def _bare(kind: str) -> str:
    return kind.rpartition(".")[2].lower()
