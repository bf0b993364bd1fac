"""A TVM in a process of its own, perhaps of another Python: the client of `tvm_side/server.py`."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.backends.modes import MODES
from onnx_rewrite.base.errors import TVMError, UsageError
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.tvm_side import records
from onnx_rewrite.tvm_side.records import Attempt, Counts, Job, Platform, Result, Source

GET_RELAX = "for Relax, run `pip install 'apache-tvm>=0.27'`, or install our extra `tvm`"
GET_RELAY = (
    "Relay was removed in TVM 0.20: use your vendor's SDK or build Apache TVM v0.19.0; to try it "
    "quickly, on Python 3.10: "
    "pip install hhb-tvm==3.2.3 onnx==1.16.2 'numpy<2' tqdm tflite packaging"
)
# Loads our folder as a bare package, so that no path of ours joins the other Python's.
_START = """
import importlib, sys, types
sys.path[:] = filter(None, sys.path)
sys.modules["onnx_rewrite_in_tvm"] = package = types.ModuleType("onnx_rewrite_in_tvm")
package.__path__ = [sys.argv[1]]
server = importlib.import_module("onnx_rewrite_in_tvm.tvm_side.server")
server.main(sys.argv[2] == "True", sys.argv[3])
"""
_FAILURES = {
    "": "failed",
    "import": "cannot import the model",
    "compile": "cannot build the model",
    "tune": "cannot tune the model",
    "run": "cannot run the library",
}
_WITHOUT_LAST_WORDS = ("SIGSEGV", "SIGKILL", "SIGILL")

Listener = Callable[[dict[str, Any]], None]


class JobError(TVMError):
    def __init__(self, stage: str, cause: str, partial: Counts | None = None) -> None:
        super().__init__(f"TVM {_FAILURES[stage]}: {cause}")
        self.stage, self.cause, self.partial = stage, cause, partial


class Run(NamedTuple):
    """The outputs for each set of inputs, or the stage that failed: import, compile or run."""

    outputs: list[list[Array]]
    stage: str = ""
    cause: str = ""


class TVMProcess:
    def __init__(
        self, python: str | os.PathLike[str] | None = None, will_tune: bool = False
    ) -> None:
        self.python, self._will_tune = os.fspath(python or sys.executable), will_tune
        self._folder = tempfile.TemporaryDirectory(prefix="onnx-rewrite-")
        self.folder = Path(self._folder.name)  # it goes with this process, however that ends
        self._output = self.folder / "output"
        self._child: subprocess.Popen[str] | None = None
        try:
            hello = self._start()
        except BaseException:
            self.close()
            raise
        self.importer: str = hello["importer"]
        self.version: str = hello["version"]
        self.modes = tuple(MODES[self.importer])

    def __enter__(self) -> TVMProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop()
        self._folder.cleanup()

    def do(self, job: Job[Result], listener: Listener | None = None) -> Result:
        """The listener gets each message on the way."""
        if self._child is None:
            self._start()
        assert self._child is not None
        self._output.write_bytes(b"")
        with suppress(BrokenPipeError):
            print(records.encode(job), file=self._child.stdin, flush=True)
        result: Result = self._listen(listener, job.timeout if isinstance(job, Attempt) else None)
        return result

    def run(
        self,
        model: Path | bytes,
        feeds: Sequence[Mapping[str, Array]],
        mode: str = "vm",
        timeout: int = 600,
        only_import: bool = False,
        optimise: bool = True,
        target: str | None = None,
    ) -> Run:
        """Compile once, and run on each set of inputs.

        `mode` is one of `self.modes`. One that only compiles gives no outputs. Without
        `optimise`, LLVM builds a library at -O0, which is quicker; TVM's own passes stay the same.
        `target` is TVM's, in place of the mode's.
        """
        how, library = MODES[self.importer][mode], None
        target, until = target or how.target, "import" if only_import else how.until
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            if not optimise and target.startswith("llvm"):
                target, library = f"{target} -opt-level=0", f"{scratch}/model.so"
            path = model if isinstance(model, Path) else Path(scratch, "model.onnx")
            if isinstance(model, bytes):
                path.write_bytes(model)
            runs = []
            for i, arrays in enumerate(feeds if until == "run" else ()):
                runs.append((list(arrays), f"{scratch}/in{i}.npz", f"{scratch}/out{i}.npz"))
                np.savez(runs[-1][1], *arrays.values())
            source = Source(str(path.absolute()), how.executor, how.pipeline, how.unfrozen)
            try:
                self.do(Attempt(Platform(target), source, until, timeout, library, runs))
            except JobError as error:
                if not error.stage:
                    raise
                return Run([], error.stage, error.cause)
            return Run([saved_arrays(destination) for _, _, destination in runs])

    def _start(self) -> Any:
        package = Path(__file__).parents[1]
        try:
            with self._output.open("ab") as output:
                self._child = subprocess.Popen(
                    [self.python, "-c", _START, package, str(self._will_tune), self.folder],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=output,
                    text=True,
                    env=os.environ | {"TMPDIR": self._folder.name},
                    start_new_session=True,  # so that its jobs and their builders end with it
                )
            return self._listen(None, None)
        except OSError as error:
            raise TVMError(f"cannot start the Python {self.python}: {error.strerror}") from None
        except JobError as error:
            lack = "has no TVM" if "No module named 'tvm'" in error.cause else "cannot start TVM"
            raise TVMError(
                f"{self.python} {lack}: it cannot import TVM and onnx ({error.cause}); name a "
                f"Python that can with --tvm-python; {GET_RELAX}. {GET_RELAY}"
            ) from None

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL) if hasattr(os, "killpg") else child.kill()
            child.communicate()

    def _listen(self, listener: Listener | None, timeout: int | None) -> Any:
        start, heard = time.monotonic(), self._messages(listener)
        stage = heard.get("stage", "")
        if "result" in heard:
            return heard["result"]
        if "refusal" in heard:
            raise (TVMError if stage == "tune" else UsageError)(heard["refusal"])
        is_late = timeout and time.monotonic() - start >= timeout
        cause = f"no answer in {timeout} s" if is_late else self._crash(heard["ended"])
        raise JobError(stage, heard.get("error", cause), heard.get("partial"))

    def _messages(self, listener: Listener | None) -> dict[str, Any]:
        """The last value of each field, up to the job's end."""
        assert self._child is not None and self._child.stdout is not None
        heard: dict[str, Any] = {}
        try:
            for line in self._child.stdout:
                if not line.startswith('{"'):  # a vendor's Python may greet us
                    continue
                heard |= (message := records.decode(line))
                if "ended" in message:
                    return heard
                if listener:
                    listener(message)
            return heard | {"ended": self._child.wait()}
        finally:
            if "ended" not in heard:  # the server is gone, or we were interrupted
                self._stop()

    def _crash(self, code: int) -> str:
        ending = signal.Signals(-code).name if code < 0 else ""
        how = f"it was ended by {ending}" if ending else "it exited"
        output = self._output.read_text(errors="replace").strip()
        has_last_words = output and ending not in _WITHOUT_LAST_WORDS
        return f"{how}: {output.splitlines()[-1].strip()[:300]}" if has_last_words else how


def saved_arrays(path: str) -> list[Array]:
    with np.load(path) as data:
        return [data[f"arr_{i}"] for i in range(len(data.files))]
