"""QuantizeLinear and DequantizeLinear."""

from __future__ import annotations

from collections.abc import Callable

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.quantised.narrow_types import as_float, nearest


@node_pass(
    "QuantizeLinear",
    "legalise",
    fires=[
        """opset 21 (float[2,3] x) => (y) <float[2,2] s = {0.1, 0.2, 0.3, 0.4}> {
          y = QuantizeLinear<block_size = 2, output_dtype = 3>(x, s)
        }""",
    ],
)
def lower_quantize(b: Site, node: Node) -> Value:
    """Lower QuantizeLinear to Div, Round, Clip and Cast. The importers lack blocks, and Relay
    needs a zero point."""
    if node.y.dtype not in dtypes.INTS:
        raise Unknown(f"the importers have no {node.y.dtype}")
    return b.cast(quantised(b, node, node.y.dtype), node.y.dtype)


@node_pass(
    "DequantizeLinear",
    "legalise",
    "close",
    fires=[
        """opset 21 (int8[n,4] x) => (y) <float[1,4] s = {0.1, 0.2, 0.3, 0.4}> {
          y = DequantizeLinear<axis = 0, block_size = 8>(x, s)
        }""",
        """opset 21 (float[2,3] x) => (y) <float s = {0.3}> {
          q = QuantizeLinear<output_dtype = 22>(x, s) y = DequantizeLinear(q, s)
        }""",
    ],
    stays=["(int8[3] x) => (y) <float s = {0.1}, int8 z = {1}> { y = DequantizeLinear(x, s, z) }"],
)
def lower_dequantize(b: Site, node: Node) -> Value:
    """Lower DequantizeLinear to Cast, Sub and Mul. A weight of 2 or 4 bits, or of small floats,
    keeps its bytes and is looked up in a table; an activation of such a type stays float32."""
    if node.y.dtype not in dtypes.FLOATS:
        raise Unknown(f"the importers have no {node.y.dtype}")
    source = node.x.made_by("QuantizeLinear") if node.x.dtype not in dtypes.PLAIN else None
    levels = quantised(b, source, node.x.dtype) if source else as_float(b, node.x)
    return b.cast(dequantised(b, node, levels), node.y.dtype)


def dequantised(b: Site, node: Node, levels: Value) -> Value:
    """What a DequantizeLinear makes of these levels, as float32."""

    def restore(x: Value, scale: Value, zero_point: Value | None) -> Value:
        return (x if zero_point is None else x - zero_point) * scale

    return _with_parameters(b, node, levels, restore)


def quantised(b: Site, node: Node, dtype: str, by_adding: bool = False) -> Value:
    """The levels of that type that a QuantizeLinear gives, as float32."""
    if dtype.startswith("float8") and not node.arg("saturate", 1):
        raise Unknown("it does not saturate")
    precision = dtypes.NAMES.get(node.arg("precision", 0), "float32")
    if precision not in dtypes.FLOATS:
        raise Unknown(f"it divides in {precision}")

    def quantise(x: Value, scale: Value, zero_point: Value | None) -> Value:
        ratio = b.cast(b.cast(x, precision) / b.cast(scale, precision), "float32")
        return nearest(b, ratio, zero_point, dtype, by_adding)

    return _with_parameters(b, node, as_float(b, node.x), quantise)


def _with_parameters(
    b: Site, node: Node, x: Value, compute: Callable[[Value, Value, Value | None], Value]
) -> Value:
    """`compute(x, scale, zero point)`, all as float32 and shaped so that they broadcast."""
    block, scale, shape = node.arg("block_size", 0), node.input(1), list(x.dims)
    zero_point = nonzero(node.optional(2))
    if all(dim == 1 for dim in scale.dims):
        block, axis = 0, None
    else:
        axis = x.axis(node.arg("axis", 1))
        if scale.rank != (x.rank if block else 1) or block < 0:
            raise Unknown("the scale does not fit the input")
    is_even = axis is not None and block > 0 and shape[axis] == scale.dims[axis] * block

    def spread(parameter: Value) -> Value:
        numbers = as_float(b, parameter)
        if axis is None:
            return b.reshape(numbers, [])
        if is_even:
            return b.Unsqueeze(numbers, [axis + 1])
        if block:
            return b.Gather(numbers, b.ramp(shape[axis]) / block, axis=axis)
        return b.reshape(numbers, [*scale.dims, *[1] * (len(shape) - axis - 1)])

    if axis is not None and is_even:
        x = b.reshape(x, [*shape[:axis], scale.dims[axis], block, *shape[axis + 1 :]])
    y = compute(x, spread(scale), zero_point and spread(zero_point))
    return b.reshape(y, shape) if is_even else y


def nonzero(zero_point: Value | None) -> Value | None:
    """The zero point, unless it is absent or all zeros."""
    if zero_point is None or (zero_point.const and not any(zero_point.const.tobytes())):
        return None
    return zero_point
