"""Judge one model as it stands, try a rewrite, and tell for each finding whether that fixes it."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from onnx_rewrite.base import text
from onnx_rewrite.base.records import Blocker, Step
from onnx_rewrite.check import as_stored
from onnx_rewrite.check.findings import Finding, Report
from onnx_rewrite.engine import rulesets
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph.model import Node
from onnx_rewrite.pipeline import attachments, repairs, verdicts
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.storage import ownership

# These only do what the importers do themselves, so a model that needs no more is fit.
_HARMLESS = ["freeze-weight-inputs"]
_BYSTANDERS = ("raise-opset",)  # they upgrade a node, and fix nothing

UNLISTED_GUESSES = (repairs.RESOLVE.name, attachments.DROP_TRAINING.name)  # cannot be skipped

Place = int | tuple[str, str]  # the id of a node of the input; the name of anything else


def judge(path: Path, options: Options, accepted: Collection[str], fix: bool) -> Report:
    unasked = Options(target=options.target, allow=options.allow, data_dir=options.data_dir)
    rules = {rule.name: rule for rule in rulesets.select(options.rules, options.skip)}
    waivers = [rule for rule in rules.values() if rule.waives]
    before = rewrite_model(path, replace(unasked, rules=[*_HARMLESS, *waivers]))
    after = hopeful = _Rewrite(rewrite_model(path, options))
    unaccepted = {name for name, rule in rules.items() if rule.exactness == "assumed"}
    unaccepted -= set(accepted)
    if guesses := tuple(sorted(unaccepted & {step.rule for step in hopeful.record.trace})):
        after = _Rewrite(rewrite_model(path, replace(options, skip=(*options.skip, *unaccepted))))

    before.blockers += as_stored.zero_dims(before, after.record)
    findings = list(_blockers(before, after, hopeful, guesses))
    findings += _hazards(before, after, hopeful, rules, guesses)
    for blocker, rule in as_stored.flaws(before):
        before.blockers.append(blocker)
        findings.append(replace(_finding(blocker), fixable=True, rule=rule))
    taken = {step.rule for step in after.record.trace} - set(accepted)
    if forced := tuple(name for name in UNLISTED_GUESSES if name in taken):
        findings = [_on_acceptance(f, after, forced) if f.fixable else f for f in findings]
    notes = verdicts.of_corners(before)
    if not findings:
        return Report(str(path), "fit", _verdicts(before), notes=notes)
    if not fix or not any(finding.fixable for finding in findings):
        return Report(str(path), "findings", _verdicts(before), findings, notes=notes)
    old = {ownership.entry(data) for data in before.loaded.data.files}
    written = [str(file) for file in after.record.save(path) if ownership.entry(file) not in old]
    assumed = verdicts.assumptions(after.record.trace)
    return Report(str(path), "fixed", _verdicts(after.record), findings, assumed, written)


def _verdicts(record: Record) -> str:
    return "; ".join(map(str, verdicts.of(record)))


def _places(record: Record) -> Iterator[tuple[Blocker, Place]]:
    """Each blocker with what it stands for in the input. Of nodes that share a name, all count."""
    wanted = {(blocker.node, blocker.op) for blocker in record.blockers}
    nodes: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in record.model.graph.walk() if wanted else ():
        if (node.label, node.kind) in wanted:
            nodes[node.label, node.kind].append(node)
    for blocker in record.blockers:
        key = blocker.node, blocker.op
        places: list[Place] = [(node.origin or node).id for node in nodes[key]]
        yield from ((blocker, place) for place in places or [key])


class _Rewrite:
    """A result, seen from the nodes of its input."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.left: dict[Place, list[Blocker]] = defaultdict(list)
        for blocker, place in _places(record):
            self.left[place].append(blocker)
        self._by_cause = {(blocker.op, blocker.reason): blocker for blocker in record.blockers}
        self._removers: dict[Place, Step] = {}
        ancestors: dict[int, int] = {}
        for step in record.trace:
            if step.rule not in _BYSTANDERS:
                for gone in step.removed:
                    self._removers.setdefault(ancestors.get(gone.id, gone.id), step)
            elif step.removed:
                ancestors |= {made.id: step.removed[0].id for made in step.added}

    def obstacle(self, blocker: Blocker, place: Place) -> Blocker | None:
        """What the rewrite leaves where that blocker was."""
        if left := self.left.get(place):
            return next((other for other in left if other.reason == blocker.reason), left[0])
        if self.fixer(place) == "merge-duplicate-nodes":  # its twin has taken its place
            return self._by_cause.get((blocker.op, blocker.reason))
        return None

    def fixer(self, place: Place) -> str:
        return self._removers[place].rule if place in self._removers else ""


def _finding(blocker: Blocker) -> Finding:
    where = blocker.importers, blocker.location
    return Finding("blocker", blocker.node, blocker.op, blocker.reason, *where, hint=blocker.hint)


def _blockers(
    before: Record, after: _Rewrite, hopeful: _Rewrite, guesses: tuple[str, ...]
) -> Iterator[Finding]:
    found: dict[Blocker, list[Place]] = defaultdict(list)
    for blocker, place in _places(before):
        found[blocker].append(place)
    for blocker, places in found.items():
        finding = _finding(blocker)
        obstacle = next(filter(None, (after.obstacle(blocker, p) for p in places)), None)
        if obstacle is None:
            yield replace(finding, fixable=True, rule=after.fixer(places[0]), hint="")
        elif not any(hopeful.obstacle(blocker, place) for place in places):
            fixer = hopeful.fixer(places[0])
            yield _on_acceptance(finding, hopeful, (fixer,) if fixer in guesses else guesses)
        elif obstacle.reason == blocker.reason:
            yield replace(finding, hint=obstacle.hint)
        else:
            yield replace(finding, hint=f"after a rewrite {obstacle.reason}; {obstacle.hint}")
    # Behind a blocker, types may be unknown, so that more come into view once it is fixed.
    known = {place for places in found.values() for place in places}
    for place, blockers in after.left.items() if found else ():
        if place not in known:
            yield from map(_finding, blockers)


def _on_acceptance(finding: Finding, hopeful: _Rewrite, rules: tuple[str, ...]) -> Finding:
    steps = [step for step in hopeful.record.trace if step.rule in rules]
    own = [step for step in steps if step.removed and step.removed[0].name == finding.node]
    meaning = own[0].note or text.listing(node.op for node in own[0].added) if own else ""
    notes = "; ".join(step.note for step in steps if step.note and not step.removed)
    flag = f"--accept {shlex.quote(','.join(rules))}"
    what = f"it means {meaning}" if meaning else "what these rules assume is right"
    hint = f"if {what}{f' ({notes})' * bool(notes)}, pass {flag}"
    return replace(finding, fixable=False, needs_accept=rules, hint=hint)


def _hazards(
    before: Record,
    after: _Rewrite,
    hopeful: _Rewrite,
    rules: dict[str, Rule],
    guesses: tuple[str, ...],
) -> Iterator[Finding]:
    """The places where a rule fires that is marked as fixing a hazard."""
    harm = after.record.blockers[0] if after.record.blockers and not before.blockers else None
    fixed = dict(_hazard_steps(after.record, rules))
    hoped = dict(_hazard_steps(hopeful.record, rules))
    for (node, op), rule in (hoped | fixed).items():
        finding = Finding("hazard", node, op, rule.doc.rstrip(".") or rule.name, rule=rule.name)
        if (node, op) not in fixed:
            yield _on_acceptance(finding, hopeful, guesses)
        elif harm:
            yield replace(finding, hint=f"a rewrite would bring a blocker: {harm}")
        else:
            yield replace(finding, fixable=True)


def _hazard_steps(record: Record, rules: dict[str, Rule]) -> Iterator[tuple[tuple[str, str], Rule]]:
    """Each by the node of the input, as an earlier step may have made the one it removes."""
    first: dict[int, tuple[str, str]] = {}
    for step in (step for step in record.trace if step.removed):
        root = step.removed[0]
        subject = first.get(root.id, (root.name, root.op))
        first |= {made.id: subject for made in step.added}
        if step.rule in rules and rules[step.rule].hazard:
            yield subject, rules[step.rule]
