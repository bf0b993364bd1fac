"""Emit an op, given as the newest opset has it, for the opset of the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.model import Unknown, Value, plain
from onnx_rewrite.graph.protos import AttributeProto
from onnx_rewrite.graph.schema import Schema
from onnx_rewrite.graph.tensor import Tensor

_DTYPE_ATTRIBUTES = frozenset({"to", "dtype", "output_dtype", "output_datatype"})
# Before these opsets the op has the same operands, but means something else or something less.
_FIRST_OPSET = {
    "Resize": 13, "Scan": 9, "RoiAlign": 16, "GroupNormalization": 21, "GridSample": 20, "DFT": 20,
    "Max": 8, "Min": 8, "Sum": 8, "Mean": 8,
}  # fmt: skip
_TEXT_KINDS = (AttributeProto.STRING, AttributeProto.STRINGS)
_NEGATIVE_AXES_OPSET = 11
_OLDEST_OPSET = 7  # before it, ops did not broadcast as numpy does


class NeedsOpset(Exception):  # noqa: N818
    """The model's opset cannot say this."""

    def __init__(self, opset: int) -> None:
        super().__init__(f"it needs opset {opset}")
        self.opset = opset


def for_opset(
    domain: str, op: str, opset: int, args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Schema, list[Any], dict[str, Any]]:
    """The schema, inputs and attributes. Raises NeedsOpset with the first one that will do."""
    newest = schema.newest(domain, op)
    if newest is None:
        raise Unknown(f"the installed onnx has no op {op}")
    if len(args) > newest.max_inputs:
        raise TypeError(f"{op} takes at most {newest.max_inputs} inputs")
    first = 1 if domain else max(_FIRST_OPSET.get(op, 0), _OLDEST_OPSET)
    problem = ""
    for tried in range(max(opset, first), max(schema.newest_opsets()[domain], opset) + 1):
        formal = schema.find(domain, op, tried)
        try:
            if formal is not None and not formal.deprecated:
                inputs, attrs = _for_version(formal, newest, tried, args, keywords)
                if tried == opset:
                    return formal, inputs, attrs
                if not domain:
                    raise NeedsOpset(tried)
        except Unknown as reason:
            problem = str(reason)
    raise Unknown(f"no opset has this {op}: {problem}")


def _for_version(
    formal: Schema, newest: Schema, opset: int, args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    inputs, attrs = list(args[: formal.max_inputs]), {}
    named = dict(zip(newest.inputs[len(inputs) :], args[len(inputs) :], strict=False)) | keywords
    for name, content in named.items():
        if content is None:
            continue
        own = formal.own_name(name)
        if own is None:
            if isinstance(content, Value) or content != newest.defaults.get(name):
                raise Unknown(f"it has no operand {name!r}")
        elif own in formal.attribute_types:
            attrs[own] = attribute(name, content, formal.attribute_types[own])
        else:
            index = formal.inputs.index(own)
            inputs += [None] * (index + 1 - len(inputs))
            inputs[index] = content
    while inputs and inputs[-1] is None:
        inputs.pop()
    if any(i >= len(inputs) or inputs[i] is None for i in formal.required):
        raise Unknown("an input is missing")
    if missing := [name for name in formal.required_attributes if name not in attrs]:
        raise Unknown(f"the attribute {missing[0]!r} is missing")
    for i, content in enumerate(inputs):
        dtype = content.dtype if isinstance(content, Value) else ""
        if dtype in dtypes.CODES and dtype not in formal.dtypes_of(formal.input_type(i)):
            raise Unknown(f"it does not take {dtype}")
    if formal.op in schema.SOFTMAX_OPS and opset < 13:
        if inputs[0].axis(attrs.get("axis", -1)) != inputs[0].rank - 1:
            raise Unknown("it flattens the trailing axes")
        attrs["axis"] = inputs[0].rank - 1
    if opset < _NEGATIVE_AXES_OPSET:
        _count_axes_from_front(formal.op, inputs, attrs)
    return inputs, attrs


def _count_axes_from_front(op: str, inputs: list[Any], attrs: dict[str, Any]) -> None:
    sample = next((item for item in inputs if isinstance(item, Value)), None)
    axes = attrs.get("axes", [attrs["axis"]] if "axis" in attrs else [])
    if sample is not None and min(axes, default=0) < 0:
        rank = sample.rank + (len(axes) if op == "Unsqueeze" else op == "OneHot")
        axes = [axis + rank if axis < 0 else axis for axis in axes]
        attrs.update({"axes": axes} if "axes" in attrs else {"axis": axes[0]})


def attribute(name: str, content: Any, kind: int = 0) -> Any:
    """The content as the working graph holds attributes."""
    if kind == AttributeProto.TENSOR:
        if isinstance(content, Value):
            content = content.numpy()
        return content if isinstance(content, Tensor) else Tensor.of(np.asarray(content))
    if isinstance(content, Value):
        content = plain(content)
    if isinstance(content, np.ndarray | np.generic):
        content = content.tolist()
    if name in _DTYPE_ATTRIBUTES and isinstance(content, str):
        return dtypes.CODES[content]
    if isinstance(content, tuple | range):
        content = list(content)
    many = isinstance(content, list)
    if kind in (AttributeProto.INT, AttributeProto.FLOAT) and many:
        (content,), many = content, False
    items = content if many else [content]
    if any(isinstance(item, Expr) for item in items):
        raise Unknown(f"{name} is dynamic")
    if kind in (AttributeProto.FLOAT, AttributeProto.FLOATS):
        items = [float(np.float32(item)) for item in items]
    elif kind in (AttributeProto.INT, AttributeProto.INTS):
        items = [int(item) for item in items]
    elif kind in _TEXT_KINDS and not all(isinstance(item, str) for item in items):
        raise TypeError(f"{name} takes text")
    return items if many or kind in (AttributeProto.INTS, AttributeProto.FLOATS) else items[0]
