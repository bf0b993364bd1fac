"""Moved to `emit.py`; goes once nothing imports it."""

from onnx_rewrite.graph.emit import NeedsOpset

__all__ = ["NeedsOpset"]
