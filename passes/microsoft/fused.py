"""The normalisations and the fused products that onnxruntime's optimiser writes."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.microsoft.foreign_operands import attributes, required
from onnx_rewrite.passes.parts.precision import working_dtype
from onnx_rewrite.passes.parts.shaping import dims_of

_LAYER_NORM_OPSET = 17
# The activations that are fused, with the names of their parameters.
_ACTIVATIONS = {
    "Relu": (), "Sigmoid": (), "Tanh": (), "Softplus": (), "Softsign": (), "HardSwish": (),
    "Elu": ("alpha",), "LeakyRelu": ("alpha",), "ThresholdedRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"), "Selu": ("alpha", "gamma"), "Clip": ("min", "max"),
}  # fmt: skip


def _inverse_root_mean_square(b: Site, x: Value, axis: int, epsilon: float) -> Value:
    axes = list(range(x.axis(axis), x.rank))
    return b.Reciprocal(b.Sqrt(b.ReduceMean(x * x, axes, keepdims=1) + epsilon))


def _layer_norm(b: Site, x: Value, scale: Value, shift: Value | None, epsilon: float) -> Value:
    scale, shift = b.cast(scale, x.dtype), shift and b.cast(shift, x.dtype)
    # The opset cannot be raised yet: the nodes behind this one have no types to be respelled by.
    if b.model.opset >= _LAYER_NORM_OPSET:
        return b.LayerNormalization(x, scale, shift, axis=-1, epsilon=epsilon)
    deviation = x - b.ReduceMean(x, [x.rank - 1], keepdims=1)
    scaled = deviation * _inverse_root_mean_square(b, deviation, -1, epsilon) * scale
    return scaled if shift is None else scaled + shift


@node_pass(
    "SimplifiedLayerNormalization",
    "legalise",
    "close",
    fires=["(float[n,4] x, float[4] g) => (y) { y = SimplifiedLayerNormalization(x, g) }"],
)
def lower_simplified_layer_norm(b: Site, node: Node) -> list[Value]:
    """Spell out onnxruntime's RMS normalisation, which sits in the standard domain."""
    how = attributes(node, axis=-1, epsilon=1e-5, stash_type=1)
    x, scale = required(node, 2)
    if scale.dtype != x.dtype:
        raise Unknown("its input and its scale differ in dtype")
    wide = b.cast(x, working_dtype(x))
    inverse = _inverse_root_mean_square(b, wide, how["axis"], how["epsilon"])
    y = wide * inverse * b.cast(scale, wide.dtype)
    return [b.cast(y, x.dtype), b.cast(inverse, "float32")]


@node_pass(
    "com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization",
    "legalise",
    "close",
    fires=[
        """opset 11 (float[n,2,4] x, float[n,2,4] s, float[4] g, float[4] c) => (y) {
          y = com.microsoft.SkipLayerNormalization(x, s, g, c, c)
        }""",
        """(float[1,2,4] x, float[1,2,4] s, float[4] g) => (y, total) {
          y, mean, inverse, total = com.microsoft.SkipSimplifiedLayerNormalization(x, s, g)
        }""",
    ],
)
def lower_skip_layer_norm(b: Site, node: Node) -> list[Value | None]:
    """Spell out the sum with the residual and the bias, and its normalisation."""
    epsilon = attributes(node, epsilon=1e-12)["epsilon"]
    is_simplified = "Simplified" in node.op
    x, skip, scale = required(node, 3, 1 if is_simplified else 2)
    dtype = working_dtype(x)
    total = b.cast(x, dtype) + b.cast(skip, dtype)
    if bias := node.optional(3 if is_simplified else 4):
        total = total + b.cast(bias, dtype)
    if is_simplified:
        y = total * _inverse_root_mean_square(b, total, -1, epsilon) * b.cast(scale, dtype)
    else:
        y = _layer_norm(b, total, scale, node.optional(3), epsilon)
    return [b.cast(y, x.dtype), None, None, b.cast(total, x.dtype)]


@node_pass(
    "com.microsoft.EmbedLayerNormalization",
    "legalise",
    "close",
    fires=[
        """(int32[n,s] ids, float[3,4] w, float[6,4] p, float[4] g) => (y) {
          y, lengths = com.microsoft.EmbedLayerNormalization(ids, ids, w, p, w, g, g)
        }"""
    ],
)
def lower_embed_layer_norm(b: Site, node: Node) -> list[Value]:
    """Spell out the sum of the embeddings of word, position and segment, and its normalisation."""
    epsilon = attributes(node, epsilon=1e-12, mask_index_type=1)["epsilon"]
    (ids,) = required(node, 1, 8)
    batch, length = dims_of(ids, 2)
    words, dtype = node.input(2), working_dtype(node.input(2))
    tables = [(words, ids), (node.input(3), node.optional(8) or b.ramp(length))]
    if segments := node.optional(1):
        tables.append((node.input(4), segments))
    first, *others = (b.cast(b.Gather(table, rows), dtype) for table, rows in tables)
    total = sum(others, first)
    y = _layer_norm(b, total, node.input(5), node.input(6), epsilon)
    if mask := node.optional(7):
        lengths = b.ReduceSum(b.cast(b.Equal(mask, 1), "int32"), [1], keepdims=0)
    else:
        lengths = b.full([batch], 0, "int32")
    return [b.cast(y, words.dtype), lengths, b.cast(total, words.dtype)]


@node_pass(
    "com.microsoft.FusedMatMul",
    "legalise",
    "close",
    fires=[
        """(float[n,2,3] x, float[n,4,3] w) => (y) {
          y = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(x, w)
        }"""
    ],
)
def lower_fused_matmul(b: Site, node: Node) -> Value:
    """Spell out the Transposes and the scaling that were fused into a MatMul."""
    how = attributes(node, alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0)
    factors = []
    for x, side in zip(required(node, 2), "AB", strict=True):
        order = list(range(x.rank))
        if how[f"transBatch{side}"] and x.rank > 2:
            order = [*order[1:-1], 0, order[-1]]
        if how[f"trans{side}"]:
            order[-2:] = order[:-3:-1]
        factors.append(b.transpose(x, order))
    product = b.MatMul(*factors)
    return product if how["alpha"] == 1 else product * how["alpha"]


def _activated(b: Site, x: Value, name: str, parameters: dict[str, Any]) -> Value:
    if name not in _ACTIVATIONS or not parameters.keys() <= set(_ACTIVATIONS[name]):
        raise Unknown(f"the activation {name!r} with {sorted(parameters)} is not handled")
    return b.op(name, x, **parameters)


@node_pass(
    "com.microsoft.FusedConv",
    "legalise",
    "close",
    fires=[
        """(float[n,1,3,3] x, float[2,1,2,2] w) => (y) {
          y = com.microsoft.FusedConv<activation = "Clip", activation_params = [0.0, 1.0]>(x, w)
        }"""
    ],
)
def lower_fused_conv(b: Site, node: Node) -> Value:
    """Spell out the Conv, the sum and the activation."""
    lists: dict[str, Any] = {name: [] for name in ("dilations", "kernel_shape", "pads", "strides")}
    how = attributes(node, activation="", activation_params=[], auto_pad="", group=1, **lists)
    window = {name: content for name, content in node.attrs.items() if "activation" not in name}
    y = b.Conv(*required(node, 2, 2), node.optional(2), **window)
    if residual := node.optional(3):
        y = y + residual
    if not how["activation"]:
        return y
    names, numbers = _ACTIVATIONS.get(how["activation"], ()), how["activation_params"]
    if len(numbers) < len(names):
        raise Unknown("its activation lacks a parameter")
    return _activated(b, y, how["activation"], dict(zip(names, numbers, strict=False)))


@node_pass(
    "com.microsoft.FusedGemm",
    "legalise",
    "close",
    fires=[
        """(float[n,3] x, float[2,3] w, float[2] c) => (y) {
          y = com.microsoft.FusedGemm<transB = 1, activation = "Relu">(x, w, c)
        }"""
    ],
)
def lower_fused_gemm(b: Site, node: Node) -> Value:
    """Spell out the Gemm and the activation."""
    names = {f"activation_{name}": name for name in ("alpha", "beta", "gamma")}
    how = attributes(
        node, activation="", alpha=1.0, beta=1.0, transA=0, transB=0, **dict.fromkeys(names, 0.0)
    )
    product = {name: content for name, content in node.attrs.items() if "activation" not in name}
    y = b.Gemm(*required(node, 2, 1), node.optional(2), **product)
    parameters = {names[name]: content for name, content in node.attrs.items() if name in names}
    return _activated(b, y, how["activation"], parameters) if how["activation"] else y
