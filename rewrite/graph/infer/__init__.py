"""Infer dtypes, symbolic shapes and the contents of shape tensors, one node at a time."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from onnx_rewrite.graph import dims, dtypes, signature, validity
from onnx_rewrite.graph.dims import Expr, Shape
from onnx_rewrite.graph.infer import (
    contents,
    control,
    fallback,
    linear,
    microsoft,
    nn,
    resize,
    signal,
    tensors,
    windows,
)
from onnx_rewrite.graph.infer.common import Mismatch
from onnx_rewrite.graph.model import Node, Unknown, Value

_SHAPES = (
    tensors.SHAPES | linear.SHAPES | windows.SHAPES | resize.SHAPES | signal.SHAPES | nn.SHAPES
)
_BLIND_TO_WEIGHTS = frozenset({
    "Add", "Sub", "Mul", "Div", "MatMul", "Gemm", "Conv", "BatchNormalization",
    "LayerNormalization",
})  # fmt: skip
_MAX_WEIGHT = 48  # a dim more intricate than this helps nobody, and would grow along a chain


def infer(node: Node) -> bool:
    """Set the types of the node's outputs from its inputs. True if any changed."""
    node.stale = False
    if node.kind == "Constant":
        return False
    before = [_state(value) for value in node.outputs]
    key = _cache_key(node)
    known = node.graph.model.inferred.get(key) if key else None
    if known is None:
        _infer_anew(node)
        if key and not node.error and not any(value.own_dims for value in node.outputs):
            node.graph.model.inferred[key] = [(v.dtype, v.shape, v.sym) for v in node.outputs]
    else:
        node.error = ""
        for value, state in zip(node.outputs, known, strict=True):
            value.dtype, value.shape, value.sym = state
    changed = before != [_state(value) for value in node.outputs]
    for analyse in node.graph.model.analyses:
        changed |= analyse(node)
    return changed


def _cache_key(node: Node) -> Hashable:
    if node.schema is None or node.subgraphs:
        return None
    follows_contents = any(value is not None and value.sym is not None for value in node.inputs)
    is_blind = node.kind in _BLIND_TO_WEIGHTS and not follows_contents and node.x.const is None
    always_runs = node.id >= 0 and node.graph.owner is None  # only then are facts learned from it
    facts = len(node.graph.model.equal_dims)
    return signature.of_node(node, with_weights=not is_blind), always_runs, facts


def _infer_anew(node: Node) -> None:
    node.error = ""
    try:
        types = _types(node)
    except Mismatch as mismatch:
        node.error = str(mismatch)
        types = [(_dtype(node, i), None) for i in range(len(node.outputs))]
    for i, value in enumerate(node.outputs):
        value.dtype, shape = types[i] if i < len(types) else ("", None)
        value.shape = None if shape is None else _settled(shape, value)
        value.sym = None
    if node.schema and node.kind in contents.CONTENTS and not node.error:
        contents.follow(node)


def _state(value: Value) -> tuple[Any, ...]:
    held = value.sym is not None and value.sym.tolist()
    return value.dtype, value.shape, held


def _types(node: Node) -> list[tuple[str, Any]]:
    if node.kind in microsoft.TYPES and (known := microsoft.TYPES[node.kind](node)):
        return known
    if node.schema is None or (node.schema.deprecated and node.op not in _SHAPES):
        return [(_declared_dtype(value), None) for value in node.outputs]
    if node.proto is not None and (why := validity.attribute_problem(node)):
        raise Mismatch(why)
    is_as_read = node.proto is not None and node.id >= 0 and node.graph.owner is None
    if is_as_read and (why := fallback.objection(node)):
        raise Mismatch(why)
    if node.kind in control.TYPES:
        return control.TYPES[node.kind](node, infer)
    if node.kind in _SHAPES and (node.version >= 6 or "broadcast" not in node.attrs):
        try:
            found = _SHAPES[node.kind](node)
        except Unknown:
            pass
        except (IndexError, TypeError, ValueError, ZeroDivisionError) as error:
            raise Mismatch(f"its operands and attributes do not fit together ({error})") from None
        else:
            shapes = found if isinstance(found, list) else [found] * len(node.outputs)
            return [(_dtype(node, i), shape) for i, shape in enumerate(shapes[: len(node.outputs)])]
    return [
        (dtype or _dtype(node, i), shape) for i, (dtype, shape) in enumerate(fallback.types(node))
    ]


def _declared_dtype(value: Value) -> str:
    return dtypes.NAMES.get(value.info.type.tensor_type.elem_type, "") if value.info else ""


def _dtype(node: Node, index: int) -> str:
    schema = node.schema
    if schema is None:
        return ""
    if node.op == "Cast":
        return dtypes.NAMES.get(node.attrs["to"], "")
    if node.op == "ConstantOfShape":
        return str(node.attrs["value"].dtype) if "value" in node.attrs else "float32"
    wanted = schema.output_types[min(index, len(schema.output_types) - 1)]
    for i, value in enumerate(node.inputs):
        if value is not None and value.dtype and schema.input_type(i) == wanted:
            return value.dtype
    allowed = schema.dtypes_of(wanted)
    return next(iter(allowed)) if len(allowed) == 1 else ""


def _settled(shape: tuple[Any, ...], value: Value) -> Shape:
    """The shape with a symbol for each unknown dim, and with what is known to be equal merged."""
    if dims.is_static(shape):
        return shape
    equal = value.graph.model.equal_dims
    settled = []
    for axis, dim in enumerate(shape):
        if dim is None or (isinstance(dim, Expr) and dims.is_intricate(dim, _MAX_WEIGHT)):
            dim = value.unknown_dim(axis)
        settled.append(equal.get(dim, dim) if equal else dim)
    return tuple(settled)
