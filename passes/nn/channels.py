"""Fold a constant factor and offset for each channel into the weights of the node before."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.base import limits
from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array

_WEIGHTS = "float[2,1,1,1] w = {2, -3}"
_STATISTICS = "float[2] s = {1.5, 0.5}, float[2] t = {0.25, -1}, float[2] v = {1, 4}"
_NORM = "y = BatchNormalization(c, s, t, t, v)"


def _layer(value: Value, *ops: str) -> Node | None:
    """The node that makes the value, if its weights can be changed without making more of them."""
    node = value.made_by(*ops)
    # A float16 weight could overflow or vanish where the two steps did not.
    if node is None or not value.used_once or value.dtype not in ("float32", "float64"):
        return None
    weight = node.input(1)
    if weight.const is None or any(each.const is None for each in node.operands[2:]):
        return None
    return node if weight.used_once or weight.const.nbytes <= limits.FOLDED_BYTES else None


def _scaled_weight(b: Site, layer: Node, factor: Value) -> Value:
    weight = layer.input(1)
    if layer.op == "Gemm":
        return weight * b.reshape(
            factor, [factor.size(0), 1] if layer.arg("transB") else factor.dims
        )
    taken, made, *kernel = weight.sizes
    if layer.op == "Conv":
        return weight * b.reshape(factor, [taken, *[1] * (weight.rank - 1)])
    groups = layer.arg("group")
    grouped = b.reshape(weight, [groups, taken // groups, made, *kernel])
    return b.reshape(
        grouped * b.reshape(factor, [groups, 1, made, *[1] * len(kernel)]), weight.dims
    )


def _folded(b: Site, layer: Node, factor: Array | None, offset: Array | None) -> Value:
    """The layer, with its result multiplied by `factor` and then moved by `offset`."""
    if not all(np.isfinite(each).all() for each in (factor, offset) if each is not None):
        raise Unknown("a factor or an offset is not finite")
    dtype, weight, given = layer.y.dtype, layer.input(1), layer.optional(2)
    bias = given and given.numpy().astype(np.float64) * layer.arg("beta", 1)
    if factor is not None:
        weight = _scaled_weight(b, layer, b.const(factor, dtype))
        bias = None if bias is None else bias * factor
    if offset is not None:
        bias = offset if bias is None else bias + offset
    changes = {"beta": None} if layer.op == "Gemm" else {}
    return b.remake(
        layer, layer.x, weight, None if bias is None else b.const(bias, dtype), **changes
    )[0]


@node_pass(
    "BatchNormalization",
    "simplify",
    "close",
    fires=[
        f"(float[1,1,2,2] x) => (y) <{_WEIGHTS}, {_STATISTICS}> {{ c = Conv(x, w) {_NORM} }}",
        f"(float[1,2,2,2] x) => (y) <{_WEIGHTS}, {_STATISTICS}> "
        f"{{ c = ConvTranspose<group = 2>(x, w, s) {_NORM} }}",
        f"(float[3,2] x) => (y) <float[2,2] w = {{1, 2, 3, 4}}, {_STATISTICS}> "
        f"{{ c = Gemm<beta = 3.0, transB = 1>(x, w, s) {_NORM} }}",
    ],
    stays=[
        f"(float[1,1,2,2] x) => (y, c) <{_WEIGHTS}, {_STATISTICS}> {{ c = Conv(x, w) {_NORM} }}"
    ],
)
def fold_batch_norm(b: Site, node: Node) -> Value | None:
    """With fixed statistics a BatchNormalization scales and shifts each channel, which the
    weights of a Conv, a ConvTranspose or a Gemm can do for nothing."""
    layer = _layer(node.x, "Conv", "ConvTranspose", "Gemm")
    is_training = len(node.outputs) > 1 or node.arg("training_mode") or not node.arg("is_test", 1)
    if layer is None or is_training or not node.arg("spatial", 1):
        return None
    if any(each.shape != (node.x.size(1),) for each in node.operands[1:]):
        return None
    scale, shift, mean, variance = (each.numpy().astype(np.float64) for each in node.operands[1:])
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + node.arg("epsilon"))
        return _folded(b, layer, factor, shift - mean * factor)


@node_pass(
    "Add Mul",
    "simplify",
    "close",
    fires=[
        f"(float[1,1,2,2] x) => (y) <{_WEIGHTS}, float[2,1,1] k = {{3, 5}}> "
        "{ c = Conv(x, w) m = Mul(k, c) y = Add(m, k) }",
    ],
    stays=[
        f"(float[1,1,2,2] x) => (y) <{_WEIGHTS}, float[2] k = {{3, 5}}> "
        "{ c = Conv(x, w) y = Add(c, k) }",
    ],
)
def fold_channel_constant(b: Site, node: Node) -> Value | None:
    """A constant for each channel that is added to a convolution, or multiplies it, goes into its
    bias and weights."""
    value, constant = node.operands if node.x.const is None else node.operands[::-1]
    if (
        constant.const is None
        or node.attrs
        or not (layer := _layer(value, "Conv", "ConvTranspose"))
    ):
        return None
    spread = [1] * (value.rank - constant.rank) + constant.sizes
    channels = value.size(1)
    if spread not in ([1, count, *[1] * (value.rank - 2)] for count in (1, channels)):
        return None
    numbers = np.broadcast_to(constant.numpy().ravel().astype(np.float64), channels)
    return _folded(b, layer, *((numbers, None) if node.op == "Mul" else (None, numbers)))
