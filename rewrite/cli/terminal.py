"""Write to the terminal. Whatever came from a model stays text."""

from __future__ import annotations

import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from onnx_rewrite.base.text import printable

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33"}
_QUIET_SECONDS = 1.5  # work that takes less shows no progress
_LOG_SECONDS = 10.0  # between lines of progress where they cannot be overwritten


def tolerate_any_text() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def say(line: str = "", style: str = "", stream: TextIO | None = None) -> None:
    """Print one line."""
    stream, line = stream or sys.stdout, printable(line)
    if style and _is_terminal(stream) and not os.environ.get("NO_COLOR"):
        line = f"\x1b[{_STYLES[style]}m{line}\x1b[0m"
    print(line, file=stream)


def error(message: str) -> None:
    say(f"onnx-rewrite: error: {message}", "red", sys.stderr)


@contextmanager
def progress(status: str) -> Iterator[Callable[[str], None]]:
    """Show the latest status on stderr while long work goes on."""
    latest, done, start = [status], threading.Event(), time.monotonic()
    live = _is_terminal(sys.stderr)

    def show() -> None:
        shown, wait = False, _QUIET_SECONDS if live else _LOG_SECONDS
        while not done.wait(wait):
            line = printable(f"{latest[0]} ({time.monotonic() - start:.0f} s)")
            print(
                f"\r\x1b[K{line[:78]}" if live else line, end="" if live else "\n", file=sys.stderr
            )
            sys.stderr.flush()
            shown, wait = True, 0.5 if live else _LOG_SECONDS
        if shown and live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield lambda text: latest.__setitem__(0, text)
    finally:
        done.set()
        thread.join()
