"""BitCast by arithmetic."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Unknown, Value


@node_pass(
    "BitCast",
    "legalise",
    fires=[
        "opset 26 (int8[3] x) => (y) { n = Neg(x) y = BitCast<to = 2>(n) }",
        "opset 26 (int32[3] x) => (y) { n = Neg(x) y = BitCast<to = 1>(n) }",
    ],
)
def bit_cast_from_integers(b: Site, node: Node) -> Value:
    """No importer has BitCast. Between integers a Cast keeps the bits, and a float can be put
    together from its fields. The bits of a float cannot be read: a NaN hides them."""
    x, dtype = node.x, dtypes.NAMES.get(node.attrs["to"], "")
    if x.dtype == dtype or (x.dtype in dtypes.INTS | {"bool"} and dtype in dtypes.INTS):
        return b.Cast(x, to=dtype)
    if x.dtype not in dtypes.INTS or dtype not in ("float32", "float64"):
        raise Unknown("arithmetic cannot reach these bits")
    signed, layout = f"int{dtypes.BITS[dtype]}", np.finfo(dtype)
    x, unit = b.cast(x, signed), 1 << layout.nmant
    magnitude = x - b.Where(x < 0, b.const(dtypes.int_range(signed)[0], signed), 0)
    exponent = magnitude / unit
    fraction = magnitude - exponent * unit
    with np.errstate(over="ignore"):
        powers = np.maximum(np.arange(1 << layout.nexp), 1) + (layout.minexp - 1)
        scales = np.ldexp(np.ones((), dtype), powers.astype(np.int32))
    significand = b.cast(b.Where(exponent > 0, fraction + unit, fraction), dtype) * (1 / unit)
    y = significand * b.Gather(b.const(scales, dtype), exponent)
    y = b.Where(b.Equal(exponent, len(scales) - 1) & (fraction > 0), np.nan, y)
    return y * b.Where(x < 0, b.const(-1, dtype), 1)
