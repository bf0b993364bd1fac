"""ONNX's protobuf classes, schema registry and shape inference.

The rewriting path takes them from here and never runs `import onnx`, which alone takes longer than
rewriting most models. See `cli/startup.py` for the other half.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        SparseTensorProto,
        TensorProto,
        TypeProto,
        ValueInfoProto,
    )
else:
    _messages = import_module("onnx.onnx_ml_pb2")
    AttributeProto = _messages.AttributeProto
    FunctionProto = _messages.FunctionProto
    GraphProto = _messages.GraphProto
    ModelProto = _messages.ModelProto
    NodeProto = _messages.NodeProto
    SparseTensorProto = _messages.SparseTensorProto
    TensorProto = _messages.TensorProto
    TypeProto = _messages.TypeProto
    ValueInfoProto = _messages.ValueInfoProto

NEWEST_IR_VERSION: int = import_module("onnx.onnx_ml_pb2").IR_VERSION
_native: Any = import_module("onnx.onnx_cpp2py_export")
registry, inference = _native.defs, _native.shape_inference

__all__ = [
    "NEWEST_IR_VERSION",
    "AttributeProto",
    "FunctionProto",
    "GraphProto",
    "ModelProto",
    "NodeProto",
    "SparseTensorProto",
    "TensorProto",
    "TypeProto",
    "ValueInfoProto",
    "inference",
    "registry",
]
