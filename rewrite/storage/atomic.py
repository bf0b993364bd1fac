"""Write a file so that, whenever we are stopped, its name holds the whole old or the whole new."""

from __future__ import annotations

import errno
import io
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from onnx_rewrite.base.errors import SaveError
from onnx_rewrite.storage import signals

_DESCRIPTORS = "/proc/self/fd"


@contextmanager
def staged(path: Path, beside: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the name `path` once it is complete. A symlink there is replaced.

    It is synced if it replaces something, and keeps its permissions. A data file is `beside` its
    model: it does both as the model will, and never replaces anything.
    """
    check_writable(path)
    old = beside or path
    sync = os.path.lexists(old)
    partial = path.with_name(f".onnx-rewrite-{os.urandom(6).hex()}.partial")
    try:
        nameless = _open_nameless(path.parent)
        with nameless or partial.open("xb") as file:
            if os.path.isfile(old) and hasattr(os, "fchmod"):
                with suppress(OSError):  # not every file system has permissions
                    os.fchmod(file.fileno(), stat.S_IMODE(old.stat().st_mode))
            yield file
            file.flush()
            if sync:
                os.fsync(file.fileno())
            if nameless:
                _give_name(file, partial)
        if beside and os.path.lexists(path):
            raise OSError(errno.EEXIST, "another process has just written it")
        partial.replace(path)
        if sync:
            _sync_folder(path.parent)
    except OSError as error:
        raise SaveError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def replace_together(contents: Mapping[Path, Path | bytes | None]) -> None:
    """Files of one folder, each a copy of a file, some bytes, or to be removed.

    All are written in full before the first takes its name. The last one names the others, so it
    is gone while they change: a kill in that moment leaves a set that cannot be loaded.
    """
    last = list(contents)[-1]
    with ExitStack() as outer, ExitStack() as files:
        for path in reversed(list(contents)):  # they take their names the other way round
            if (content := contents[path]) is not None:
                file = files.enter_context(staged(path))
                with (
                    content.open("rb")
                    if isinstance(content, Path)
                    else io.BytesIO(content) as source
                ):
                    shutil.copyfileobj(source, file, 1 << 20)
                file.flush()
                os.fsync(file.fileno())
        outer.enter_context(alone_in(last.parent))
        outer.enter_context(signals.postponed())
        for path in (last, *(path for path, content in contents.items() if content is None)):
            path.unlink(missing_ok=True)


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Wait for other saves there, which could take or remove a data file that this one names.

    The lock is on the folder itself, so a kill leaves nothing. Not every system can lock one.
    """
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork may share it
        yield


def _open_nameless(folder: Path) -> BinaryIO | None:
    """On Linux, a file that vanishes with the process, so that a kill leaves nothing behind."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _give_name(file: BinaryIO, name: Path) -> None:
    descriptors = os.open(_DESCRIPTORS, os.O_RDONLY)  # without one, Python links the symlink itself
    try:
        os.link(str(file.fileno()), name, src_dir_fd=descriptors)
    finally:
        os.close(descriptors)


def check_writable(path: Path) -> None:
    """Refuse what can be told before any work is done."""
    problem = ""
    if not os.path.isdir(path.parent):
        problem = f"the folder {path.parent} does not exist"
    elif os.path.isdir(path):
        problem = "it is a folder"
    elif os.path.exists(path) and (not os.path.isfile(path) or path.parent == Path("/dev")):
        problem = "it is not a regular file"  # /dev/stdout is a symlink, which we would replace
    elif not os.access(path.parent, os.W_OK):
        problem = f"the folder {path.parent} is read-only"
    if problem:
        raise SaveError(f"cannot write {path}: {problem}")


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
