"""A TVM in a process of its own, perhaps of another Python."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.base.errors import TVMError
from onnx_rewrite.graph.tensor import Array

GET_RELAX = "for Relax, run `pip install 'apache-tvm>=0.27'`, or install our extra `tvm`"
GET_RELAY = (
    "Relay was removed in TVM 0.20: use your vendor's SDK or build Apache TVM v0.19.0; to try it "
    "quickly, on Python 3.10: "
    "pip install hhb-tvm==3.2.3 onnx==1.16.2 'numpy<2' tqdm tflite packaging"
)


class Run(NamedTuple):
    """The outputs for each set of inputs, or the stage that failed: import, compile or run."""

    outputs: list[list[Array]]
    stage: str = ""
    cause: str = ""


class TVMProcess:
    def __init__(self, python: str | os.PathLike[str] | None = None) -> None:
        self.python = os.fspath(python or sys.executable)
        try:
            self._child = subprocess.Popen(
                [self.python, str(Path(__file__).parents[1] / "tvm_side/worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,  # so that closing also ends a job that is under way
            )
        except OSError as error:
            raise TVMError(f"cannot start the Python {self.python}: {error.strerror}") from None
        hello = self._answer()
        if "error" in hello:
            self.close()
            raise TVMError(
                f"{self.python} cannot import TVM and onnx ({hello['error']}); name a Python that "
                f"can with --tvm-python; {GET_RELAX}. {GET_RELAY}"
            )
        self.importer: str = hello["importer"]
        self.version: str = hello["version"]

    def __enter__(self) -> TVMProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._child.returncode is None:
            with suppress(OSError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.communicate()

    def run(
        self,
        model: Path | bytes,
        feeds: Sequence[Mapping[str, Array]],
        mode: str = "vm",
        timeout: int = 600,
        only_import: bool = False,
    ) -> Run:
        """Compile once, and run on each set of inputs. Relay's modes: vm, build, unfrozen."""
        feeds = () if only_import else feeds
        with tempfile.TemporaryDirectory() as scratch:
            path = model if isinstance(model, Path) else Path(scratch, "model.onnx")
            if isinstance(model, bytes):
                path.write_bytes(model)
            runs = []
            for i, arrays in enumerate(feeds):
                runs.append((list(arrays), f"{scratch}/in{i}.npz", f"{scratch}/out{i}.npz"))
                np.savez(runs[-1][1], *arrays.values())
            job = {"model": str(path.absolute()), "runs": runs, "mode": mode, "timeout": timeout}
            job["only_import"] = only_import
            with suppress(BrokenPipeError):
                print(json.dumps(job), file=self._child.stdin, flush=True)
            answer = self._answer()
            if "error" in answer:
                raise TVMError(f"the TVM process failed: {answer['error']}")
            if answer["stage"] != "done":
                return Run([], answer["stage"], answer["cause"])
            return Run([_arrays(destination) for _, _, destination in runs])

    def _answer(self) -> dict[str, Any]:
        try:
            line = self._child.stdout.readline() if self._child.stdout else ""
            return dict(json.loads(line))
        except (ValueError, TypeError):
            return {"error": "it ended without an answer"}
        except BaseException:
            self.close()
            raise


def _arrays(path: str) -> list[Array]:
    with np.load(path) as data:
        return [data[f"arr_{i}"] for i in range(len(data.files))]
