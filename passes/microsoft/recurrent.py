"""onnxruntime's LSTM with quantised weights."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.control.recurrent import unrolled_layer
from onnx_rewrite.passes.microsoft.foreign_operands import required
from onnx_rewrite.passes.parts.shaping import dims_of

_ATTRIBUTES = {
    "activation_alpha", "activation_beta", "activations", "clip", "direction", "hidden_size",
    "input_forget",
}  # fmt: skip


def _weights(b: Site, codes: Value, scale: Value, zero: Value) -> Value:
    """As LSTM has them."""
    directions, _, _ = dims_of(codes, 3)
    scale, zero = (
        b.reshape(v, [directions, v.size(-1) if v.rank == 2 else 1, 1]) for v in (scale, zero)
    )
    return (b.cast(b.transpose(codes, [0, 2, 1]), "float32") - b.cast(zero, "float32")) * scale


def _as_bytes(b: Builder, x: Value) -> Value:
    """Each element at the nearest of 256 levels, which span them all and 0."""
    codes, scale, zero = b.multi("DynamicQuantizeLinear", 3, x)
    return (b.cast(codes, "float32") - b.cast(zero, "float32")) * scale


@node_pass(
    "com.microsoft.DynamicQuantizeLSTM",
    "legalise",
    "close",
    fires=[
        """(float[2,n,2] x) => (y, h) <float[1] s = {0.004}, int8[1] z = {0},
          int8[1,2,4] w = {-103, 120, -43, 60, -34, -45, 6, -57},
          int8[1,1,4] r = {119, 110, -81, 105}> {
          y, h = com.microsoft.DynamicQuantizeLSTM<hidden_size = 1>
            (x, w, r, "", "", "", "", "", s, z, s, z) }"""
    ],
)
def unroll_quantised_lstm(b: Site, node: Node) -> list[Value]:
    """Write out each step of the LSTM. As onnxruntime does, round the whole input to bytes, and the
    state at each step. The weights stay bytes in the file."""
    x, w, r = required(node, 3, 9)
    if unknown := node.attrs.keys() - _ATTRIBUTES:
        raise Unknown(f"the attribute {min(unknown)} is not handled")
    if node.optional(4):
        raise Unknown("with sequence_lens, onnxruntime's rounding depends on its threads")
    weights = _weights(b, w, node.input(8), node.input(9))
    recurrence = _weights(b, r, node.input(10), node.input(11))
    rounded = _as_bytes(b, x)
    b.multi(
        "LSTM", len(node.outputs), rounded, weights, recurrence, *node.inputs[3:8], **node.attrs
    )
    return unrolled_layer(b, b.nodes.pop(), _as_bytes)
