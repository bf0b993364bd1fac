"""What a job tells the process that started it: a JSON object to a line."""

from __future__ import annotations

import os
from typing import Any, TextIO

from .records import encode

_channel: list[TextIO] = []


class Refusal(Exception):  # noqa: N818
    """The job cannot be done as it was asked. The message is for the user as it stands."""


def take_stdout() -> None:
    """TVM prints as it goes, so from now on that goes where stderr does."""
    _channel.append(os.fdopen(os.dup(1), "w", buffering=1))
    os.dup2(2, 1)


def send(**fields: Any) -> None:
    print(encode(fields), file=_channel[0])


def gist(error: object) -> str:
    """The line of a TVM error that says what is wrong, without the stack around it."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    telling = [line for line in lines if "Error:" in line or "error:" in line or "failed:" in line]
    is_traceback = lines[0].startswith("Traceback")
    found = telling[-1] if telling else lines[-1 if is_traceback else 0]
    if found.endswith(":") and found != lines[-1]:  # the cause is on the next line
        found += f" {lines[lines.index(found) + 1]}"
    return found[:400]
