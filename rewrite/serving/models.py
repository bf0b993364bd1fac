"""Compile a model once. Finding it again imports neither onnx nor the rewriter."""

from __future__ import annotations

import hashlib
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import ModelError, UsageError
from onnx_rewrite.serving import cache, compiler
from onnx_rewrite.tvm_side import compat

_LIBRARY = "model.so"
_PACKAGES = ("onnx_rewrite", "onnx_rewrite.passes", "onnx_rewrite.rules")
_NAMING_FILES = ("rules", "target", "inputs", "tuning_log")


@contextmanager
def compiled(
    model: Path | bytes, options: Mapping[str, Any], tvm_files: list[str]
) -> Iterator[Path]:
    """The library, which stays in place meanwhile."""
    asked = {name: _plain(given, name) for name, given in options.items() if name != "progress"}
    features = sorted(name for name, has in compat.numpy_cpu_features().items() if has)
    tvm = [_digest(Path(path)) for path in tvm_files]
    files = [_files_named(asked.get(name)) for name in _NAMING_FILES]
    graph = cache.key(
        _digest(model),
        sorted(asked.items()),
        files,
        _our_source(),
        tvm,
        platform.machine(),
        features,
    )
    folder = Path(options.get("data_dir") or (model.parent if isinstance(model, Path) else "."))
    data = _data_files(graph, model, folder)

    def fill(entry: Path) -> dict[str, Any]:
        _compile(model, asked, entry / _LIBRARY, options.get("progress"))
        what = os.path.abspath(model) if isinstance(model, Path) else "a model in memory"
        return {"what": what, "options": asked, "data": data}

    name = f"{graph}-{cache.key([_digest(folder / location) for location in data])}"
    with cache.entry(name, fill) as entry:
        yield entry / _LIBRARY


def _digest(content: Path | bytes) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    if not content.is_file():
        raise ModelError(f"there is no file {content}")
    try:
        return cache.digest(content)
    except OSError as error:
        raise ModelError(f"cannot read {content}: {error.strerror}") from None


def _plain(given: Any, option: str) -> Any:
    """As JSON."""
    if isinstance(given, os.PathLike):
        return os.fspath(given)
    if isinstance(given, Mapping):
        return {str(key): _plain(given[key], option) for key in sorted(given, key=str)}
    if isinstance(given, list | tuple):
        return [_plain(item, option) for item in given]
    if isinstance(given, str | int | float | None):
        return given
    if hasattr(given, "tolist"):
        return given.tolist()
    raise UsageError(
        f"{option} has a {type(given).__name__}, of which the cache cannot tell when it changes; "
        "build the library with rewrite(...).compile(...), and open that"
    )


def _files_named(given: Any) -> list[str]:
    """Their digests. A folder stands for the files in it."""
    if isinstance(given, list):
        return [digest for item in given for digest in _files_named(item)]
    paths = (
        [Path(part.strip()) for part in given.split(",") if part] if isinstance(given, str) else []
    )
    files = (file for path in paths for file in (path, *sorted(path.glob("*"))))
    return [_digest(file) for file in files if os.path.isfile(file)]


def _our_source() -> str:
    """Our version, which a checkout changes without a new number."""
    found = hashlib.sha256()
    for package in _PACKAGES:
        for folder, folders, names in os.walk(import_module(package).__path__[0]):
            folders[:] = sorted(name for name in folders if name != "__pycache__")
            for name in sorted(names):
                with open(os.path.join(folder, name), "rb") as file:
                    found.update(file.read())
    return found.hexdigest()


def _data_files(graph: str, model: Path | bytes, folder: Path) -> list[str]:
    """Where its external data is. Any entry for the same graph knows."""
    for entry in cache.root().glob(f"{graph}-*"):
        data = cache.record(entry).get("data")
        if isinstance(data, list) and all(os.path.isfile(folder / str(each)) for each in data):
            return list(map(str, data))
    return compiler.data_files(model, folder)


def _compile(
    model: Path | bytes, options: Mapping[str, Any], library: Path,
    progress: Callable[[str], None] | None,
) -> None:  # fmt: skip
    def on_stderr(line: str) -> None:
        print(text.printable(f"onnx-rewrite: {line}"), file=sys.stderr, flush=True)

    say, start = progress or on_stderr, time.monotonic()
    name = model.name if isinstance(model, Path) else "the model"
    say(f"compiling {name}; later runs will find it in {cache.root()}")
    *notes, verdict = compiler.build(model, options, library, progress or (lambda _: None))
    for line in (*notes, f"compiled {name} in {time.monotonic() - start:.0f} s, {verdict}"):
        say(line)
