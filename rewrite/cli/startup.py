"""Put off onnx's `__init__` until somebody imports the package.

It imports ml_dtypes, which takes longer than rewriting most models, and a rewrite needs only the
modules that `graph/protos.py` names. Only the command does this, in its own process.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from types import ModuleType


class _Resumer(SourceFileLoader):
    """Has `import onnx` run `__init__` in the package that holds the modules loaded so far."""

    package: ModuleType

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return self.package.__spec__ if name == self.name else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self.package


def defer_onnx() -> None:
    spec = None if "onnx" in sys.modules else find_spec("onnx")
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        return
    resumer = _Resumer(spec.name, spec.loader.path)
    resumer.package = sys.modules["onnx"] = module_from_spec(spec)
    spec.loader = resumer
    try:
        with suppress(ImportError, AttributeError):  # in a release whose modules need `__init__`
            import_module("onnx_rewrite.graph.protos")
    finally:
        del sys.modules["onnx"]
        sys.meta_path.insert(0, resumer)
