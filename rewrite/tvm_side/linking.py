"""Link a library with the user's own command."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from typing import Any

_FLAGS = {"win32": [], "darwin": ["-fPIC", "-undefined", "dynamic_lookup"]}


def linker(command: Sequence[str], system: str) -> Any:
    """For `export_library`. TVM's own takes one word for a command, and none at all on Windows."""
    start = [*command, "-shared", *_FLAGS.get(system, ["-fPIC"])]

    # Nested, so that it reaches a tuner's processes by value.
    def link(output: str, objects: Sequence[str], options: Sequence[str] | None = None) -> None:
        line = [*start, "-o", output, *objects, *(options or ())]
        done = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        if done.returncode:
            raise RuntimeError(f"Compilation error:\n{done.stdout.decode(errors='replace')}")

    link.output_format = "so"  # type: ignore[attr-defined]
    return link
