"""`--bundle`: a folder that runs the library where neither TVM nor we are installed."""

from __future__ import annotations

import os
import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from onnx_rewrite.backends import gate
from onnx_rewrite.base import text
from onnx_rewrite.base.errors import SaveError, UsageError
from onnx_rewrite.compile import outputs
from onnx_rewrite.compile.build import Built, Check
from onnx_rewrite.compile.outputs import Contents, Files
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.runtime import native
from onnx_rewrite.storage import atomic
from onnx_rewrite.tvm_side.records import TvmRuntime

LIBRARY = "model.so"
_RUNTIME = "libonnx_rewrite.so"
_TEMPLATES = native.SOURCE.with_name("bundle")
_LEEWAY = 3  # times the error that the check has seen, for a CPU that rounds in another way


class Bundle:
    def __init__(self, folder: Path) -> None:
        """Refuses what can be told before any work is done."""
        self.folder, self.files = folder, Files.named(folder / LIBRARY)
        self._copies = {folder / path.name: path for path in _TEMPLATES.iterdir()}
        self._copies |= {folder / "source" / path.name: path for path in native.SOURCE.iterdir()}
        for path in native.SOURCE / "onnx_rewrite.h", native.SOURCE.with_name("session.py"):
            self._copies[folder / path.name] = path
        if not folder.is_dir():
            if os.path.lexists(folder):
                raise SaveError(f"cannot write the bundle {folder}: it is not a folder")
            atomic.check_writable(folder)
        elif any(folder.iterdir()) and not (folder / _RUNTIME).exists():
            found = text.listing(sorted(path.name for path in folder.iterdir()), 3)
            raise UsageError(f"{folder} has {found}, and is no bundle; name a new or empty folder")

    def deliver(
        self, built: Built, check: Check, manifest: str, runtime: str, tvm: TvmRuntime
    ) -> None:
        contents: Contents = {self.folder / _RUNTIME: Path(runtime), **self._copies}
        contents |= {self.folder / Path(path).name: Path(path) for path in tvm.libraries}
        contents[self.folder / "LICENSES.txt"] = tvm.licences.encode()
        contents[self.folder / "example.bin"] = _example(built, check)
        contents |= outputs.contents(self.files, built.library, built.model.record, manifest, None)
        made = [path for path in (self.folder, self.folder / "source") if not path.is_dir()]
        try:
            for path in made:
                path.mkdir()
            atomic.replace_together(contents)
        except BaseException:
            for path in filter(Path.is_dir, reversed(made)):
                path.rmdir()
            raise


def _example(built: Built, check: Check) -> bytes:
    """The inputs of the check, and onnxruntime's answers, as `example.c` reads them."""
    reference, record = check.reference, built.model.record
    if not reference.feeds:
        raise UsageError(
            f"a bundle needs inputs for its example, so give --inputs: {reference.gap}"
        )
    feeds, answers = reference.feeds[0], reference.answers[0]
    parts = [_tensor(feeds[name], 0) for name in gate.input_names(record)]
    for name in (value.name for value in record.model.graph.outputs):
        want = answers.get(name, np.zeros(0))
        parts.append(_tensor(want, _allowed(check, name, answers) if name in answers else -1))
    return b"".join(parts)


def _allowed(check: Check, name: str, answers: Mapping[str, Array]) -> float:
    by_tolerance = float(np.linalg.norm(check.reference.tolerance.allowed(answers[name])))
    return max(by_tolerance, _LEEWAY * check.errors.get(name, 0))


def _tensor(array: Array, allowed: float) -> bytes:
    head = struct.pack(f"<qqd{array.ndim}q", array.ndim, array.nbytes, allowed, *array.shape)
    return head + array.tobytes()
