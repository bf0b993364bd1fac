"""From a rewritten model to its files: build, check, tune, check again, and keep the faster."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from onnx_rewrite.backends import gate
from onnx_rewrite.backends.process import JobError, saved_arrays
from onnx_rewrite.base.errors import TVMError
from onnx_rewrite.compile import outputs, profile
from onnx_rewrite.compile.jobs import Jobs
from onnx_rewrite.compile.outputs import Compiled, Files, Tuning
from onnx_rewrite.compile.reference import Reference, Verdict
from onnx_rewrite.compile.settings import Settings
from onnx_rewrite.graph import skeleton
from onnx_rewrite.pipeline import verdicts
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.storage.save import save

_DROPPED = (0, 1, 8)


class WrongLibraryError(TVMError):
    """The library does not compute what the model does."""

    def __init__(self, cause: str, advice: str = "", by_rule: bool = False) -> None:
        super().__init__(f"{cause}; nothing was written{advice and '; '}{advice}")
        self.cause, self.by_rule = cause, by_rule


class Build:
    def __init__(self, record: Record, files: Files, settings: Settings, jobs: Jobs) -> None:
        self.record, self.files, self.settings, self.jobs = record, files, settings, jobs
        self.scratch, self.status, tvm = jobs.scratch, jobs.status, jobs.tvm
        self.made = Compiled([], tvm.importer, tvm.version, jobs.machine.target, notes=jobs.notes)
        self.reference = Reference(record, settings.inputs, settings.rtol, settings.atol)
        self.weights = outputs.weights_apart(record)
        self.untuned, self.tuned = (
            self.scratch / f"{name}{files.library.suffix}" for name in ("untuned", "tuned")
        )
        self.executor = "relax_vm"
        if tvm.importer == "relay":
            self.executor = "relay_vm" if verdicts.needs_vm(record.model) else "graph"
        jobs.common |= {
            "model": str(self.scratch / "model.onnx"),
            "weights": str(self.scratch / "weights.npz") if self.weights else None,
            "executor": self.executor,
            "profile": settings.profile,
        }

    @property
    def library(self) -> Path:
        return self.tuned if self.made.is_tuned else self.untuned

    def run(self) -> Compiled:
        made = self.made
        self._write_model()
        if not self.jobs.machine.out_of_reach:
            self._write_inputs()
        self._build_untuned()
        if self.jobs.log:
            self._tune(self.jobs.log)
        if made.latency:
            self.status("timing onnxruntime")
            if (seconds := self.reference.seconds(self.scratch)) is not None:
                made.latency["onnxruntime"] = seconds
        if self.settings.profile:
            self._profile()
        self._deliver()
        return made

    def _write_model(self) -> None:
        self.status("writing the model for TVM")
        model, path = self.record.model, self.scratch / "model.onnx"
        if self.weights:
            path.write_bytes(skeleton.with_inputs_for(model, self.weights).SerializeToString())
            outputs.write_weights(list(self.weights.values()), self.scratch / "weights.npz")
        else:
            save(model, self.record.loaded, path)

    def _write_inputs(self) -> None:
        self.status("running onnxruntime")
        self.reference.compute()
        names, paths = gate.input_names(self.record), []
        for number, feeds in enumerate(self.reference.feeds):
            paths.append(str(self.scratch / f"inputs{number}.npz"))
            np.savez(paths[-1], *(feeds[name] for name in names))
        self.jobs.common["feeds"] = paths

    def _build_untuned(self) -> None:
        """Right comes before fast: where our pipeline fails, TVM's own has its turn."""
        machine, notes = self.jobs.machine, self.made.notes
        if self.settings.pipeline == "fast" and not machine.has_schedules:
            notes.append("the stock pipeline built it, as the fast one has nothing for this target")
        elif self.settings.pipeline != "stock" and machine.has_schedules:
            try:
                self._build_and_check("fast")
                return
            except JobError as error:
                if error.stage == "import":
                    raise
                why = f"with the fast one, {error}"
            except WrongLibraryError as error:
                if error.by_rule:
                    raise
                why = f"with the fast one, {error.cause}"
            notes.append(f"it fell back to the stock pipeline, which is slower: {why}")
        self._build_and_check("stock")

    def _build_and_check(self, pipeline: str) -> None:
        made, reference = self.made, self.reference
        made.pipeline = self.jobs.common["pipeline"] = pipeline
        self.jobs.common |= self.jobs.do("build", library=str(self.untuned))
        if why := self.jobs.machine.out_of_reach:
            made.is_cross, made.checks = True, [f"the library was not run, as {why}"]
            return
        if not reference.feeds:
            made.checks = [f"the library was not run, as {reference.gap}"]
            return
        try:
            verdict, (seconds,) = self._run([self.untuned])
        except JobError as error:
            if error.stage != "run":
                raise
            if "SIGILL" in error.cause and self.settings.tvm_target:
                made.is_cross = True
                made.checks = ["the library was not run, as this CPU lacks its instructions"]
            elif not reference.answers[0] and pipeline == "stock":  # the inputs may be invalid
                made.checks = [f"{reference.gap}, and {error}"]
            else:
                raise WrongLibraryError(str(error)) from None
            return
        if verdict.wrong:
            raise WrongLibraryError(
                f"the library differs from {reference.subject} in onnxruntime: {verdict.wrong}",
                "" if verdict.by_rule else "`onnx-rewrite verify --in-tvm` finds the node",
                verdict.by_rule,
            )
        made.latency["untuned"] = seconds
        made.verified, made.checks = verdict.verified, verdict.checks

    def _run(self, libraries: list[Path]) -> tuple[Verdict, list[float]]:
        """The verdict on the last library, and the latency of each."""
        seconds = self.jobs.do("run", libraries=list(map(str, libraries)))["seconds"]
        numbers = range(len(self.reference.feeds))
        runs = [saved_arrays(f"{libraries[-1]}.{number}.npz") for number in numbers]
        return self.reference.judge(runs), seconds

    def _tune(self, log: Path) -> None:
        made = self.made
        if self.settings.tune and not made.latency:  # nothing could show that it had helped
            raise TVMError(f"cannot tune: {made.checks[0]}")
        try:
            outcome = self.jobs.do("tune", library=str(self.tuned), drop=0)
            made.tuning = Tuning(log=log, **outcome["tuning"])
            why = outcome["not_built"] or self._against_tuned()
        except JobError as error:
            if self.settings.tune and not (error.partial or made.tuning):
                raise TVMError(f"{error}{_advice(error, made.importer)}") from None
            if error.partial and not made.tuning:
                made.tuning = Tuning(log=log, **error.partial)
            why = f"with the log, {error}"
        made.is_tuned = not why
        if why:
            made.notes.append(f"the library is the untuned one: {why}")
        else:
            made.pipeline = outcome["pipeline"]

    def _against_tuned(self) -> str:
        """What speaks against handing over the tuned library; empty if nothing does."""
        made = self.made
        if not made.latency:
            made.notes.append("the log was applied, but its gain could not be measured here")
            return ""
        # The tuners time a schedule and never check it, and TVM miscompiles a few.
        for drop in _DROPPED:
            again = drop and self.jobs.do("tune", library=str(self.tuned), drop=drop, trials=0)
            if again and again["not_built"]:
                return "the schedules that beat ours gave wrong answers"
            verdict, (untuned, tuned) = self._run([self.untuned, self.tuned])
            if not verdict.wrong:
                break
        else:
            return f"the tuned one is wrong: {verdict.wrong}"
        if drop:
            made.notes.append(
                "the log's best schedules gave wrong answers, so the tuned library was built "
                f"without the {drop} fastest of each task"
            )
        made.latency = {"untuned": untuned, "tuned": tuned}
        if tuned >= untuned:
            return "the tuned one is no faster; more trials may help"
        made.verified, made.checks = verdict.verified, verdict.checks
        return ""

    def _profile(self) -> None:
        made = self.made
        if not made.latency or self.settings.rpc_tracker:
            made.notes.append("there is no profile, as the library was not run on this machine")
            return
        try:
            calls = self.jobs.do("profile", library=str(self.library))["calls"]
        except JobError as error:
            made.notes.append(f"there is no profile: {error.cause}")
            return
        self.status("tracing the kernels back to the model")
        made.profile = profile.kernels(calls, self.record, self.reference.feeds[0])

    def _deliver(self) -> None:
        files, weights = self.files, self.files.weights if self.weights else None
        self.status(f"writing {files.library}")
        copies = {files.library: self.library}
        if weights:
            copies[weights] = self.scratch / "weights.npz"
        names = self.jobs.common["inputs"]
        texts = {
            files.manifest: outputs.manifest(self.record, self.made, self.executor, names, weights),
            files.trace: self.record.trace.to_json(),
        }
        outputs.deliver(copies, texts)
        self.made.files = [*copies, *texts]


def _advice(error: JobError, importer: str) -> str:
    if importer == "relax" and "SIGSEGV" in error.cause:
        return "; MetaSchedule does so with apache-tvm-ffi 0.1.16, and works with 0.1.14.post0"
    return ""
