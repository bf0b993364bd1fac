"""Find the shared libraries of this Python's TVM runtime, without importing TVM.

Run as a script, it prints them, one to a line.
"""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from pathlib import Path

# In the order in which they load. Relay has the second alone; the third has the sorts.
NAMES = ("tvm_ffi", "tvm_runtime", "tvm_runtime_extra")
_FOLDERS = ("lib", ".", "../../build/lib", "../../build")  # a wheel's, and a source tree's


def find(name: str) -> str | None:
    spec = find_spec("tvm_ffi" if name == "tvm_ffi" else "tvm")
    packages = (spec and spec.submodule_search_locations) or ()
    folders = [Path(path) for path in os.environ.get("TVM_LIBRARY_PATH", "").split(":") if path]
    folders += [Path(package, folder) for package in packages for folder in _FOLDERS]
    paths = (
        folder / f"lib{name}.{'dylib' if sys.platform == 'darwin' else 'so'}" for folder in folders
    )
    return next((os.path.normpath(path) for path in paths if path.is_file()), None)


def for_cpu() -> list[str]:
    """Empty if there is no TVM."""
    return list(filter(None, map(find, NAMES))) if find("tvm_runtime") else []


if __name__ == "__main__":
    print(*for_cpu(), sep="\n")
