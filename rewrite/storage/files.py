"""Ranges of files, read when they are needed."""

from __future__ import annotations

import os
import stat
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from onnx_rewrite.base.errors import ModelError

_MOST_READ = 2**31 - 4096  # macOS refuses more, and Linux gives no more


def _read_at(handle: BinaryIO, start: int, count: int) -> bytes:
    if hasattr(os, "pread"):  # leaves alone the position, which a forked child shares
        return os.pread(handle.fileno(), count, start)
    handle.seek(start)
    return handle.read(count)


def _identity(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class File:
    """An input file. Held open, it stays readable after an output has taken its name."""

    def __init__(self, path: Path, hold: bool = True) -> None:
        self.name = str(path)  # as the user gave it
        self.path = path.absolute()
        self.status = path.stat()
        self.size = self.status.st_size
        if not stat.S_ISREG(self.status.st_mode):
            raise OSError(0, "it is a folder" if path.is_dir() else "it is not a regular file")
        self._lock = threading.Lock()
        self._held: BinaryIO | None = None
        handle = self.path.open("rb", buffering=0)
        if hold and os.name == "posix":  # Windows cannot replace a file that is open
            self._held = handle
            weakref.finalize(self, handle.close)
        else:
            handle.close()

    def is_at(self, path: Path) -> bool:
        """Whether that is the file's only name, and it has not changed."""
        try:
            status = path.lstat()
        except OSError:
            return False
        return _identity(status) == _identity(self.status) and status.st_nlink == 1

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        try:
            handle = self._held or self.path.open("rb", buffering=0)
        except OSError as error:
            raise ModelError(f"cannot read {self.path} any more: {error.strerror}") from None
        try:
            if _identity(os.fstat(handle.fileno())) != _identity(self.status):
                raise ModelError(f"{self.path} has changed since it was read; rewrite it again")
            yield handle
        finally:
            if handle is not self._held:
                handle.close()

    def read(self, start: int, count: int) -> bytes:
        parts = []
        with self._lock, self.opened() as handle:
            while count:
                try:
                    part = _read_at(handle, start, min(count, _MOST_READ))
                except OSError as error:
                    raise ModelError(f"cannot read {self.path}: {error.strerror}") from None
                if not part:
                    raise ModelError(f"{self.path} is cut short")
                parts.append(part)
                start, count = start + len(part), count - len(part)
        return b"".join(parts)


class FileRange(NamedTuple):
    file: File
    offset: int

    def read(self, start: int, count: int) -> bytes:
        return self.file.read(self.offset + start, count)
