"""From a model to a library: meet the user's TVM, rewrite for it, and build."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path

from onnx_rewrite.backends import gate
from onnx_rewrite.backends.process import TVMProcess
from onnx_rewrite.backends.releases import Release
from onnx_rewrite.base.errors import SaveError, TVMError
from onnx_rewrite.compile.build import Build
from onnx_rewrite.compile.jobs import Jobs
from onnx_rewrite.compile.outputs import Compiled, Files
from onnx_rewrite.compile.settings import Settings
from onnx_rewrite.engine import rulesets
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record

_FORCE = "nothing was built, but --force would try"


def compile_model(
    rewrite: Callable[[Options], Record], options: Options, path: Path, settings: Settings,
    status: Callable[[str], None],
) -> Compiled:  # fmt: skip
    """`rewrite` rewrites the model with the options that it is given."""
    files = Files.beside(path)
    status("starting TVM")
    try:
        tvm = TVMProcess(settings.tvm_python, will_tune=bool(settings.tune))
    except TVMError:
        _refuse_what_no_tvm_takes(rewrite(options), settings)
        raise
    with tvm, tempfile.TemporaryDirectory(prefix="onnx-rewrite-") as scratch:
        try:
            jobs = Jobs(tvm, settings, files, Path(scratch), status)
            release = Release(tvm.importer, tvm.version, jobs.machine.device_kind)
            options = dataclasses.replace(options, target=release.refine(options.target))
            is_fast = settings.pipeline != "stock" and jobs.machine.has_schedules
            record = rewrite(
                _with_fusions(options) if is_fast and tvm.importer == "relax" else options
            )
            files.refuse_input(record)
            if not settings.force:
                gate.refuse_blockers(record, release, _FORCE)
            jobs.notes += filter(None, [release.warning(record.targets)])
            compiled = Build(record, files, settings, jobs).run()
        except OSError as error:
            raise SaveError(f"cannot work in {scratch}: {error.strerror or error}") from None
    compiled.blockers = gate.blockers(record, release) if settings.force else []
    return compiled


def _with_fusions(options: Options) -> Options:
    """Our schedules know the standard ops. Whoever leaves the default rules out gets no more."""
    rules = rulesets.split(options.rules)
    if "default" not in rules or "fuse" in rules:
        return options
    rules.insert(rules.index("default"), "fuse")
    return dataclasses.replace(options, rules=rules)


def _refuse_what_no_tvm_takes(record: Record, settings: Settings) -> None:
    """Getting a TVM would not help, so this is the thing to say."""
    blocked = {importer for blocker in record.blockers for importer in blocker.importers}
    if not settings.force and blocked >= {"relay", "relax"}:
        raise gate.blocked(record.blockers, "TVM", _FORCE) from None
