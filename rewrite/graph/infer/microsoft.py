"""Types of those of onnxruntime's own ops that a build target keeps whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnx_rewrite.graph.model import Node

Types = list[tuple[str, Any]]


def _mat_mul_n_bits(node: Node) -> Types | None:
    x, columns = node.optional(0), node.attrs.get("N")
    if x is None or not x.shape or not isinstance(columns, int) or columns <= 0:
        return None
    return [(x.dtype, (*x.shape[:-1], columns))]


# Each gives None for a node that it cannot read: these ops have no schema to vouch for them.
TYPES: dict[str, Callable[[Node], Types | None]] = {"com.microsoft.MatMulNBits": _mat_mul_n_bits}
