"""Which files a save may replace or remove, and which belong to the input or to another model."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from onnx_rewrite.base.errors import ModelError, SaveError
from onnx_rewrite.storage import external, sniff
from onnx_rewrite.storage.load import Loaded, load

_MOST_LINKS = 40


def entry(path: Path) -> Path:
    """The name in its real folder: what a rename replaces, be it a symlink or not."""
    return Path(os.path.realpath(path.parent), path.name)


def _entries(path: Path) -> Iterator[Path]:
    """The name, and each one that its symlinks lead through."""
    for _ in range(_MOST_LINKS):
        yield (path := entry(path))
        if not os.path.islink(path):
            return
        path = path.parent / os.readlink(path)


def is_in_place(origin: Loaded, path: Path) -> bool:
    return origin.file is not None and entry(origin.file.path) == entry(path)


def _is_needed(origin: Loaded, name: Path, out: Path) -> bool:
    """Whether the input, which outlives a save to `out`, is stored under that name."""
    wanted = entry(name)
    return not is_in_place(origin, out) and any(wanted in _entries(f.path) for f in origin.files)


def refuse_harm(origin: Loaded, path: Path) -> None:
    if _is_needed(origin, path, path):
        raise SaveError(f"cannot write {path}: the input model is stored in that file")


def data_files(model: Path) -> set[Path]:
    """The files that a model on disk names for its weights; none if it cannot be read."""
    try:
        names = external.locations(load(model).proto)
    except ModelError:
        return set()
    return {model.parent / name.replace("\\", "/") for name in names if isinstance(name, str)}


def own_data_files(origin: Loaded, path: Path) -> list[Path]:
    """The data files that we wrote for the model at `path`, and that may go when it goes."""
    if os.path.islink(path) or not os.path.isfile(path) or path.stat().st_nlink > 1:
        return []
    ours = re.compile(re.escape(path.name) + r"(\.\d+)?\.data")
    marked = [file for file in _beside(path) if ours.fullmatch(file.name) and _is_marked(file)]
    named = data_files(path) if marked else ()
    return [file for file in marked if file in named and not _is_needed(origin, file, path)]


def remove_unless_shared(data: Path, model: Path) -> None:
    """A copy of the old model, such as a backup beside it, still names the old data file."""
    others = (file for file in _beside(model) if ".onnx" in file.name.lower() and file != model)
    if not any(data in data_files(other) for other in others):
        with suppress(OSError):
            data.unlink()


def _beside(path: Path) -> list[Path]:
    try:
        return sorted(path.parent.iterdir())
    except OSError:
        return []


def _is_marked(data: Path) -> bool:
    if os.path.islink(data) or not os.path.isfile(data):
        return False
    with suppress(OSError), data.open("rb") as file:
        return file.read(len(sniff.DATA_MARK)) == sniff.DATA_MARK
    return False
