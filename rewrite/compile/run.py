"""From a model to its files: meet the user's TVM, rewrite for it, build, tune and deliver."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from onnx_rewrite.backends import gate
from onnx_rewrite.backends.process import JobError, TVMProcess
from onnx_rewrite.backends.recipe import Recipe
from onnx_rewrite.backends.releases import Release
from onnx_rewrite.base.errors import BlockedError, SaveError, TVMError, UsageError
from onnx_rewrite.compile import manifest, outputs, profile
from onnx_rewrite.compile.build import (
    Built,
    Check,
    Rewritten,
    WrongKernelError,
    WrongLibraryError,
    build,
)
from onnx_rewrite.compile.bundle import Bundle
from onnx_rewrite.compile.jobs import Jobs
from onnx_rewrite.compile.outputs import Compiled, Files, Kernel
from onnx_rewrite.compile.settings import Settings
from onnx_rewrite.compile.tuning import Tuner
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.storage import signals
from onnx_rewrite.tvm_side import records

_FORCE = "nothing was built, but --force would try"

Rewrite = Callable[[Options], Record]


def compile_model(
    rewrite: Rewrite, options: Options, path: Path | None, settings: Settings,
    status: Callable[[str], None],
) -> Compiled:  # fmt: skip
    """`rewrite` rewrites the model with the options that it is given."""
    bundle = None if settings.bundle is None else Bundle(Path(settings.bundle))
    if path is None and bundle is None:
        raise UsageError("name the library with -o, or a folder with --bundle")
    if (
        bundle
        and path
        and (path.suffix != ".so" or path.parent.resolve() == bundle.folder.resolve())
    ):
        raise UsageError(f"with --bundle, -o names a .so outside that folder, not {path}")
    files = None if path is None else Files.beside(path)
    status("starting TVM")
    with signals.unwinding():
        try:
            tvm = TVMProcess(settings.tvm_python, will_tune=bool(settings.tune))
        except TVMError:
            _refuse_what_no_tvm_takes(rewrite(options), settings)
            raise
        with tvm:
            try:
                jobs = Jobs(tvm, settings, files or _beside_bundle(settings), status)
                return _Compilation(rewrite, options, files, bundle, settings, jobs).run()
            except OSError as error:
                raise SaveError(f"cannot work in {tvm.folder}: {error.strerror or error}") from None


def _beside_bundle(settings: Settings) -> Files:
    """They are not written, but name the tuning log."""
    return Files.named(Path(f"{os.path.abspath(settings.bundle or '')}.so"))


class _Compilation:
    def __init__(
        self, rewrite: Rewrite, options: Options, files: Files | None, bundle: Bundle | None,
        settings: Settings, jobs: Jobs,
    ) -> None:  # fmt: skip
        self.rewrite, self.options = rewrite, options
        self.files, self.bundle, self.settings, self.jobs = files, bundle, settings, jobs
        self.release = Release(jobs.tvm.importer, jobs.tvm.version, jobs.machine.device_kind)

    def run(self) -> Compiled:
        jobs = self.jobs
        given = self.settings.tvm_runtime
        folder = None if given is None else os.fspath(given)
        tvm_runtime = self.bundle and jobs.do(records.FindTvmRuntime(jobs.platform, folder))
        built, check = self._untuned()
        made = jobs.describe()
        if jobs.log:
            tuner = Tuner(built, check, self.settings, jobs.log)
            tuned = tuner.better(self._to_tune(built.model))
            made.is_tuned, made.tuning, built = bool(tuned), tuner.tuning, tuned or built
            made.latency = tuner.latency
        record = built.model.record
        made.pipeline, made.is_cross = built.model.recipe.pipeline, built.is_cross
        made.verified, made.checks = built.verdict.verified, built.verdict.checks
        made.cpus = built.library.cpus
        made.unscheduled = profile.unscheduled(record, built.library)
        made.blockers = gate.blockers(record, self.release) if self.settings.force else []
        if built.was_run:
            made.latency = made.latency or check.latency({"untuned": built.library})
            made.timed_shapes = {name: a.shape for name, a in check.reference.feeds[0].items()}
        if built.was_run and check.reference.is_decoder:
            name = "tuned" if made.is_tuned else "untuned"
            made.step_latency = check.latency({name: built.library}, 1)
            made.step_shapes = {name: a.shape for name, a in check.reference.feeds[1].items()}
        if self.settings.profile:
            made.profile = self._profile(built, check)
        if (lag := profile.lag(made)) and not self.settings.rpc_tracker:
            jobs.notes.append(profile.cause_of(lag, made.profile or self._profile(built, check)))
        runtime = jobs.runtime
        if self.bundle and tvm_runtime and runtime:
            jobs.status(f"writing {self.bundle.folder}")
            about = manifest.content(record, built.library, made, self.bundle.files.library.name)
            self.bundle.deliver(built, check, about, runtime, tvm_runtime)
            made.files = [self.bundle.folder]
        if files := self.files:
            jobs.status(f"writing {files.library}")
            about = manifest.content(record, built.library, made, files.library.name, runtime)
            contents = outputs.contents(files, built.library, record, about, runtime)
            made.files[:0] = outputs.deliver(files, contents)
        return made

    def _rewritten(self, pipeline: str) -> Rewritten:
        recipe = Recipe(self.release, pipeline)
        record = self.rewrite(recipe.options(self.options))
        for files in filter(None, [self.files, self.bundle.files if self.bundle else None]):
            files.refuse_input(record)
        if not self.settings.force:
            gate.refuse_blockers(record, self.release, _FORCE)
        if (warning := self.release.warning(record.targets)) and warning not in self.jobs.notes:
            self.jobs.notes.append(warning)
        return Rewritten(record, recipe, self.settings, self.jobs)

    def _untuned(self) -> tuple[Built, Check]:
        """Right comes before fast: where our pipeline fails, TVM's own has its turn."""
        asked, notes = self.settings.pipeline, self.jobs.notes
        if asked == "fast" and not self.jobs.machine.has_schedules:
            notes.append("the stock pipeline built it, as the fast one has nothing for this target")
        if asked == "stock" or not self.jobs.machine.has_schedules:
            return self._checked(self._rewritten("stock"))
        try:
            return self._checked(self._rewritten("fast"))
        except WrongKernelError:
            raise
        except (BlockedError, JobError, WrongLibraryError) as error:
            try:
                model = self._rewritten("stock")
            except BlockedError:
                raise error from None
            why = error.cause if isinstance(error, WrongLibraryError) else error
            why = str(error.blockers[0]) if isinstance(error, BlockedError) else why
        notes.append(
            f"it fell back to the stock pipeline, which is slower: with the fast one, {why}"
        )
        return self._checked(model)

    def _checked(self, model: Rewritten) -> tuple[Built, Check]:
        check = Check(model, self.settings, self.jobs)
        return build(model, check, self.files.library.suffix if self.files else ".so"), check

    def _to_tune(self, model: Rewritten) -> Rewritten:
        is_other = self.jobs.machine.tunes_stock and model.recipe.pipeline != "stock"
        return self._rewritten("stock") if is_other else model

    def _profile(self, built: Built, check: Check) -> list[Kernel]:
        jobs = self.jobs
        if not built.was_run or self.settings.rpc_tracker:
            jobs.notes.append("there is no profile, as the library was not run on this machine")
            return []
        try:
            calls = jobs.do(records.Profile(jobs.platform, built.library, check.feeds[0]))
        except JobError as error:
            jobs.notes.append(f"there is no profile: {error.cause}")
            return []
        return profile.kernels(calls, built.model.record, built.library)


def _refuse_what_no_tvm_takes(record: Record, settings: Settings) -> None:
    """Getting a TVM would not help, so this is the thing to say."""
    blocked = {importer for blocker in record.blockers for importer in blocker.importers}
    if not settings.force and blocked >= {"relay", "relax"}:
        raise gate.blocked(record.blockers, "TVM", _FORCE) from None
