"""Open whatever the user names: a bundle, a library or an ONNX model."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import TVMError, UsageError
from onnx_rewrite.runtime import native, session, tvm_files
from onnx_rewrite.serving import cache, models

_LIBRARIES = (".so", ".dylib", ".dll", ".tar")


class RequestError(UsageError, ValueError):
    """The model cannot take these inputs. A bundle's own class raises the plain ValueError."""


class LoadError(TVMError, RuntimeError):
    """The library cannot be loaded. A bundle's own class raises the plain RuntimeError."""


class _NoSecondTvm:
    """Relay's compiler has a runtime of its own, and aborts the process if it finds another."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name == "tvm":
            raise ImportError("import tvm before an InferenceSession opens a library of Relay")


class InferenceSession(session.InferenceSession):
    """onnxruntime's class, for a library, a bundle or an ONNX model; see `docs/serving.md`.

    A model, given by its path or its bytes, is compiled once into the user's cache. The other
    keywords are those of `rewrite` and of `Result.compile`.
    """

    _Refused, _Failed = RequestError, LoadError

    def __init__(
        self, path: str | os.PathLike[str] | bytes, sess_options: Any = None,
        providers: Any = None, provider_options: Any = None, *, threads: int | None = None,
        **options: Any,
    ) -> None:  # fmt: skip
        if not isinstance(path, str | os.PathLike | bytes):
            raise UsageError(f"give a path or the bytes of a model, not a {type(path).__name__}")
        if sys.platform not in native.SYSTEMS:
            raise LoadError(f"InferenceSession does not run on {sys.platform}")
        count, python = self._threads(sess_options, threads), options.get("tvm_python")
        given = path if isinstance(path, bytes) else Path(path)
        if isinstance(given, bytes) or not (given.is_dir() or given.suffix in _LIBRARIES):
            files = _tvm_files(python)
            with models.compiled(given, options, files) as library:
                self._open_compiled(library, files, count)
        elif unused := [name for name in options if name != "tvm_python"]:
            raise UsageError(f"{given} is compiled already, so it takes no {text.listing(unused)}")
        elif given.is_dir():
            self._open_bundle(os.fspath(given), count)
        else:
            self._open_compiled(given, _tvm_files(python), count)

    def _open_compiled(self, library: Path, files: list[str], threads: int) -> None:
        if library.suffix == ".tar":
            raise UsageError(f"{library} is not linked; compile it to {library.stem}.so")
        manifest = _manifest(library)
        if "cuda" in str(manifest.get("tvm_target")):
            files = [*files, _cuda_runtime()]
        self._open_library(_runtime(library, manifest), os.fspath(library), files, threads)
        is_relay = manifest.get("importer") == "relay"
        if is_relay and "tvm" not in sys.modules and _NoSecondTvm not in sys.meta_path:
            sys.meta_path.insert(0, _NoSecondTvm)


def _manifest(library: Path) -> dict[str, Any]:
    path = Path(f"{library}.json") if library.exists() else library
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise LoadError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError):
        raise LoadError(f"{path} is not a library's manifest") from None


def _runtime(library: Path, manifest: dict[str, Any]) -> str:
    """The one that `compile` left beside the library, or else one that is built into the cache."""
    beside = Path(f"{library}.runtime.so")
    with suppress(OSError):
        if cache.digest(beside) == manifest.get("runtime_sha256"):
            return os.fspath(beside)

    def build(folder: Path) -> dict[str, Any]:
        if not (compiler := native.local_compiler()):
            raise LoadError(f"{beside} is missing or damaged, and no C compiler is here to make it")
        try:
            native.build(compiler, os.fspath(folder / "runtime.so"))
        except RuntimeError as error:
            raise LoadError(f"cannot build a runtime for {library}: {error}") from None
        return {"what": "the runtime, for libraries that have none"}

    sources = [cache.digest(path) for path in sorted(native.SOURCE.iterdir())]
    with cache.entry(cache.key(os.uname().machine, sources), build) as folder:
        return os.fspath(folder / "runtime.so")


@functools.cache
def _tvm_files(python: str | os.PathLike[str] | None) -> list[str]:
    try:
        asked = python and subprocess.run([python, tvm_files.__file__], capture_output=True)
    except OSError as error:
        raise LoadError(f"cannot start the Python {python}: {error.strerror}") from None
    lines = os.fsdecode(asked.stdout).splitlines() if asked else tvm_files.for_cpu()
    if not (files := list(filter(os.path.isfile, lines))):
        raise LoadError(
            f"{python or sys.executable} has no TVM runtime: install our extra `tvm`, name another "
            "Python with tvm_python=, or serve a bundle, which needs none"
        )
    return files


def _cuda_runtime() -> str:
    with suppress(ImportError, RuntimeError):  # pip's libcudart is not on the loader's path
        import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cudart")
    return tvm_files.find("tvm_runtime_cuda") or tvm_files.find("tvm_runtime") or ""
