"""From the paths that `check` is given to the models that they stand for."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnx_rewrite.base import folders
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.storage import ownership, syntax

_SUFFIXES = (".onnx", ".onnxjson", *syntax.SUFFIXES)
_DATA_ENDINGS = ("data", "weights", "bin")


def models(paths: Iterable[Path], changed: bool = False) -> list[Path]:
    """A folder stands for the models in it, and a data file for the models that name it.

    Any other file is taken as a model, unless the paths are just the files that have `changed`.
    """
    found: dict[Path, Path] = {}
    owners = _Owners()
    for path in paths:
        if os.path.isdir(path):
            named = [] if changed else list(_within(path))
            if not named and not changed:
                raise UsageError(f"there is no model in the folder {path}")
        elif _is_model(path):
            named = [path]
        else:
            named = list(owners.of(path)) or ([] if changed else [path])
        for model in named:
            found.setdefault(ownership.entry(model), model)
    return list(found.values())


def _is_model(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def _within(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(name for name in inner if not _is_tooling(Path(folder, name)))
        yield from filter(_is_model, (Path(folder, name) for name in sorted(names)))


def _is_tooling(folder: Path) -> bool:
    """An environment holds the thousand test models of the onnx package."""
    return folder.name.startswith(".") or folder.name in ("site-packages", "node_modules")


class _Owners:
    """A data file lies in or below its model's folder, so the model is in one of those above it."""

    def __init__(self) -> None:
        self._models_in = functools.cache(_models_in)
        self._data_of = functools.cache(_data_of)

    def of(self, data: Path) -> Iterator[Path]:
        for folder in folders.above(data):
            for model in self._models_in(folder):
                named = self._data_of(model)
                # One that cannot be read, such as an LFS pointer, is known by its name.
                is_namesake = model.parent == Path(os.path.abspath(data.parent)) and (
                    data.name.startswith(model.name) and data.name.endswith(_DATA_ENDINGS)
                )
                is_linked = model.is_symlink() and os.path.realpath(model) == os.path.realpath(data)
                if ownership.entry(data) in named or (is_namesake and not named) or is_linked:
                    yield model if data.is_absolute() else Path(os.path.relpath(model))


def _models_in(folder: Path) -> list[Path]:
    try:
        return sorted(filter(_is_model, folder.iterdir()))
    except OSError:
        return []


def _data_of(model: Path) -> set[Path]:
    return set(map(ownership.entry, ownership.data_files(model)))
