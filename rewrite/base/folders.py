"""Where in a repository to look for what belongs to a file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path


def above(path: Path) -> Iterator[Path]:
    """The file's folder and its parents, up to the top of its git repository."""
    for folder in Path(os.path.abspath(path)).parents:
        yield folder
        if os.path.lexists(folder / ".git"):
            return
