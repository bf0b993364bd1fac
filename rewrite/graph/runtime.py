"""Start onnxruntime, the oracle for folding and verifying alike."""

from __future__ import annotations

import os
from typing import Any


def _onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def version() -> tuple[int, ...]:
    return tuple(map(int, _onnxruntime().__version__.split(".")[:2]))


def session(model: bytes | str) -> Any:
    """An onnxruntime session that runs the model as it is written."""
    onnxruntime = _onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
