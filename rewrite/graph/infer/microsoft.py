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


def _gather_block_quantized(node: Node) -> Types | None:
    table, indices, scales = (node.optional(i) for i in range(3))
    if not (table and indices and scales) or indices.shape is None or not table.shape:
        return None
    bits = node.attrs.get("bits", 4) if table.dtype == "uint8" else 8
    if node.attrs.get("gather_axis", 0) != 0 or bits not in (2, 4, 8) or table.rank != 2:
        return None
    return [(scales.dtype, (*indices.shape, table.shape[1] * (8 // bits)))]


def _group_query_attention(node: Node) -> Types | None:
    x, heads, shared = node.optional(0), node.attrs.get("num_heads"), node.attrs.get("kv_num_heads")
    if x is None or len(x.shape or ()) != 3 or not isinstance(x.dims[2], int):
        return None
    if not (isinstance(heads, int) and isinstance(shared, int)) or min(heads, shared) <= 0:
        return None
    batch, count, columns = x.dims
    size = columns // (heads if node.optional(1) else heads + 2 * shared)
    cache = x.dtype, (batch, shared, None, size)
    return [(x.dtype, (batch, count, heads * size)), cache, cache]


# Each gives None for a node that it cannot read: these ops have no schema to vouch for them.
TYPES: dict[str, Callable[[Node], Types | None]] = {
    "com.microsoft.GatherBlockQuantized": _gather_block_quantized,
    "com.microsoft.GroupQueryAttention": _group_query_attention,
    "com.microsoft.MatMulNBits": _mat_mul_n_bits,
}
