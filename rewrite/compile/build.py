"""From a result to a library: build, check, tune, check again, and keep the faster."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from onnx_rewrite.backends import gate
from onnx_rewrite.backends.process import JobError, TVMProcess, saved_arrays
from onnx_rewrite.base import text
from onnx_rewrite.base.errors import SaveError, TVMError, UsageError
from onnx_rewrite.compile import outputs
from onnx_rewrite.compile.outputs import Compiled, Files, Tuning
from onnx_rewrite.compile.reference import Reference
from onnx_rewrite.graph import skeleton
from onnx_rewrite.pipeline import options, verdicts
from onnx_rewrite.storage.save import save
from onnx_rewrite.verify.compare import Comparison

if TYPE_CHECKING:
    from onnx_rewrite.pipeline.record import Record

PathLike = str | os.PathLike[str]
_FORCE = "nothing was built, but --force would try"
_DROPPED = (0, 1, 8)


class WrongLibraryError(TVMError):
    """The library does not compute what the model does."""


@dataclass(frozen=True)
class Settings:
    """The options of `compile`, in the command and in the library; see `docs/compile.md`."""

    tvm_target: str | None = None
    tvm_python: PathLike | None = None
    cc: str | None = None
    tune: int = 0
    tuning_log: PathLike | None = None
    jobs: int | None = None
    rpc_tracker: str | None = None
    rpc_key: str | None = None
    inputs: PathLike | None = None
    rtol: float | None = None
    atol: float | None = None
    force: bool = False

    def __post_init__(self) -> None:
        options.size(self.tune, "the trials to tune for")
        if self.jobs is not None and not options.size(self.jobs, "the number of jobs"):
            raise UsageError("the number of jobs must be at least 1")
        if not all(limit is None or 0 <= limit < np.inf for limit in (self.rtol, self.atol)):
            raise UsageError("a tolerance is a finite number, and not negative")
        if self.tuning_log is not None and not self.tune and not os.path.exists(self.tuning_log):
            raise UsageError(f"there is no tuning log {self.tuning_log}; --tune makes one")
        self.tracker()

    def tracker(self) -> tuple[str, int, str] | None:
        if not (self.rpc_tracker or self.rpc_key):
            return None
        if not (self.rpc_tracker and self.rpc_key):
            raise UsageError("--rpc-tracker and --rpc-key go together")
        host, _, port = self.rpc_tracker.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            raise UsageError(f"--rpc-tracker takes HOST:PORT, not {self.rpc_tracker!r}")
        return host.strip("[]"), int(port), self.rpc_key


def compile_record(
    record: Record, path: Path, settings: Settings, status: Callable[[str], None]
) -> Compiled:
    files = Files.beside(path, record)
    everyone = ("relay", "relax")
    if not settings.force and all(any(i in b.importers for b in record.blockers) for i in everyone):
        raise gate.blocked(record.blockers, "TVM", _FORCE)
    status("starting TVM")
    with (
        TVMProcess(settings.tvm_python, bool(settings.tune)) as tvm,
        tempfile.TemporaryDirectory(prefix="onnx-rewrite-") as scratch,
    ):
        if not settings.force:
            gate.refuse_blockers(record, tvm.importer, _FORCE)
        try:
            return _Build(record, files, settings, tvm, Path(scratch), status).run()
        except OSError as error:
            raise SaveError(f"cannot work in {scratch}: {error.strerror or error}") from None


class _Build:
    def __init__(
        self, record: Record, files: Files, settings: Settings, tvm: TVMProcess,
        scratch: Path, status: Callable[[str], None],
    ) -> None:  # fmt: skip
        self.record, self.files, self.settings = record, files, settings
        self.tvm, self.importer, self.scratch, self.status = tvm, tvm.importer, scratch, status
        self.notes: list[str] = []
        self.reference = Reference(record, settings.inputs, settings.rtol, settings.atol)
        self.weights = outputs.weights_apart(record)
        self.untuned, self.tuned = (
            scratch / f"{name}{files.library.suffix}" for name in ("untuned", "tuned")
        )
        self.executor = "relax_vm"
        if self.importer == "relay":
            self.executor = "relay_vm" if verdicts.needs_vm(record.model) else "graph"
        self.log = self._log()
        self.common: dict[str, Any] = {
            "scratch": str(scratch),
            "pipeline": "stock",
            "model": str(scratch / "model.onnx"),
            "weights": str(scratch / "weights.npz") if self.weights else None,
            "executor": self.executor,
            "target": settings.tvm_target,
            "cc": settings.cc,
            "tracker": settings.tracker(),
            "trials": int(settings.tune),
            "log": self.log and str(self.log),
            "jobs": int(settings.jobs or os.cpu_count() or 1),
        }

    def _log(self) -> Path | None:
        settings, library = self.settings, self.files.library
        if settings.tuning_log is None:
            ending = ".tuning" if self.importer == "relax" else ".tuning.json"
            return library.with_name(library.name + ending) if settings.tune else None
        log = Path(settings.tuning_log)
        if os.path.realpath(log) in map(os.path.realpath, self.files):
            raise UsageError(f"the tuning log cannot be {log}, which goes with the library")
        if not log.parent.is_dir():
            raise SaveError(f"cannot write {log}: the folder {log.parent} does not exist")
        return log

    def run(self) -> Compiled:
        self._write_model()
        built = self._do("survey", library=str(self.untuned))
        built |= self._do("build", library=str(self.untuned))
        self.common["inputs"] = built["inputs"]
        made = Compiled([], self.importer, self.tvm.version, built["target"], notes=self.notes)
        if why := built["out_of_reach"]:
            made.is_cross, made.checks = True, [f"the library was not run, as {why}"]
        else:
            self._check_untuned(made)
        if self.log:
            self._tune(made, self.log)
        if made.latency:
            self.status("timing onnxruntime")
            if (seconds := self.reference.seconds(self.scratch)) is not None:
                made.latency["onnxruntime"] = seconds
        self._deliver(made, built["inputs"])
        return made

    def _do(self, what: str, **details: Any) -> dict[str, Any]:
        def listen(message: dict[str, Any]) -> None:
            if "status" in message:
                self.status(message["status"])
            if "note" in message:
                self.notes.append(message["note"])

        return self.tvm.do(self.common | details | {"do": what}, listen)

    def _write_model(self) -> None:
        self.status("writing the model for TVM")
        model, path = self.record.model, self.scratch / "model.onnx"
        if self.weights:
            path.write_bytes(skeleton.with_inputs_for(model, self.weights).SerializeToString())
            outputs.write_weights(list(self.weights.values()), self.scratch / "weights.npz")
        else:
            save(model, self.record.loaded, path)

    def _check_untuned(self, made: Compiled) -> None:
        self.status("running onnxruntime")
        self.reference.compute()
        if not self.reference.feeds:
            made.checks = [f"the library was not run, as {self.reference.gap}"]
            return
        try:
            comparisons, (seconds,) = self._run([self.untuned])
        except JobError as error:
            if error.stage != "run":
                raise
            if "SIGILL" in error.cause and self.settings.tvm_target:
                made.is_cross = True
                made.checks = ["the library was not run, as this CPU lacks its instructions"]
            elif not self.reference.answers[0]:  # nothing shows that the inputs were valid
                made.checks = [f"{self.reference.gap}, and {error}"]
            else:
                raise WrongLibraryError(f"{error}; nothing was written") from None
            return
        if wrong := _problems(comparisons):
            raise WrongLibraryError(
                f"the library differs from {self.reference.subject} in onnxruntime, so nothing was "
                f"written: {wrong}; `onnx-rewrite verify --in-tvm` finds the node"
            )
        made.latency["untuned"] = seconds
        self._note_checks(made, comparisons)

    def _note_checks(self, made: Compiled, comparisons: list[Comparison]) -> None:
        gap, subject = self.reference.gap, self.reference.subject
        made.verified = not gap and not any(comparison.vacuous for comparison in comparisons)
        made.checks = [f"{c.name} against {subject}: {c}" for c in comparisons]
        made.checks += [f"not compared: {gap}"] if gap else []

    def _run(self, libraries: list[Path]) -> tuple[list[Comparison], list[float]]:
        """How the last library's answers compare, and the latency of each."""
        names, paths = gate.input_names(self.record), []
        for number, feeds in enumerate(self.reference.feeds):
            paths.append(str(self.scratch / f"inputs{number}.npz"))
            np.savez(paths[-1], *(feeds[name] for name in names))
        answer = self._do("run", libraries=list(map(str, libraries)), feeds=paths)
        runs = [saved_arrays(f"{libraries[-1]}.{number}.npz") for number in range(len(paths))]
        return self.reference.compare(runs), answer["seconds"]

    def _tune(self, made: Compiled, log: Path) -> None:
        if self.settings.tune and not made.latency:  # nothing could show that it had helped
            raise TVMError(f"cannot tune: {made.checks[0]}")
        try:
            made.tuning = Tuning(log=log, **self._do("tune", library=str(self.tuned), drop=0))
            why = self._against_tuned(made) if made.tuning.covered else "the log covers no task"
        except JobError as error:
            if self.settings.tune and not (error.partial or made.tuning):
                raise TVMError(f"{error}{_advice(error, self.importer)}") from None
            made.tuning = (
                made.tuning or (error.partial and Tuning(log=log, **error.partial)) or None
            )
            why = f"with the log, {error}"
        made.is_tuned = not why
        if why:
            made.notes.append(f"the library is the untuned one: {why}")

    def _against_tuned(self, made: Compiled) -> str:
        """What speaks against handing over the tuned library; empty if nothing does."""
        if not made.latency:
            made.notes.append("the log was applied, but its gain could not be measured here")
            return ""
        # The tuners time a schedule and never check it, and TVM miscompiles a few.
        for drop in _DROPPED:
            if drop:
                self._do("tune", library=str(self.tuned), drop=drop, trials=0)
            comparisons, (untuned, tuned) = self._run([self.untuned, self.tuned])
            if not (wrong := _problems(comparisons)):
                break
        else:
            return f"the tuned one is wrong: {wrong}"
        if drop:
            made.notes.append(
                "the log's best schedules gave wrong answers, so the tuned library was built "
                f"without the {drop} fastest of each task"
            )
        made.latency = {"untuned": untuned, "tuned": tuned}
        if tuned >= untuned:
            return "the tuned one is no faster; more trials may help"
        self._note_checks(made, comparisons)
        return ""

    def _deliver(self, made: Compiled, names: list[str]) -> None:
        files, weights = self.files, self.files.weights if self.weights else None
        self.status(f"writing {files.library}")
        copies = {files.library: self.tuned if made.is_tuned else self.untuned}
        if weights:
            copies[weights] = self.scratch / "weights.npz"
        texts = {
            files.manifest: outputs.manifest(self.record, made, self.executor, names, weights),
            files.trace: self.record.trace.to_json(),
        }
        outputs.deliver(copies, texts)
        made.files = [*copies, *texts]


def _problems(comparisons: list[Comparison]) -> str:
    return text.listing((f"{c.name}: {c.problem}" for c in comparisons if c.problem), 2)


def _advice(error: JobError, importer: str) -> str:
    if importer == "relax" and "SIGSEGV" in error.cause:
        return "; MetaSchedule does so with apache-tvm-ffi 0.1.16, and works with 0.1.14.post0"
    return ""
