"""Write a file so that, whenever we are stopped, its name holds the whole old or the whole new."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from onnx_rewrite.errors import SaveError


@contextmanager
def staged(path: Path, sync: bool | None = None) -> Iterator[BinaryIO]:
    """A file that takes the name `path` once it is complete. A symlink there is replaced.

    It is synced if it replaces something, unless `sync` says otherwise.
    """
    check_writable(path)
    sync = os.path.lexists(path) if sync is None else sync
    partial = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            if sync:
                os.fsync(file.fileno())
        if path.is_file() and not path.is_symlink():
            partial.chmod(stat.S_IMODE(path.stat().st_mode))
        partial.replace(path)
        if sync:
            _sync_folder(path.parent)
    except OSError as error:
        raise SaveError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def check_writable(path: Path) -> None:
    """Refuse what can be told before any work is done."""
    if not path.parent.is_dir():
        raise SaveError(f"cannot write {path}: the folder {path.parent} does not exist")
    if path.exists() and not path.is_file() and not path.is_symlink():
        kind = "a folder" if path.is_dir() else "not a regular file"
        raise SaveError(f"cannot write {path}: it is {kind}")


def write_text(path: str | os.PathLike[str], content: str) -> None:
    with staged(Path(path)) as file:
        file.write(content.encode("utf-8", "backslashreplace"))


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # not every system can open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
