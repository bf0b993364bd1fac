"""The jobs of one `compile` in TVM, with what they all have in common."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_rewrite.backends.process import TVMProcess
from onnx_rewrite.base.errors import SaveError, UsageError
from onnx_rewrite.compile.outputs import Compiled, Files
from onnx_rewrite.compile.settings import Settings
from onnx_rewrite.pipeline import options
from onnx_rewrite.tvm_side.records import BuildRuntime, Job, Platform, Result, Survey


class Jobs:
    def __init__(
        self, tvm: TVMProcess, settings: Settings, files: Files, status: Callable[[str], None]
    ) -> None:
        self.tvm, self.status = tvm, status
        self.notes: list[str] = []
        self._is_linked = files.library.suffix != ".tar"
        self.log = _tuning_log(settings, files, tvm.importer)
        named = options.names(settings.cpus)
        has_choice = (
            named or settings.tvm_target or settings.rpc_tracker or settings.pipeline == "stock"
        )
        asked = Platform(settings.tvm_target, settings.cc, settings.tracker(), named)
        log = str(self.log) if self.log else None
        self.machine = self.do(
            Survey(
                asked if has_choice else replace(asked, cpus=None),
                str(files.library),
                int(settings.tune),
                log,
            )
        )
        self.platform = replace(asked, cpus=self.machine.cpus)
        # TVM's own pipeline may pick instructions that only the best CPU has.
        self.stock_platform = asked

    @functools.cached_property
    def runtime(self) -> str | None:
        """What InferenceSession runs the library with, if that can be built."""
        path = str(self.tvm.folder / "runtime.so")
        return path if self._is_linked and self.do(BuildRuntime(self.platform, path)) else None

    def describe(self) -> Compiled:
        """What is known before anything is built."""
        return Compiled(
            [], self.tvm.importer, self.tvm.version, self.machine.target, notes=self.notes
        )

    def do(self, job: Job[Result]) -> Result:
        return self.tvm.do(job, self._listen)

    def _listen(self, message: dict[str, Any]) -> None:
        if "status" in message:
            self.status(message["status"])
        if "note" in message and message["note"] not in self.notes:
            self.notes.append(message["note"])


def _tuning_log(settings: Settings, files: Files, importer: str) -> Path | None:
    if settings.tuning_log is None:
        ending = ".tuning" if importer == "relax" else ".tuning.json"
        return files.library.with_name(files.library.name + ending) if settings.tune else None
    log = Path(settings.tuning_log)
    if os.path.realpath(log) in map(os.path.realpath, files):
        raise UsageError(f"the tuning log cannot be {log}, which goes with the library")
    if not log.parent.is_dir():
        raise SaveError(f"cannot write {log}: the folder {log.parent} does not exist")
    return log
