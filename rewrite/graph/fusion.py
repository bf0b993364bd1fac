"""Moved to `targets/`; goes once nothing imports it."""

from onnx_rewrite.targets.relay.fusion import has_barrier as is_fenced
from onnx_rewrite.targets.relay.fusion import risky_rows

__all__ = ["is_fenced", "risky_rows"]
