"""Load the two parts of onnx that rewriting needs, without running the package's `__init__`.

That `__init__` imports ml_dtypes, which takes longer than rewriting most models. Only the command
does this, and a later `import onnx` finds both parts in place and carries on as usual.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec

_PARTS = ("onnx.onnx_cpp2py_export", "onnx.onnx_ml_pb2")


def load_onnx_core() -> None:
    package = None if "onnx" in sys.modules else find_spec("onnx")
    if package is None or package.submodule_search_locations is None:
        return
    for name in _PARTS:
        spec = PathFinder.find_spec(name, package.submodule_search_locations)
        if name in sys.modules or spec is None or spec.loader is None:
            continue
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[name] = module
