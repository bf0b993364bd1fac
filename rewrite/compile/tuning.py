"""Tune, check the tuned library, and see whether it is the faster."""

from __future__ import annotations

import os
from pathlib import Path

from onnx_rewrite.backends.process import JobError
from onnx_rewrite.base.errors import TVMError
from onnx_rewrite.compile.build import Built, Check, Rewritten
from onnx_rewrite.compile.outputs import Tuning
from onnx_rewrite.compile.settings import Settings
from onnx_rewrite.tvm_side import records
from onnx_rewrite.tvm_side.records import Counts, Library

_DROPPED = (0, 1, 8)


class _NotBetter(Exception):  # noqa: N818
    """Why the untuned library is the one to hand over."""


class Tuner:
    def __init__(self, untuned: Built, check: Check, settings: Settings, log: Path) -> None:
        self.untuned, self.check, self.settings, self.log = untuned, check, settings, log
        self.jobs = check.jobs
        self.tuning: Tuning | None = None
        self.latency: dict[str, float] = {}  # of both and of onnxruntime, by turns

    def better(self, model: Rewritten) -> Built | None:
        """The tuned library, if it is right and faster. If not, a note says why."""
        if self.settings.tune and not self.untuned.was_run:  # nothing could show a gain
            raise TVMError(f"cannot tune: {self.untuned.verdict.checks[0]}")
        try:
            return self._against_untuned(model)
        except _NotBetter as reason:
            why = str(reason)
        except JobError as error:
            if self.settings.tune and not (error.partial or self.tuning):
                raise TVMError(f"{error}{_advice(error, self.jobs.tvm.importer)}") from None
            if error.partial:
                self._count(error.partial)
            why = f"with the log, {error}"
        self.jobs.notes.append(f"the library is the untuned one: {why}")
        return None

    def _count(self, counts: Counts) -> None:
        self.tuning = self.tuning or Tuning(log=self.log, **vars(counts))

    def _library(self, model: Rewritten, drop: int) -> Library:
        path = str(model.folder / f"tuned{Path(self.untuned.library.path).suffix}")
        trials, builders = 0 if drop else self.settings.tune, self.settings.jobs or os.cpu_count()
        job = records.Tune(
            self.jobs.platform, model.source, path, str(self.log), str(model.folder),
            int(trials), int(builders or 1), drop,
        )  # fmt: skip
        tuned = self.jobs.do(job)
        self._count(tuned.counts)
        if tuned.library is None:
            were_wrong = "the schedules that beat ours gave wrong answers"
            raise _NotBetter(were_wrong if drop else tuned.not_built)
        return tuned.library

    def _against_untuned(self, model: Rewritten) -> Built:
        untuned, notes = self.untuned, self.jobs.notes
        if not untuned.was_run:
            library = self._library(model, 0)
            notes.append("the log was applied, but its gain could not be measured here")
            return Built(model, library, untuned.verdict, is_cross=untuned.is_cross)
        # The tuners time a schedule and never check it, and TVM miscompiles a few.
        for drop in _DROPPED:
            library = self._library(model, drop)
            verdict = self.check.verdict(model, library)
            if not verdict.wrong:
                break
        else:
            raise _NotBetter(f"the tuned one is wrong: {verdict.wrong}")
        if drop:
            notes.append(
                "the log's best schedules gave wrong answers, so the tuned library was built "
                f"without the {drop} fastest of each task"
            )
        self.latency = self.check.latency({"untuned": untuned.library, "tuned": library})
        if self.latency["tuned"] >= self.latency["untuned"]:
            raise _NotBetter("the tuned one is no faster; more trials may help")
        return Built(model, library, verdict, was_run=True)


def _advice(error: JobError, importer: str) -> str:
    if importer == "relax" and "SIGSEGV" in error.cause:
        return "; MetaSchedule does so with apache-tvm-ffi 0.1.16, and works with 0.1.14.post0"
    return ""
