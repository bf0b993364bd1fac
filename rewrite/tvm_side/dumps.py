"""For contributors: the IR after each phase, in the folder that ONNX_REWRITE_DUMP_IR names."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any


def after(phase: str, mod: Any) -> Any:
    """Gives the module back."""
    if name := os.environ.get("ONNX_REWRITE_DUMP_IR"):
        folder = Path(name)
        folder.mkdir(parents=True, exist_ok=True)
        number = len(list(folder.iterdir()))
        (folder / f"{number:03}-{phase}.txt").write_text(str(mod), encoding="utf-8")
    return mod
