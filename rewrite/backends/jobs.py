"""Start the jobs of `tvm_side/`, each in a process of its own, because TVM may abort."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from onnx_rewrite.backends.process import GET_RELAX, GET_RELAY
from onnx_rewrite.base.errors import TVMError, UsageError

# Loads this folder as a package by itself, so that no path of ours joins the other Python's.
_START = """
import importlib, sys, types
sys.path[:] = filter(None, sys.path)
sys.modules["onnx_rewrite_tvm_side"] = package = types.ModuleType("onnx_rewrite_tvm_side")
package.__path__ = [sys.argv[1]]
importlib.import_module("onnx_rewrite_tvm_side.main").main()
"""
_FIND = """
import importlib.util, os, sys
sys.path[:] = filter(None, sys.path)
spec = importlib.util.find_spec("tvm")
folders = spec and spec.submodule_search_locations or []
print(*[n for n in ("relay", "relax") for f in folders if os.path.isdir(os.path.join(f, n))])
"""
_FAILURES = {
    "": "cannot be started",
    "start": "failed",
    "import": "cannot import the model",
    "build": "cannot build the model",
    "tune": "cannot tune the model",
    "run": "cannot run the library",
}


class JobError(TVMError):
    def __init__(self, stage: str, cause: str, partial: dict[str, Any] | None = None) -> None:
        super().__init__(f"TVM {_FAILURES[stage]}: {cause}")
        self.stage, self.cause, self.partial = stage, cause, partial


def importer_of(python: str) -> str:
    """Told from TVM's files, without starting it."""
    try:
        found = subprocess.run(
            [python, "-c", _FIND], stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise TVMError(f"cannot start the Python {python}: {error.strerror}") from None
    for importer in ("relay", "relax"):
        if importer.encode() in found.stdout.split():
            return importer
    raise TVMError(
        f"{python} has no TVM; name a Python that has with --tvm-python; {GET_RELAX}. {GET_RELAY}"
    )


class Jobs:
    """`common` goes into every job."""

    def __init__(
        self, python: str | None, scratch: Path, status: Callable[[str], None], **common: Any
    ) -> None:
        self.python, self.scratch, self.status = python or sys.executable, scratch, status
        self.common = common | {"scratch": str(scratch)}
        self.notes: list[str] = []

    def do(self, what: str, **details: Any) -> dict[str, Any]:
        with (self.scratch / "output").open("wb") as output:
            child = subprocess.Popen(
                [self.python, "-c", _START, str(Path(__file__).parents[1] / "tvm_side")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                text=True,
                env=os.environ | {"TMPDIR": str(self.scratch)},
                start_new_session=True,  # so that its builders and runners end with it
            )
        try:
            with suppress(BrokenPipeError):
                job = self.common | details | {"do": what}
                print(json.dumps(job), file=child.stdin, flush=True)
            return self._listen(child)
        finally:
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            child.communicate()

    def _listen(self, child: subprocess.Popen[str]) -> dict[str, Any]:
        stage, partial = "", None
        for line in child.stdout or ():
            try:
                message = dict(json.loads(line))
            except (ValueError, TypeError):  # a vendor's Python may greet us
                continue
            stage, partial = message.get("stage", stage), message.get("partial", partial)
            if "status" in message:
                self.status(message["status"])
            if "note" in message:
                self.notes.append(message["note"])
            if "result" in message:
                return dict(message["result"])
            if "refusal" in message:
                raise (TVMError if stage == "tune" else UsageError)(message["refusal"])
            if "error" in message:
                raise JobError(stage, message["error"], partial)
        raise JobError(stage, self._crash(child.wait()), partial)

    def _crash(self, code: int) -> str:
        how = f"it was ended by {signal.Signals(-code).name}" if code < 0 else "it exited"
        output = (self.scratch / "output").read_text(errors="replace").strip()
        has_last_words = output and code not in (-signal.SIGSEGV, -signal.SIGKILL, -signal.SIGILL)
        return f"{how}: {output.splitlines()[-1].strip()[:300]}" if has_last_words else how
