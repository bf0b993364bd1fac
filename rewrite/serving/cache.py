"""The user's cache: a folder for each entry, with a record of its files that is written last."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from onnx_rewrite.base.errors import SaveError

_RECORD = "entry.json"
_FILES = "files"  # a folder of its own, as a save locks the one that it writes to
_NAME = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{32})?")  # nothing else in the folder is ours to remove


def root() -> Path:
    given = os.environ.get("XDG_CACHE_HOME", "")
    usual = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    return Path(given if os.path.isabs(given) else usual, "onnx-rewrite")


def digest(path: Path) -> str:
    found, block = hashlib.sha256(), memoryview(bytearray(1 << 18))
    with open(path, "rb", buffering=0) as file:
        while count := file.readinto(block):
            found.update(block[:count])
    return found.hexdigest()


def key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def entries() -> list[Path]:
    return sorted(path for path in root().glob("*") if _NAME.fullmatch(path.name) and path.is_dir())


def record(folder: Path) -> dict[str, Any]:
    """Empty if the entry is unfinished or damaged."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / _RECORD).read_bytes()))
    return {}


@contextmanager
def entry(name: str, fill: Callable[[Path], dict[str, Any]]) -> Iterator[Path]:
    """Its files, which nobody changes meanwhile. If it is not whole, one process has `fill` write
    its files and say what to record, and the others wait."""
    folder = root() / name
    with _locked(folder, alone=False):
        if _is_whole(folder):
            yield folder / _FILES
            return
    with _locked(folder, alone=True):
        if not _is_whole(folder):
            _fill(folder, fill)
        yield folder / _FILES


def remove(folder: Path) -> None:
    """Processes that have it open go on running."""
    with _locked(folder, alone=True), _saying_where():
        shutil.rmtree(folder)


def _digests(folder: Path) -> dict[str, str]:
    return {path.name: digest(path) for path in (folder / _FILES).iterdir()}


def _is_whole(folder: Path) -> bool:
    with suppress(OSError):
        return bool(files := record(folder).get("files")) and files == _digests(folder)
    return False


def _fill(folder: Path, fill: Callable[[Path], dict[str, Any]]) -> None:
    try:
        with _saying_where():
            for path in folder.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            (folder / _FILES).mkdir()
            about = fill(folder / _FILES)
            (folder / _RECORD).write_text(json.dumps(about | {"files": _digests(folder)}, indent=1))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


@contextmanager
def _locked(folder: Path, alone: bool) -> Iterator[None]:
    """The lock is on the folder itself, so a kill leaves none, and a read-only cache has one."""
    import fcntl  # which Windows lacks

    while True:
        with _saying_where():
            root().mkdir(0o700, parents=True, exist_ok=True)  # its files are run
            try:
                folder.mkdir(exist_ok=True)
                descriptor = os.open(folder, os.O_RDONLY)
            except FileNotFoundError:
                continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            if os.fstat(descriptor).st_nlink:  # or it was removed while we waited
                yield
                return
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a fork may share it
            os.close(descriptor)


@contextmanager
def _saying_where() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SaveError(
            f"cannot write the cache {root()}: {error.strerror}; XDG_CACHE_HOME names another place"
        ) from None
