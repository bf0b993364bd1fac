"""Build the runtime from its C source. It depends on no model and on no release of TVM."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

SOURCE = Path(__file__).parent / "c"
SYSTEMS = ("linux", "darwin", "android")  # as `sys.platform` names those that it is written for


def local_compiler() -> list[str]:
    """The one that TVM links with; empty if there is none."""
    usual = [os.environ.get("CXX", ""), os.environ.get("CC", ""), "g++", "gcc", "clang++", "cc"]
    if sys.platform == "win32":
        usual = [os.environ.get("TVM_WIN_CC", "clang")]
    return [name for name in usual if name and shutil.which(name)][:1]


def build(compiler: Sequence[str], output: str) -> None:
    """Raises a RuntimeError with what the compiler said."""
    sources = [word for path in sorted(SOURCE.glob("*.c")) for word in ("-x", "c", str(path))]
    flags = "-shared", "-fPIC", "-fvisibility=hidden", "-fexceptions", "-pthread"
    # It keeps the C++ library, without which AddressSanitizer cannot follow TVM's exceptions.
    linking = [] if sys.platform == "darwin" else ["-Wl,--no-as-needed"]
    line = [*compiler, *flags, *linking, "-o", output, *sources, "-ldl"]
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if done.returncode:
        raise RuntimeError(done.stdout.decode(errors="replace"))
