"""Hold a rewritten model against its original, and against expected outputs, in onnxruntime."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import RewriteError
from onnx_rewrite.base.records import Step
from onnx_rewrite.graph.model import Model
from onnx_rewrite.verify import blame, nonfinite, pieces
from onnx_rewrite.verify.compare import Comparison, Tolerance, compare, compare_all
from onnx_rewrite.verify.divergence import Divergence, Pair
from onnx_rewrite.verify.findings import Findings, Level, named
from onnx_rewrite.verify.inputs import Feeds
from onnx_rewrite.verify.runtime import RunError, Runnable, Values
from onnx_rewrite.verify.sensitivity import Sensitivity

_MOST_AGREEING = 8  # outputs that get a line each


def show(findings: Findings, comparisons: Sequence[Comparison], level: Level = "wrong") -> None:
    """A line for each output. `level` is that of one that differs."""
    agreeing = [c for c in comparisons if not c.problem and not c.vacuous]
    shown = {c.name for c in sorted(agreeing, key=lambda c: -c.share)[:_MOST_AGREEING]}
    for c in comparisons:
        if c.problem or c.vacuous or c.name in shown:
            findings.add(level if c.problem else "gap" if c.vacuous else "agrees", f"{c.name}: {c}")
    if rest := len(agreeing) - len(shown):
        findings.add("agrees", f"and {text.plural(rest, 'more output')}, no further off")


def cast_like(gots: Values, expected: Values) -> Values:
    """Frameworks differ in how wide their numbers are, so only the kind has to be the same."""
    wants = dict(expected)
    for name, want in expected.items():
        got = gots.get(name)
        if isinstance(got, np.ndarray) and got.dtype.kind == want.dtype.kind != "O":
            with np.errstate(all="ignore"):
                cast = want.astype(got.dtype)
            wants[name] = cast if got.dtype.kind == "f" or np.array_equal(cast, want) else want
    return wants


@dataclass
class Comparer:
    original: Runnable
    rewritten: Runnable
    tolerance: Tolerance
    findings: Findings
    steps: Sequence[Step] | None = None
    rewrite_without: Callable[[str], Model] | None = None
    expected: Values = field(default_factory=dict)

    @property
    def _allow_finite(self) -> bool:
        return self.steps is None or any(s.exactness in ("close", "assumed") for s in self.steps)

    def _stand_ins(self, feeds: Feeds) -> tuple[Values, Values]:
        """Inputs for each model, with the other's result wherever onnxruntime lacks its op."""
        fed = []
        for model, other in ((self.original, self.rewritten), (self.rewritten, self.original)):
            lent = other.run(feeds, model.to_borrow(other))
            fed.append(feeds | model.feedable(lent))
        return fed[0], fed[1]

    def _comparable(self, feeds: Mapping[str, Any]) -> list[str]:
        """The outputs, and the operands of the nodes that cannot run, as far as both have them."""
        lacking = [*self.original.lacking, *self.rewritten.lacking]
        operands = [v.name for n in lacking for v in pieces.reads(n) if v.producer and not v.const]
        names = [*self.rewritten.outputs, *operands]
        return self.original.computable(self.rewritten.computable(names, feeds), feeds)

    def reference(self, feeds: Feeds) -> Values:
        """What the original gives, as far as it can run."""
        fed = self._stand_ins(feeds)[0] if self.original.lacking else feeds
        return self.original.run(fed, self.original.computable(self.original.outputs, fed))

    def check(self, feeds: Feeds) -> None:
        try:
            for_original, for_rewritten = self._stand_ins(feeds)
            both = for_original | for_rewritten
            names = self._comparable(both)
            wants = self.original.run(for_original, names)
        except RunError as error:
            if not self.expected:
                self.findings.add("gap", f"onnxruntime cannot run the original: {error}")
            return
        pair = Pair(self.original, self.rewritten, both, self.tolerance, self._allow_finite)
        self._name_gaps(both)
        try:
            gots = self.rewritten.run(for_rewritten, names)
        except RunError as error:
            if error.is_lack:
                self.findings.add("gap", f"onnxruntime cannot run the rewritten model: {error}")
            else:
                self._report(pair.breakdown(error), pair)
            return
        comparisons = compare_all(gots, wants, self.tolerance, allow_finite=self._allow_finite)
        if differing := [c for c in comparisons if c.problem]:
            self._report(pair.diverge(differing), pair, comparisons)
        else:
            show(self.findings, comparisons)
            if self.original.random:
                drawing = text.listing(map(named, self.original.random), 2)
                self.findings.add("note", f"random ops were seeded alike in both models: {drawing}")
        self._name_births((for_original, wants), (for_rewritten, gots), comparisons)

    def check_expected(self, feeds: Feeds, in_tvm: bool) -> None:
        """What onnxruntime cannot run is no gap if TVM is still to come."""
        model = self.rewritten
        level: Level = "note" if in_tvm else "gap"
        try:
            gots = model.run(feeds, model.computable(self.expected))
        except RunError as error:
            self.findings.add(level, f"onnxruntime cannot run the model: {error}")
            return
        if lost := [name for name in self.expected if name not in gots]:
            ops = text.listing(map(named, model.lacking), 3)
            self.findings.add(level, f"not compared: {text.listing(lost)}; onnxruntime lacks {ops}")
        wants = cast_like(gots, self.expected)
        comparisons = compare_all(gots, wants, self.tolerance)
        drawn = model.downstream(model.random)
        if unsure := [c.name for c in comparisons if c.problem and c.name in drawn]:
            self.findings.add("gap", f"not verified: {text.listing(unsure)}; random ops feed it")
        had_agreed = not self.findings.failed
        comparisons = [c for c in comparisons if c.name not in unsure]
        differing = {c.name: gots[c.name] for c in comparisons if c.problem}
        # The expected outputs may come from a runtime that took an accuracy_level at its word.
        noise = Sensitivity(self.original, feeds, differing, self.tolerance, as_written=True)
        if differing and noise.explains_all(differing, wants):
            show(self.findings, comparisons, "gap")
            self.findings.add("gap", noise.account(next(iter(differing))))
        else:
            show(self.findings, comparisons)
        if born := nonfinite.birth(model, feeds, gots):
            self.findings.add("note", born)
        if self.findings.failed and had_agreed and model is not self.original:
            self._blame_conversions([c.name for c in comparisons if c.problem])

    def _blame_conversions(self, wrong: list[str]) -> None:
        """All that onnxruntime could compare agrees, so the error is in the rest."""
        lacking = [node for node in self.original.cone(wrong) if node in self.original.lacking]
        if not lacking:
            self.findings.add("note", "the original differs from the expected outputs as well")
            return
        ids = {node.id for node in pieces.with_inner(lacking)}
        first = {s.rule: s for s in self.steps or () if any(n.id in ids for n in s.removed)}
        where = text.listing(map(named, lacking), 3)
        self.findings.add("wrong", f"all else agrees, so the error is in what became of {where}")
        if first:
            self.findings.add("wrong", blame.words(list(first.values())))

    def _name_gaps(self, feeds: Mapping[str, Any]) -> None:
        if set(self.rewritten.outputs) <= set(self.expected):
            return
        for model, which in (
            (self.original, "the original"),
            (self.rewritten, "the rewritten one"),
        ):
            if model.lacking:
                nodes = text.listing(map(named, model.lacking), 3)
                self.findings.add(
                    "gap", f"not verified: {nodes} of {which}, which onnxruntime cannot run"
                )
        comparable = self._comparable(feeds)
        if lost := [name for name in self.rewritten.outputs if name not in comparable]:
            self.findings.add("gap", f"not verified, as they depend on it: {text.listing(lost)}")
        if self.original.lacking and not self.rewritten.lacking:
            self.findings.add("note", "--inputs with --expect takes your own framework's outputs")

    def _name_births(
        self,
        original: tuple[Values, Values],
        rewritten: tuple[Values, Values],
        comparisons: Sequence[Comparison],
    ) -> None:
        if before := nonfinite.birth(self.original, *original):
            count = sum(comparison.made_finite for comparison in comparisons)
            after = f"; the rewritten model makes {text.plural(count, 'such value')} finite"
            self.findings.add("note", f"in the original, {before}{after if count else ''}")
        if (born := nonfinite.birth(self.rewritten, *rewritten)) and born != before:
            self.findings.add("note", f"in the rewritten model, {born}")

    def _report(
        self, cause: Divergence, pair: Pair, comparisons: Sequence[Comparison] = ()
    ) -> None:
        steps = []
        if cause.level == "wrong" and self.steps and cause.value:
            trial = functools.partial(self._is_right_without, cause, pair)
            steps = blame.culprits(self.steps, cause.nodes, trial if self.rewrite_without else None)
        is_requested = len(steps) == 1 and steps[0].exactness == "requested"
        level: Level = "gap" if is_requested else cause.level
        show(self.findings, comparisons, "agrees" if level == "note" else level)
        self.findings.add(level, cause.words)
        if steps:
            self.findings.add(level, blame.words(steps))

    def _is_right_without(self, cause: Divergence, pair: Pair, rule: str) -> bool:
        assert self.rewrite_without is not None
        try:
            other = Runnable(self.rewrite_without(rule), self.original.scratch)
            # Other rules may merge the value away now; the next that is left shows as much.
            later = self.original.downstream(cause.nodes[-1:])
            names = [cause.value, *(n for n in pieces.computed(other.nodes) if n in later)]
            name = next(name for name in [*names, *other.outputs] if name in other.values)
            got, want = (model.run(pair.feeds, [name])[name] for model in (other, self.original))
            was = self.rewritten.values.get(name) and self._error(name, want, pair)
        except (RewriteError, RunError):
            return False
        now = compare(name, got, want, self.tolerance, allow_finite=pair.allow_finite)
        return now.share <= min(1, was / 4 if was else 1)

    def _error(self, name: str, want: Any, pair: Pair) -> float:
        try:
            got = self.rewritten.run(pair.feeds, [name])[name]
        except RunError:
            return np.inf
        return compare(name, got, want, self.tolerance, allow_finite=pair.allow_finite).share
