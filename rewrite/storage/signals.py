"""Let SIGTERM clean up as Ctrl-C does, and keep both out of a step that must not be cut in two."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Terminated(BaseException):
    pass


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def unwinding() -> Iterator[None]:
    """SIGTERM still ends the process, but after every `finally` within. A program's own handler
    stays."""
    if not _is_main_thread() or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut the cleaning short
        raise _Terminated

    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) is signal.SIG_IGN:
            signal.raise_signal(signal.SIGTERM)


@contextmanager
def postponed() -> Iterator[None]:
    """SIGINT and SIGTERM arrive when this is over."""
    arrived: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if _is_main_thread() else ()
    # A handler that Python did not install cannot be put back.
    handlers = {number: old for number in numbers if (old := signal.getsignal(number)) is not None}
    for number in handlers:
        signal.signal(number, lambda number, _: arrived.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for each in arrived:
            signal.raise_signal(each)
