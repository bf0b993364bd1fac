"""Sweep rules over a model until none applies.

A sweep goes through the nodes in order, so each is seen with up-to-date types, and the nodes that
a rule adds are seen next. Edits mark the nodes that they touch; later sweeps skip all others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from onnx_rewrite.base import limits, text
from onnx_rewrite.base.errors import RuleError
from onnx_rewrite.engine import admission, legality
from onnx_rewrite.engine.legality import Defect, Legality
from onnx_rewrite.engine.opsets import raise_opset
from onnx_rewrite.engine.rule import ANY_OP, NODE_STAGES, Rule, Site
from onnx_rewrite.graph import internal_errors
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.emit import NeedsOpset
from onnx_rewrite.graph.infer import infer
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value, making
from onnx_rewrite.graph.sizes import note_sources

Progress = Callable[[str], None]
Declined = Callable[[Rule, Node, Unknown], None]


class _Restart(Exception):  # noqa: N818
    """The opset was raised, so the sweep starts over."""


class Driver:
    def __init__(
        self,
        editor: Editor,
        rules: Sequence[Rule],
        targets: Legality,
        progress: Progress | None = None,
        declined: Declined | None = None,
    ) -> None:
        self.editor = editor
        self.model = editor.model
        self.rules = rules
        self.targets = targets
        targets.attach(self.model)
        targets.waive([corner for rule in rules for corner in rule.waives])
        self.progress = progress
        self.declined = declined  # hears why each try did not fire
        self.defects: dict[Node, list[Defect]] = {}  # as of the last legalising sweep
        self.refusals: dict[Node, str] = {}  # why the rule for a foreign or missing op declined
        self._stages: tuple[str, ...] = ()
        self._untried: tuple[str, ...] = ()  # stages that even settled nodes have yet to meet
        self._by_op: dict[tuple[str, tuple[str, ...]], list[Rule]] = {}
        self._places: dict[str, list[int]] = {}  # of the rules for each op
        for place, rule in enumerate(rules):
            for kind in rule.ops:
                self._places.setdefault(kind, []).append(place)
        self._memory: dict[Any, Any] = {}
        self._put_off: dict[int, list[Node]] = {}  # by the opset that could not be reached
        self._visits = 0

    def run(self, through: str | None) -> None:
        """Apply the node stages up to this one. With None, only bring the types up to date."""
        stages = NODE_STAGES[: NODE_STAGES.index(through) + 1] if through else ()
        self._untried, self._stages = stages[len(self._stages) :], stages
        token = legality.current.set(self.targets)
        try:
            self._sweep_until_settled()
        finally:
            legality.current.reset(token)

    def _sweep_until_settled(self) -> None:
        while True:
            before = len(self.editor.steps), len(self.model.equal_dims)
            self.model.sweep += 1
            for nodes in self._put_off.values():  # what stood in the way may have been rewritten
                for node in nodes:
                    node.pending = 1
            self._put_off.clear()
            try:
                self._sweep(self.model.graph)
            except _Restart:
                continue
            self._untried = ()
            if len(self.model.equal_dims) > before[1]:
                for node in self.model.graph.walk():
                    node.stale = True
            elif len(self.editor.steps) == before[0]:
                return

    def relearn_dims(self) -> None:
        """Forget the dims that only a replaced node showed to be equal, as a reader would."""
        if not (known := dict(self.model.equal_dims)):
            return
        self.model.equal_dims.clear()
        self.model.inferred.clear()
        for node in self.model.graph.walk():
            node.stale = True
        stages, self._stages = self._stages, ()
        self._sweep_until_settled()
        self._stages = stages
        if known != self.model.equal_dims:
            self.judge_anew()

    def judge_anew(self) -> None:
        """Mark the nodes whose defects have changed with an edit that was too far away to tell."""
        for node in self.model.graph.walk():
            # An Identity may be a barrier that nothing needs any more.
            is_uncut = "cut" in self._stages and self.targets.fusion_defects(node)
            if node.kind == "Identity" or is_uncut or self.targets.corners(node):
                node.pending = 1
            if node in self.defects and (found := self.targets.defects(node)) != self.defects[node]:
                self.defects[node], node.pending = found, 1

    def _sweep(self, graph: Graph) -> None:
        for value in graph.inputs:
            note_sources(value)
        node, sweep = graph.first, self.model.sweep
        while node is not None:
            if node.stale or node.pending or node.subgraphs or self._untried:
                try:
                    added = self._visit(node)
                except (_Restart, *internal_errors.EXPECTED):
                    raise
                except Exception as error:
                    raise internal_errors.of(error, node) from error
                if added is not None:
                    node = added[0] if added else node.next
                    continue
            node.passed = sweep
            for value in node.outputs:
                if value.const is None:
                    note_sources(value)
            node = node.next

    def _visit(self, node: Node) -> list[Node] | None:
        """The nodes that took this one's place, or None if it stays."""
        self._visits += 1
        if self.progress and not self._visits % 5000:
            stage = self._stages[-1] if self._stages else "infer"
            self.progress(f"{stage}: {text.plural(len(self.editor.steps), 'step')}")
        is_settled = not (node.stale or node.pending or node.subgraphs)
        if node.stale or node.subgraphs:
            self._retype(node)
        reach, node.pending = node.pending, 0
        added = self._try_rules(node, self._untried if is_settled else self._stages)
        if added is not None:
            return added
        if node.subgraphs:
            for subgraph in node.subgraphs:
                self._sweep(subgraph)
            self._retype(node)
        if reach > 1:
            for value in node.outputs:
                for user in value.uses:
                    user.pending = max(user.pending, reach - 1)
        return None

    def _retype(self, node: Node) -> None:
        if infer(node) | self.targets.note(node):
            self.model.memo.clear()
            for value in node.outputs:
                for user in value.uses:
                    user.stale, user.pending = True, max(user.pending, 1)
        for subgraph in node.subgraphs:  # inferred along with the node, without telling anyone
            for inner in subgraph:
                inner.stale, inner.pending = True, max(inner.pending, 1)

    def _rules_for(self, kind: str, stages: tuple[str, ...]) -> list[Rule]:
        if (kind, stages) not in self._by_op:
            places = list(self._places.get(kind, ()))
            places += self._places.get(ANY_OP, ()) if kind != "Constant" else ()
            fitting = [self.rules[place] for place in sorted(set(places))]
            self._by_op[kind, stages] = [r for stage in stages for r in fitting if r.stage == stage]
        return self._by_op[kind, stages]

    def _legalisers(self, kind: str) -> list[Rule]:
        return self._rules_for(kind, ("legalise",))

    def _try_rules(self, node: Node, stages: tuple[str, ...]) -> list[Node] | None:
        b, defects, fused = None, None, None
        for rule in self._rules_for(node.kind, stages):
            if rule.may_match and not self.declined and not rule.may_match(node):
                continue
            if rule.stage == "legalise":
                if defects is None:
                    defects = self.defects[node] = self.targets.defects(node)
                if not defects:
                    continue
            elif rule.stage == "harden" and not self.targets:
                break
            elif rule.stage == "cut":
                if not (fused := fused or self.targets.fusion_defects(node)):
                    break
                defects = fused
            if b is None or b.nodes or b.note:
                b = Site(node, self.targets, self._memory, self._legalisers)
            b.root_defects = defects
            results = self._try(rule, b, node)
            if results is not None:
                self._check_budget(node)
                return self.editor.replace(node, results, b, rule)
        return None

    def _try(self, rule: Rule, b: Site, node: Node) -> list[Value | None] | None:
        token = making.set(b.op)
        try:
            if self.model.opset < rule.since:
                raise NeedsOpset(rule.since)
            made = rule.apply(b, node) if rule.apply and not node.error else None
            if made is not None:
                return admission.admit(rule, b, node, made)
            if self.declined:
                self.declined(rule, node, Unknown("the pass found nothing to do here"))
        except Unknown as unknown:
            is_its_own = ANY_OP not in rule.ops and rule.stage != "simplify"
            if is_its_own and (node.domain or not self.targets.have_op(node)):
                self.refusals[node] = f"{rule.name} declines it: {unknown}"
            if self.declined:
                self.declined(rule, node, unknown)
        except NeedsOpset as need:
            if rule.stage != "simplify":
                is_new = need.opset not in self._put_off
                if is_new and raise_opset(self.editor, need.opset, rule.name):
                    raise _Restart from None
                self._put_off.setdefault(need.opset, []).append(node)
            if self.declined:
                self.declined(rule, node, Unknown(str(need)))
        except internal_errors.EXPECTED:
            raise
        except Exception as error:
            raise internal_errors.of(error, node, rule.name) from error
        finally:
            making.reset(token)
        return None

    def _check_budget(self, node: Node) -> None:
        if node.depth < limits.REWRITE_DEPTH and self.editor.growth < limits.ADDED_NODES:
            return
        names = text.listing(sorted({step.rule for step in self.editor.steps[-50:]}), 8)
        label = (node.origin or node).label
        if node.depth < limits.REWRITE_DEPTH:
            limit = f"{limits.ADDED_NODES:,}"
            raise RuleError(f"the model grows past the limit of {limit} added nodes, by {names}")
        raise RuleError(f"these rules undo or feed each other without end at {label!r}: {names}")
