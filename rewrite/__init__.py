"""Rewrite ONNX models into ONNX that stock TVM gets right."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onnx_rewrite.base.errors import (
    BlockedError,
    ModelError,
    RewriteError,
    RuleError,
    SaveError,
    TVMError,
    UsageError,
)

if TYPE_CHECKING:
    from onnx_rewrite.api import Result, relax_pipeline, rewrite
    from onnx_rewrite.base.records import Blocker
    from onnx_rewrite.extending.graphsurgeon import graphsurgeon_pass
    from onnx_rewrite.extending.nodes import node_pass
    from onnx_rewrite.pipeline.trace import Trace
    from onnx_rewrite.serving.session import InferenceSession

__version__ = "0.1.0"
__all__ = [
    "BlockedError",
    "Blocker",
    "InferenceSession",
    "ModelError",
    "Result",
    "RewriteError",
    "RuleError",
    "SaveError",
    "TVMError",
    "Trace",
    "UsageError",
    "graphsurgeon_pass",
    "node_pass",
    "relax_pipeline",
    "rewrite",
]

# Loaded on first use, so that `--help` imports neither onnx nor numpy.
_MODULES = {
    "Blocker": "base.records",
    "InferenceSession": "serving.session",
    "Result": "api",
    "Trace": "pipeline.trace",
    "graphsurgeon_pass": "extending.graphsurgeon",
    "node_pass": "extending.nodes",
    "relax_pipeline": "api",
    "rewrite": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
