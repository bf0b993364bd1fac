"""The jobs of one `compile` in TVM, with what they all have in common."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from onnx_rewrite.backends.process import TVMProcess
from onnx_rewrite.base.errors import SaveError, UsageError
from onnx_rewrite.compile.outputs import Files
from onnx_rewrite.compile.settings import Settings


class Machine(NamedTuple):
    """The one that the library is for."""

    target: str
    device_kind: str
    out_of_reach: str  # why nothing can be run on it
    has_schedules: bool  # of ours


class Jobs:
    def __init__(
        self, tvm: TVMProcess, settings: Settings, files: Files, scratch: Path,
        status: Callable[[str], None],
    ) -> None:  # fmt: skip
        self.tvm, self.scratch, self.status = tvm, scratch, status
        self.notes: list[str] = []
        self.log = _tuning_log(settings, files, tvm.importer)
        self.common: dict[str, Any] = {
            "scratch": str(scratch),
            "target": settings.tvm_target,
            "cc": settings.cc,
            "tracker": settings.tracker(),
            "trials": int(settings.tune),
            "log": self.log and str(self.log),
            "jobs": int(settings.jobs or os.cpu_count() or 1),
        }
        self.machine = Machine(**self.do("survey", library=str(files.library)))

    def do(self, what: str, **details: Any) -> dict[str, Any]:
        return self.tvm.do(self.common | details | {"do": what}, self._listen)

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
