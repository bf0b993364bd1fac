"""Grade one case: does TVM on our output give what onnxruntime gives on the input?"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from onnx_rewrite.backends.modes import MODES
from onnx_rewrite.backends.process import TVMProcess
from onnx_rewrite.backends.recipe import Recipe
from onnx_rewrite.backends.releases import Release
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.schema import SOFTMAX_OPS
from onnx_rewrite.pipeline import repairs, verdicts
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.probe import sharing, shrinking
from onnx_rewrite.probe.sketch import Case
from onnx_rewrite.verify import oracle

FAILING = ("missed", "silent", "broken", "error")
GRADES = ("pass", "false-alarm", "flagged", "blocked", "skipped", *FAILING)
_TIMEOUT = 60


class Grade(NamedTuple):
    """pass; blocked, and not run; flagged or false-alarm, where TVM was tried despite a blocker;
    missed (TVM fails) or silent (TVM is wrong) without one; broken or error, by our rewrite;
    skipped, where nothing runs the original."""

    mark: str
    cause: str = ""
    mode: str = ""  # in which TVM failed


class _Trial(NamedTuple):
    case: Case
    record: Record
    wants: list[list[Any]]
    blocker: object
    modes: list[str]  # in which it has yet to be run


@dataclass
class Grader:
    tvm: TVMProcess
    options: Options = field(default_factory=Options)
    modes: Sequence[str] = ("vm",)  # of `tvm.modes`
    run_blocked: bool = False
    cache: Path | None = None  # of TVM's verdicts, by model and inputs
    optimise: bool = True  # whether LLVM does; TVM's own passes run either way

    def grade(self, case: Case) -> Grade:
        return self.grade_together([case])[0]

    def grade_together(self, cases: Sequence[Case]) -> list[Grade]:
        """For the fast pipeline they are rewritten as `compile` does it. The worst grade counts."""
        ways: list[tuple[Options, list[str]]] = []
        for mode in self.modes:
            options = self._options_in(mode)
            if (modes := next((m for other, m in ways if other == options), None)) is None:
                ways.append((options, modes := []))
            modes.append(mode)
        graders = [replace(self, options=options, modes=modes) for options, modes in ways] or [self]
        every = zip(*(grader._grade_alike(cases) for grader in graders), strict=True)
        return [next((g for g in grades if g.mark in FAILING), grades[0]) for grades in every]

    def _options_in(self, mode: str) -> Options:
        how = MODES[self.tvm.importer][mode]
        release = Release(self.tvm.importer, self.tvm.version, how.device_kind)
        is_fast = how.pipeline == "fast"
        return Recipe(release, "fast").options(self.options) if is_fast else self.options

    def _grade_alike(self, cases: Sequence[Case]) -> list[Grade]:
        """Those that can share a build do. A case that fails there is judged by its own."""
        prepared = [self._prepare(case) for case in cases]
        trials = [t for t in prepared if isinstance(t, _Trial) and not t.blocker and not self.cache]
        for mode in self.modes:
            self._clear([trial for trial in trials if mode in trial.modes], mode)
        return [each if isinstance(each, Grade) else self._judge(each) for each in prepared]

    def _prepare(self, case: Case) -> _Trial | Grade:
        """A grade, where that takes no TVM."""
        try:
            wants, by_runtime = oracle.answers(case.model, case.feeds)
        except oracle.NoAnswer as refusal:
            return Grade("skipped", str(refusal))
        is_old = case.model.opset_import[0].version < 13
        if (
            not by_runtime
            and is_old
            and any(n.op_type in SOFTMAX_OPS for n in case.model.graph.node)
        ):
            return Grade("skipped", "onnx.reference does not flatten as this version does")
        _declare_outputs(case.model, wants)
        try:
            record = rewrite_model(case.model, self.options_for(case))
            harm = self._harm(case, record, wants, by_runtime)
        except Exception as error:
            return Grade("error", f"{type(error).__name__}: {error}")
        if harm:
            return Grade("broken", harm)
        blocker = next((b for b in record.blockers if self.tvm.importer in b.importers), None)
        if blocker and not self.run_blocked:
            return Grade("blocked", str(blocker))
        modes = list(self.modes)
        if {"build", "fast-build"} & set(modes) and verdicts.needs_vm(record.model):
            modes = [mode for mode in modes if MODES[self.tvm.importer][mode].executor != "graph"]
        if "unfrozen" in modes and verdicts.needs_frozen_weights(record.model):
            modes.remove("unfrozen")
        if {"vm", "unfrozen"} <= set(modes) and not record.proto.graph.initializer:
            modes.remove("unfrozen")  # with no weights the two are one
        return _Trial(case, record, wants, blocker, modes)

    def _clear(self, trials: Sequence[_Trial], mode: str) -> None:
        """Strike the mode off for those that are right in a shared build."""
        parts = [(trial.record.proto, trial.case.feeds) for trial in trials]
        run = partial(self.tvm.run, mode=mode, timeout=_TIMEOUT, optimise=self.optimise)
        for index, gots in sharing.run_together(parts, run).items():
            trial = trials[index]
            if not gots or not _difference(gots, trial.wants, trial.case):
                trial.modes.remove(mode)

    def _judge(self, trial: _Trial) -> Grade:
        stage, cause, mode = self._in_tvm(trial)
        if trial.blocker:
            return Grade(
                "flagged" if stage else "false-alarm", f"{stage} {cause} | {trial.blocker}"
            )
        if not stage:
            return Grade("pass")
        return Grade("silent" if stage == "wrong" else "missed", cause, mode)

    def shrink(self, case: Case, grade: Grade) -> tuple[Case, Grade]:
        """The smallest part of a case that gets this grade too, with its own cause."""
        alone = replace(self, modes=[grade.mode] if grade.mode else self.modes)
        grades = [grade]

        def fails(part: Case) -> bool:
            found = alone.grade(part)
            if found.mark == grade.mark:
                grades.append(found)
            return found.mark == grade.mark

        return shrinking.shrink(case, fails), grades[-1]

    def options_for(self, case: Case) -> Options:
        """A declared dim of 0 means unknown, so an empty input has to be pinned."""
        empty = {name: a.shape for name, a in case.feeds[0].items() if not a.size}
        pins = empty if len(case.feeds) == 1 else {}
        return replace(self.options, shapes=pins)

    def _harm(self, case: Case, record: Record, wants: list[list[Any]], by_runtime: bool) -> str:
        if all(step.rule == repairs.DECLARE.name for step in record.trace):
            return ""
        try:
            onnx.checker.check_model(record.proto)
        except onnx.checker.ValidationError as error:
            return "invalid: " + " ".join(str(error).split())
        again = rewrite_model(record.proto, self.options_for(case))
        if again.trace or again.proto != record.proto:
            return f"a second rewrite changes it: {[step.rule for step in again.trace]}"
        try:
            gots = oracle.in_onnxruntime(record.proto, case.feeds)
        except oracle.NoAnswer as refusal:
            return f"onnxruntime refuses the result: {refusal}" if by_runtime else ""
        return _difference(gots, wants, case)

    def _in_tvm(self, trial: _Trial) -> tuple[str, str, str]:
        """The stage that failed, or "wrong", the cause and the mode; all empty if it is right."""
        case, wants, content = trial.case, trial.wants, trial.record.proto.SerializeToString()
        for mode in trial.modes:
            entry = self._cache_entry(case, content, mode, wants)
            if entry and entry.is_file():
                stage, cause = json.loads(entry.read_text())
            else:
                run = self.tvm.run(content, case.feeds, mode, _TIMEOUT, optimise=self.optimise)
                # A mode that only compiles gives no outputs.
                cause = _difference(run.outputs, wants, case) if run.outputs else run.cause
                stage = run.stage or ("wrong" if cause else "")
                if entry and "no answer" not in cause:
                    entry.write_text(json.dumps([stage, cause]))
            if stage:
                return stage, f"{stage} ({mode}): {cause}", mode
        return "", "", ""

    def _cache_entry(
        self, case: Case, content: bytes, mode: str, wants: list[list[Any]]
    ) -> Path | None:
        if self.cache is None:
            return None
        build = f"{self.tvm.python} {self.tvm.version} {mode}{'' if self.optimise else ' quick'}"
        digest = hashlib.sha256(content + build.encode())
        for arrays in (*(feeds.values() for feeds in case.feeds), *wants):
            for array in arrays:
                digest.update(array.tobytes())
        self.cache.mkdir(parents=True, exist_ok=True)
        return self.cache / f"{digest.hexdigest()[:32]}.{case.steps}"


def _difference(gots: list[list[Any]], wants: list[list[Any]], case: Case) -> str:
    found = (oracle.mismatch(*pair, steps=case.steps) for pair in zip(gots, wants, strict=True))
    return next(filter(None, found), "")


def _declare_outputs(model: onnx.ModelProto, wants: list[list[Any]]) -> None:
    for info, array in zip(model.graph.output, wants[0], strict=True):
        if not info.HasField("type"):
            code = dtypes.CODES[array.dtype.name]
            info.CopyFrom(onnx.helper.make_tensor_value_info(info.name, code, [None] * array.ndim))
