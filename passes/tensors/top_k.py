"""TopK in the dtypes and the order that the importers lack."""

from __future__ import annotations

import functools

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Value


@node_pass(
    "TopK",
    "legalise",
    fires=[
        "(float[2,5] x) => (v, i) <int64[1] k = {2}> { v, i = TopK<largest = 0>(x, k) }",
        "(int64[n,5] x) => (v, i) <int64[1] k = {3}> { v, i = TopK<largest = 0>(x, k) }",
        "(uint64[5] x) => (v, i) <int64[1] k = {2}> { v, i = TopK(x, k) }",
        "(uint8[5] x) => (v, i) <int64[1] k = {2}> { v, i = TopK(x, k) }",
    ],
)
def top_k_of_keys(b: Site, node: Node) -> list[Value] | None:
    """The importers sort few types, and Relay only downwards. Take the largest of keys that are
    in the wanted order."""
    x, is_reversed = node.x, not node.arg("largest", 1)
    wide = x.dtype if dtypes.is_float(x.dtype) or x.dtype == "int32" else "int64"
    if wide == x.dtype and not is_reversed:
        return None

    def flip_top_bit(key: Value) -> Value:
        lowest = dtypes.int_range("int64")[0]
        return key - b.Where(key < 0, lowest, 0) + b.Where(key < 0, 0, lowest)

    # Each step is its own inverse.
    steps = [flip_top_bit] * (x.dtype == "uint64")
    if is_reversed:
        steps.append(lambda key: -key if dtypes.is_float(wide) else -1 - key)
    keys = functools.reduce(lambda key, step: step(key), steps, b.cast(x, wide))
    top, indices = b.remake(node, keys, largest=None)
    top = functools.reduce(lambda key, step: step(key), reversed(steps), top)
    return [b.cast(top, x.dtype), indices]
