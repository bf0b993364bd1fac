"""onnxruntime's answers and latency, to hold a compiled library against."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import RewriteError
from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph import skeleton
from onnx_rewrite.graph.infer import infer
from onnx_rewrite.graph.model import Model
from onnx_rewrite.pipeline import bounds, stages, surgery
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.storage.save import save
from onnx_rewrite.verify import decoding, inputs, kernels
from onnx_rewrite.verify.compare import Comparison, Tolerance, compare_all, precision, tensors_in
from onnx_rewrite.verify.findings import Findings
from onnx_rewrite.verify.in_runtime import Comparer
from onnx_rewrite.verify.inputs import Feeds
from onnx_rewrite.verify.runtime import RunError, Runnable, Values
from onnx_rewrite.verify.scratch import scratch_folder
from onnx_rewrite.verify.sensitivity import SLIGHT, Sensitivity

_BY_KERNEL = (
    "each kernel agrees on onnxruntime's own values ({:,} compared); the outputs differ as "
    "quantising spreads the last bit of a sum, as it does between any two runtimes"
)


class Verdict(NamedTuple):
    checks: list[str]  # a line for the user on each output, after why they may differ
    verified: bool = False
    wrong: str = ""  # how the library differs by more than rounding explains
    by_rule: bool = False  # the rewritten model is wrong already, so no other build can help
    by_kernel: bool = False  # the noise in the outputs may have hidden it


# Runs the library on the feeds of that number, with the given values in the place of its own.
# Gives what its kernels made of those, and its outputs.
Forcing = Callable[[int, Values], tuple[Values, Sequence[Any]]]


class Reference:
    """The answers of the user's own model where onnxruntime runs it, else of the rewritten one."""

    def __init__(
        self, record: Record, given: str | os.PathLike[str] | None, rtol: float | None,
        atol: float | None,
    ) -> None:  # fmt: skip
        self._record, rewritten = record, record.model
        self._given = None if given is None else inputs.from_file(given, rewritten)
        self._model: Model | None = None
        self.tolerance = Tolerance(rtol, atol, precision(rewritten))
        self._allow_finite = any(step.exactness == "close" for step in record.trace)
        self.feeds: list[Feeds] = []
        self.answers: list[Values] = []
        self.gap = ""  # why some or all outputs have no answer
        self.subject = ""
        self.is_decoder = False  # its feeds are a prompt with empty caches, and a step

    def compute(self) -> None:
        rewritten = self._record.model
        if self._given is None and (why := inputs.unfeedable(rewritten)):
            self.gap = why
            return
        for subject, model in self._models():
            with scratch_folder() as scratch:
                self._answer(Runnable(model, scratch))
            if self.feeds:
                self.subject, self._model = subject, model
                return
        # Without an answer to compare with, it can still be seen to load and run.
        self.feeds = [self._given or next(inputs.candidates(rewritten, 0))]
        self.answers = [{}]

    def _models(self) -> Iterator[tuple[str, Model]]:
        record = self._record
        ours = {rule.name for rule in (surgery.PIN, surgery.CUT, surgery.SOFTMAX, bounds.BOUND)}
        ours.update(rulesets.built_in_rules())
        if all(step.exactness != "requested" or step.rule in ours for step in record.trace):
            with suppress(RewriteError):  # what was asked for may need the rules to be possible
                original = stages.as_requested(record.loaded.read(), record.options, record.model)
                yield "the original", original
        yield "the rewritten model", record.model

    def _answer(self, model: Runnable) -> None:
        def runs(feeds: Feeds) -> bool:
            if failures and not failures[-1].loaded:  # no inputs would help
                return False
            try:
                answers = model.run(feeds)
            except RunError as error:
                failures.append(error)
                return False
            self.feeds.append(feeds)
            self.answers.append({name: a for name, a in answers.items() if name not in drawn})
            return True

        failures: list[RunError] = []
        drawn = [name for name in model.outputs if name in model.downstream(model.random)]
        if self._given is not None:
            runs(self._given)
        elif steps := decoding.seeded(model.model, model.run):
            self.is_decoder = all(list(map(runs, steps)))
        else:
            rewritten = self._record.model
            inputs.seeded(rewritten, lambda feeds: _pools_fit(rewritten, feeds) and runs(feeds))
        if self.feeds:
            self.gap = f"random ops feed {text.listing(map(repr, drawn))}" if drawn else ""
        elif failures:
            self.gap = f"onnxruntime cannot run the model: {failures[0]}"
            if self._given is None and failures[0].loaded:
                self.gap += "; none of the seeded inputs fits, so give --inputs"

    def judge(
        self,
        runs: Sequence[Sequence[Any]],
        held: Collection[str] = (),
        force: Forcing | None = None,
    ) -> Verdict:
        """`runs` has the library's tensors for each of `feeds`. `held` names the values that its
        kernels give."""
        comparisons = self.compare(runs)
        checks = [f"{c.name} against {self.subject}: {c}" for c in comparisons]
        checks += [f"not compared: {self.gap}"] if self.gap else []
        is_complete = not self.gap and not any(c.vacuous for c in comparisons)
        if not any(c.problem for c in comparisons):
            return Verdict(checks, is_complete)
        assert self._model is not None
        account: list[str] = []
        agreeing = 0
        with scratch_folder() as scratch:
            model = Runnable(self._model, scratch)
            for number, (feeds, wants) in enumerate(zip(self.feeds, self.answers, strict=True)):
                gots = self._by_name(runs[number], wants)
                differing = [c for c in self._compare(gots, wants) if c.problem]
                if not differing:
                    continue
                apart = self._apart(model, number, held, force) if force else kernels.Outcome()
                if apart.is_complete:
                    agreeing = apart.agreeing
                    continue
                if wrong := self._wrong_rule(model, feeds):
                    return Verdict(checks, wrong=wrong, by_rule=True)
                if apart.wrong:
                    return Verdict(checks, wrong=apart.wrong, by_kernel=True)
                names = [c.name for c in differing]
                noise = Sensitivity(
                    model,
                    feeds,
                    names,
                    self.tolerance,
                    allow_finite=self._allow_finite,
                    as_written=True,
                )
                if left := [
                    f"{c.name}: {c.problem}"
                    for c in differing
                    if not noise.explains(c.name, gots[c.name], wants[c.name])
                ]:
                    return Verdict(checks, wrong=text.listing(left, 2))
                large = (name for name in names if not noise.is_slight(gots[name], wants[name]))
                if not account and (first := next(large, None)):
                    account = [
                        noise.account(first),
                        *noise.measure(first, gots[first], wants[first]),
                    ]
        why = account or [_BY_KERNEL.format(agreeing) if agreeing else SLIGHT]
        return Verdict([*why, *checks], is_complete and not account)

    def _apart(
        self, model: Runnable, number: int, held: Collection[str], force: Forcing
    ) -> kernels.Outcome:
        def run(given: Values) -> tuple[Values, Values]:
            made, outputs = force(number, given)
            return made, self._by_name(outputs, self.answers[number])

        if not held or model.random or not kernels.is_quantised(model):
            return kernels.Outcome()
        return kernels.check(model, self.feeds[number], held, run, self.tolerance.precision)

    def _wrong_rule(self, original: Runnable, feeds: Feeds) -> str:
        """Noise can hide a wrong rule in the outputs, but not in the part that the rule made."""
        if original.model is self._record.model:
            return ""
        rewritten, findings = Runnable(self._record.model, original.scratch), Findings()
        Comparer(original, rewritten, self.tolerance, findings, self._record.trace).check(feeds)
        return "; ".join([f.words for f in findings if f.level == "wrong"][-3:])

    def compare(self, runs: Sequence[Sequence[Any]]) -> list[Comparison]:
        """For each output, the worst of the runs."""
        found: dict[str, list[Comparison]] = {}
        for arrays, wants in zip(runs, self.answers, strict=True):
            for each in self._compare(self._by_name(arrays, wants), wants):
                found.setdefault(each.name, []).append(each)
        return [
            max(each, key=lambda c: (bool(c.problem), not c.vacuous, c.share))
            for each in found.values()
        ]

    def errors(self, arrays: Sequence[Any]) -> dict[str, float]:
        """For a right answer to the first inputs, the norm of each output's error."""
        gots, found = self._by_name(arrays, self.answers[0]), {}
        for name, want in self.answers[0].items():
            if not isinstance(want, np.ndarray):  # a sequence, as only --force lets through
                continue
            with np.errstate(all="ignore"):
                error = np.subtract(gots[name][0], want, dtype="float64")
            found[name] = float(np.linalg.norm(error[np.isfinite(error)]))
        return found

    def _compare(self, gots: Values, wants: Values) -> list[Comparison]:
        return compare_all(gots, wants, self.tolerance, allow_finite=self._allow_finite)

    def _by_name(self, arrays: Sequence[Any], wants: Values) -> Values:
        gots, left = {}, list(arrays)
        for name in (value.name for value in self._record.model.graph.outputs):
            count = len(tensors_in(wants[name])) if name in wants else 1
            gots[name], left = left[:count], left[count:]
        return gots

    def peer(self, scratch: Path) -> Callable[[Feeds], object] | None:
        """A run as onnxruntime is normally used: with its optimisations, on as many threads."""
        if self._model is None:
            return None
        import onnxruntime

        path = save(self._model, self._record.loaded, scratch / "reference.onnx")[0]
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.force_spinning_stop", "1")  # in our turn
        threads = os.environ.get("TVM_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        try:
            runner = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
            runner.run(None, self.feeds[0])
        except Exception:  # its optimisers refuse a few models that it otherwise runs
            return None
        return functools.partial(runner.run, None)


def _pools_fit(model: Model, feeds: Feeds) -> bool:
    """onnxruntime gives a row for a window that is larger than its input, where ONNX gives none."""
    if not any("Pool" in node.op and not node.x.static for node in model.graph):
        return True
    graph = skeleton.reread(model).graph
    for value in (value for value in graph.inputs if value.name in feeds):
        value.dtype, value.shape = feeds[value.name].dtype.name, feeds[value.name].shape
    for node in graph:
        infer(node)
        if "Pool" in node.op and (node.error or 0 in (node.y.shape or ())[2:]):
            return False
    return True
