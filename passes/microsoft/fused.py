"""The fused products that onnxruntime's optimiser writes."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import schema
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.microsoft.foreign_operands import attributes, required

# The activations that are fused, with the names of their parameters.
_ACTIVATIONS = {
    "Relu": (), "Sigmoid": (), "Tanh": (), "Softplus": (), "Softsign": (), "HardSwish": (),
    "Elu": ("alpha",), "LeakyRelu": ("alpha",), "ThresholdedRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"), "Selu": ("alpha", "gamma"), "Clip": ("min", "max"),
    "ScaledTanh": ("alpha", "beta"), "ParametricSoftplus": ("alpha", "beta"),
}  # fmt: skip


def _activated(b: Site, x: Value, name: str, parameters: dict[str, Any]) -> Value:
    if name not in _ACTIVATIONS or not parameters.keys() <= set(_ACTIVATIONS[name]):
        raise Unknown(f"the activation {name!r} with {sorted(parameters)} is not handled")
    if schema.newest("", name) is None:  # rules/legalise/legacy.yaml takes it from here
        return b.add("", name, [x], parameters, None).y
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
    """Emit the Conv, the sum and the activation."""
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
    """Emit the Gemm and the activation."""
    names = {f"activation_{name}": name for name in ("alpha", "beta", "gamma")}
    how = attributes(
        node, activation="", alpha=1.0, beta=1.0, transA=0, transB=0, **dict.fromkeys(names, 0.0)
    )
    product = {name: content for name, content in node.attrs.items() if "activation" not in name}
    y = b.Gemm(*required(node, 2, 1), node.optional(2), **product)
    parameters = {names[name]: content for name, content in node.attrs.items() if name in names}
    return _activated(b, y, how["activation"], parameters) if how["activation"] else y
