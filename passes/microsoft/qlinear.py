"""The ops that onnxruntime's quantiser writes."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.engine.vocabulary import node_of
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.upgrading import flattened_softmax
from onnx_rewrite.passes.microsoft.foreign_operands import at_default, attributes, required
from onnx_rewrite.passes.nn.convolution import widths_of
from onnx_rewrite.passes.nn.pooling import floored_windows, pool
from onnx_rewrite.passes.parts.shaping import dims_of, pad
from onnx_rewrite.passes.quantised.integer_products import (
    broadcastable,
    centred,
    integer_product,
    requantise,
)
from onnx_rewrite.passes.quantised.narrow_types import as_float
from onnx_rewrite.passes.quantised.quantisation import dequantised, quantised

_POOL: dict[str, Any] = {
    "auto_pad": "", "ceil_mode": 0, "count_include_pad": 0, "kernel_shape": [], "pads": [],
    "strides": [],
}  # fmt: skip
# The ops that are a plain op between dequantising and quantising: their inputs, and attributes.
_WRAPPED: dict[str, tuple[int, dict[str, Any]]] = {
    "Add": (2, {}),
    "Mul": (2, {}),
    "Sigmoid": (1, {}),
    "LeakyRelu": (1, {"alpha": 0.01}),
    "AveragePool": (1, _POOL),
    "Softmax": (1, {"axis": -1, "opset": 0}),
}


@node_pass(
    "com.microsoft.MatMulIntegerToFloat com.microsoft.DynamicQuantizeMatMul",
    "legalise",
    "close",
    fires=[
        """(uint8[n,3] x, uint8 z) => (y) <int8[3,2] w = {1, -9, 3, 60, 5, 6}, float s = {0.1}> {
          y = com.microsoft.MatMulIntegerToFloat(x, w, s, s, z)
        }""",
        """(float[2,3] x) => (y) <int8[3,2] w = {1, -9, 3, 60, 5, 6}, float[2] s = {0.1, 0.2}> {
          y = com.microsoft.DynamicQuantizeMatMul(x, w, s)
        }""",
    ],
)
def lower_matmul_to_float(b: Site, node: Node) -> Value:
    """Emit the product of integers, its scaling and its bias."""
    attributes(node)
    if node.op == "DynamicQuantizeMatMul":
        x, w, w_scale = required(node, 3, 2)
        x, x_scale, made_zero = b.multi("DynamicQuantizeLinear", 3, x)
        x_zero: Value | None = made_zero
        w_zero, bias = node.optional(3), node.optional(4)
    else:
        x, w, x_scale, w_scale = required(node, 4, 3)
        x_zero, w_zero, bias = (node.optional(i) for i in (4, 5, 6))
    if x.rank == 1 and max(x_scale.rank, w_scale.rank) > 1:
        raise Unknown("the scales of a vector's product have more than one axis")
    if bias and not _is_scaled_at_once(w, x_scale, w_scale):
        raise Unknown("with such scales onnxruntime scales the bias too")
    # Fusion may hand over the two scales in either order, so a vector is always one of columns.
    scale = as_float(b, broadcastable(b, x_scale)) * as_float(b, broadcastable(b, w_scale))
    y = as_float(b, integer_product(b, x, w, x_zero, w_zero)) * scale
    return b.cast(y if bias is None else y + as_float(b, bias), w_scale.dtype)


def _is_scaled_at_once(w: Value, *scales: Value) -> bool:
    """The kernel's product takes one number, and one for each column; any other scale follows."""
    several = [scale for scale in scales if scale.rank > 1 or scale.dims not in ((), (1,))]
    columns = [(*w.dims[:-2], 1, w.dims[-1]), *[w.dims[-1:]] * (w.rank == 2)]
    return len(several) <= 1 and all(s.dims in columns or set(s.dims) == {1} for s in several)


@node_pass(
    "com.microsoft.QGemm",
    "legalise",
    "close",
    fires=[
        """(uint8[2,3] x, int32[2] c) => (y)
          <uint8[2,3] w = {1, 9, 3, 60, 5, 6}, float s = {0.1}, uint8 z = {1}> {
          y = com.microsoft.QGemm<transB = 1>(x, s, z, w, s, z, c, s, z)
        }"""
    ],
)
def lower_q_gemm(b: Site, node: Node) -> Value:
    """Emit the product of integers, its bias and its scaling, to floats or to integers."""
    how = attributes(node, alpha=1.0, transA=0, transB=0)
    x, x_scale, x_zero, w, w_scale, w_zero = required(node, 6, 3)
    dims_of(x, 2)
    dims_of(w, 2)
    x, w = (b.Transpose(m) if how[flag] else m for m, flag in ((x, "transA"), (w, "transB")))
    total = integer_product(b, x, w, x_zero, w_zero)
    if bias := node.optional(6):
        total = total + bias
    factor: Value = broadcastable(b, x_scale) * how["alpha"] * broadcastable(b, w_scale)
    if y_scale := node.optional(7):
        return requantise(b, total, factor / broadcastable(b, y_scale), node.input(8))
    return as_float(b, total) * factor


@node_pass(
    "com.microsoft.QuantizeLinear com.microsoft.DequantizeLinear",
    "legalise",
    "close",
    fires=[
        """(float[2,3] x) => (y) <float s = {0.001}, int16 z = {7}> {
          q = com.microsoft.QuantizeLinear(x, s, z) y = com.microsoft.DequantizeLinear(q, s, z)
        }"""
    ],
)
def lower_microsoft_quantize(b: Site, node: Node) -> Value:
    """Replace these by the standard ops, or lower them where the opset lacks their types."""
    axis = attributes(node, axis=1)["axis"]
    x, scale = required(node, 2, 1)
    zero_point, is_quantize = node.optional(2), node.op == "QuantizeLinear"
    dtype = x.dtype if not is_quantize else zero_point.dtype if zero_point else "uint8"
    is_old = dtype in ("int8", "uint8", "int32") and scale.dtype == "float32"
    if b.model.opset >= (13 if is_old else 21):
        return b.op(node.op, x, scale, zero_point, axis=axis)
    if not is_quantize:
        return b.cast(dequantised(b, node, as_float(b, x)), scale.dtype)
    if dtype not in dtypes.INTS:
        raise Unknown(f"the importers have no {dtype}")
    return b.cast(quantised(b, node, dtype), dtype)


def _real(b: Site, node: Node, index: int) -> Value:
    """The input at `index`, scaled by the two that follow it."""
    levels = centred(b, node.input(index), node.optional(index + 2), "float32")
    return levels * broadcastable(b, node.input(index + 1))


def _stored(b: Site, node: Node, y: Value, index: int, like: Value) -> Value:
    """`y` in the levels of the scale at `index`, and of the zero point that follows it."""
    zero_point = node.optional(index + 1) or b.const(0, like.dtype)
    return requantise(b, y / broadcastable(b, node.input(index)), None, zero_point)


@node_pass(
    " ".join(f"com.microsoft.QLinear{op}" for op in _WRAPPED),
    "legalise",
    "close",
    fires=[
        """(uint8[n,3] p, uint8[3] q) => (y) <float s = {0.37}, float t = {0.11}, uint8 z = {1}> {
          y = com.microsoft.QLinearAdd(p, s, z, q, t, z, t, z)
        }"""
    ],
)
def lower_qlinear_op(b: Site, node: Node) -> Value:
    """Dequantise the inputs, apply the plain op, and quantise its result."""
    op = node.op.removeprefix("QLinear")
    count, defaults = _WRAPPED[op]
    how = attributes(node, **defaults, **at_default(node, channels_last=0))
    required(node, 2, 3 * count)
    inputs = [_real(b, node, 3 * i) for i in range(count)]
    attrs = {name: content for name, content in node.attrs.items() if name in defaults}
    if op == "AveragePool" and how["ceil_mode"] and how["count_include_pad"]:
        y = _mean_of_whole_windows(b, inputs[0], attrs)
    elif op != "Softmax":
        y = b.op(op, *inputs, **attrs)
    elif how["opset"] < 13:
        y = flattened_softmax(b, op, inputs[0], how["axis"])
    else:
        y = b.Softmax(inputs[0], axis=how["axis"])
    return _stored(b, node, y, 3 * count, node.x)


def _mean_of_whole_windows(b: Site, x: Value, attrs: dict[str, Any]) -> Value:
    """Unlike AveragePool, the kernel also counts the part of a window that is past the pads."""
    axes = floored_windows(node_of(b.AveragePool(x, **attrs)))
    return pool(b, "AveragePool", pad(b, x, widths_of(axes)), axes)


@node_pass(
    "com.microsoft.QLinearConcat com.microsoft.QLinearWhere",
    "legalise",
    "close",
    fires=[
        """(uint8[n,3] p, uint8[n,2] q) => (y) <float s = {0.37}, float t = {0.11}, uint8 z = {1}> {
          y = com.microsoft.QLinearConcat<axis = 1>(t, z, p, s, z, q, t, z)
        }"""
    ],
)
def lower_qlinear_choice(b: Site, node: Node) -> Value:
    """Bring each input to the levels of the output, then join them or choose between them."""
    is_where = node.op == "QLinearWhere"
    count = 9 if is_where else max(len(node.inputs) // 3, 1) * 3 + 2
    given = required(node, count)
    starts, target = ((1, 4), 7) if is_where else (range(2, count, 3), 0)

    def is_alike(start: int) -> bool:
        pairs = zip(given[start + 1 : start + 3], given[target : target + 2], strict=True)
        return all(p is q or (p.const and q.const and p.const.key == q.const.key) for p, q in pairs)

    parts = [
        given[i] if is_alike(i) else _stored(b, node, _real(b, node, i), target, given[i])
        for i in starts
    ]
    if is_where:
        attributes(node)
        wide = b.Where(node.x, *(b.cast(part, "int32") for part in parts))
        return b.cast(wide, parts[0].dtype)  # onnxruntime has no Where of int8
    return b.Concat(*parts, axis=attributes(node, axis=0)["axis"])


@node_pass(
    "com.microsoft.QLinearGlobalAveragePool",
    "legalise",
    "close",
    fires=[
        """(uint8[n,2,2,3] x) => (y) <float s = {0.37}, float t = {0.11}, uint8 z = {1}> {
          y = com.microsoft.QLinearGlobalAveragePool(x, s, z, t, z)
        }"""
    ],
)
def lower_qlinear_global_pool(b: Site, node: Node) -> Value:
    """Sum the integers, and scale the sum once."""
    is_last = attributes(node, channels_last=0)["channels_last"]
    x, x_scale, x_zero, y_scale, y_zero = required(node, 5)
    axes = list(range(1, x.rank - 1) if is_last else range(2, x.rank))
    if not axes:
        raise Unknown("its input has no axis to pool")
    total = b.ReduceSum(centred(b, x, x_zero, "int32"), axes, keepdims=1)
    count = b.value(dims.product(x.dims[axis] for axis in axes), "float32")
    return requantise(
        b, total, broadcastable(b, x_scale) / (broadcastable(b, y_scale) * count), y_zero
    )
