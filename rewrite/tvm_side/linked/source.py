"""One C file from `runtime/linked/`, which needs no flag and no other file to compile."""

from __future__ import annotations

import os
from pathlib import Path

from .. import compat

_RUNTIME = Path(__file__).parents[2] / "runtime"


def part(name: str) -> str:
    return (_RUNTIME / "linked" / name).read_text()


def in_quotes(text: str) -> str:
    """As the content of a string in C or in assembly."""
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(text))


def write(path: str, parts: list[str]) -> None:
    flavour = "#define FOR_RELAY\n" if compat.importer() == "relay" else ""
    start = [flavour, (_RUNTIME / "c/abi.h").read_text(), part("linked.h")]
    Path(path).write_text("\n".join([*start, *parts]))
