"""Compute a node whose operands are all constant, where that does not make the model grow."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onnx_rewrite.base import limits
from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.infer.contents import take_slices
from onnx_rewrite.graph.infer.tensors import permutation
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.graph.runtime import session
from onnx_rewrite.graph.tensor import Array, Tensor
from onnx_rewrite.graph.writer import write_node

_RESHAPES = frozenset({"Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten"})
_MOVES = _RESHAPES | {"Transpose", "Slice", "Concat", "Gather", "Split"}
_MAX_RUNTIME_BYTES = 64 << 20  # onnxruntime needs all operands in memory at once


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


# Only ops on which numpy gives the very bits that ONNX asks for.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": _divide, "Neg": np.negative,
    "Abs": np.abs, "Sqrt": np.sqrt, "Floor": np.floor, "Ceil": np.ceil, "Equal": np.equal,
    "Less": np.less, "Greater": np.greater, "LessOrEqual": np.less_equal, "Where": np.where,
    "GreaterOrEqual": np.greater_equal, "Not": np.logical_not, "And": np.logical_and,
    "Or": np.logical_or, "Xor": np.logical_xor, "Tile": np.tile, "Reciprocal": np.reciprocal,
    "Min": lambda *arrays: functools.reduce(np.minimum, arrays),
    "Max": lambda *arrays: functools.reduce(np.maximum, arrays),
}  # fmt: skip
_KERNELS: dict[str, Any] = {
    "Cast": lambda node, x: x,
    "Transpose": lambda node, x: x.transpose(permutation(node)),
    "Concat": lambda node, *arrays: np.concatenate(
        [a for a in arrays if a.size] or arrays[:1], node.attrs["axis"]),
    "Gather": lambda node, x, indices: x.take(indices, node.arg("axis")),
    "Slice": lambda node, x, *_: take_slices(node, x),
    "Expand": lambda node, x, _: np.broadcast_to(x, node.y.sizes),
    "Range": lambda node, start, _, delta: (
        np.arange(node.y.size(0)).astype(start.dtype) * delta + start),
    "ConstantOfShape": lambda node, _: np.full(
        node.y.sizes, node.attrs["value"].numpy().ravel()[0] if "value" in node.attrs else 0,
        node.y.dtype),
    "Trilu": lambda node, x, k=0: (np.triu if node.arg("upper") else np.tril)(x, int(np.sum(k))),
}  # fmt: skip
_KERNELS |= dict.fromkeys(_FUNCTIONS, lambda node, *arrays: _FUNCTIONS[node.op](*arrays))


def fold(node: Node, *, copy_shared: bool = False, use_runtime: bool = True) -> list[Tensor] | None:
    """The node's outputs, or None if it cannot or should not be folded.

    A weight that other nodes read stays in the model, so it is not folded unless `copy_shared`.
    """
    operands = node.operands
    if not operands or any(value.const is None for value in operands) or node.error:
        return None
    if node.schema is None or node.subgraphs or node.op in schema.RANDOM_OPS | {"Dropout"}:
        return None
    if node.kind in _RESHAPES and node.y.static and node.x.dtype != "string":
        weight = _tensor(node.x)
        if copy_shared or node.x.used_once or weight.nbytes <= limits.FOLDED_BYTES:
            return [Tensor(weight.dtype, tuple(node.y.sizes), weight.source)]
    if any(value.dtype not in dtypes.PLAIN for value in (*operands, *node.outputs)):
        return None
    if _unpacks_quantised(node) or not _is_worth_it(node, copy_shared):
        return None
    if node.kind in _KERNELS and node.y.static and "broadcast" not in node.attrs:
        return _with_numpy(node)
    return _with_onnxruntime(node) if use_runtime else None


def _tensor(value: Value) -> Tensor:
    if value.const is None:
        raise Unknown(f"{value.name!r} is not constant")
    return value.const


def _unpacks_quantised(node: Node) -> bool:
    if node.op in ("DequantizeLinear", "QuantizeLinear"):  # also what backends look for
        return True
    narrow = node.x.dtype in ("int8", "uint8") and _tensor(node.x).size > 1
    return narrow and node.op not in _MOVES and dtypes.BITS[node.y.dtype] > 8


def _is_worth_it(node: Node, copy_shared: bool) -> bool:
    if node.op in ("ConstantOfShape", "Tile") and 0 in (node.y.shape or ())[1:]:
        return False  # not every importer can store such a constant
    held = {value: _tensor(value).nbytes for value in node.operands}
    if not all(value.static for value in node.outputs):  # NonZero and the like
        return sum(held.values()) * 64 <= limits.FOLDED_BYTES
    made = sum(math.prod(v.sizes) * dtypes.BITS[v.dtype] // 8 for v in node.outputs)
    freed = sum(size for value, size in held.items() if copy_shared or value.used_once)
    is_part = node.op in ("Slice", "Gather") and made * 2 <= held[node.x]
    return is_part or made <= freed + limits.FOLDED_BYTES


def _with_numpy(node: Node) -> list[Tensor] | None:
    tensors, kernel = [_tensor(value) for value in node.operands], _KERNELS[node.kind]
    if node.op == "Div" and node.y.dtype in dtypes.INTS and not tensors[1].numpy().all():
        return None
    if node.op == "Gather" and tensors[1].size:
        size, indices = node.x.size(node.arg("axis")), tensors[1].numpy()
        if indices.min() < -size or indices.max() >= size:
            return None

    def compute() -> Array:
        with np.errstate(all="ignore"):
            result = np.asarray(kernel(node, *(tensor.numpy() for tensor in tensors)))
            return result.astype(node.y.dtype, copy=False)

    return [Tensor.lazy(node.y.dtype, tuple(node.y.sizes), compute, tensors)]


def _with_onnxruntime(node: Node) -> list[Tensor] | None:
    if sum(_tensor(value).nbytes for value in node.operands) > _MAX_RUNTIME_BYTES:
        return None
    model = ModelProto(ir_version=8)
    model.opset_import.add(domain=node.domain, version=max(node.version, 1 if node.domain else 7))
    proto = model.graph.node.add()
    write_node(node, proto)
    proto.input[:] = [f"in{i}" if value else "" for i, value in enumerate(node.inputs)]
    proto.output[:] = [f"out{i}" for i in range(len(node.outputs))]
    for name, value in zip(proto.input, node.inputs, strict=True):
        if value is not None:
            model.graph.initializer.append(_tensor(value).to_proto())
            model.graph.initializer[-1].name = name
    for name in proto.output:
        model.graph.output.add(name=name)
    try:
        results = session(model.SerializeToString()).run(None, {})
    except Exception:  # it lacks the op or the dtype, so the node stays
        return None
    return [Tensor.of(np.asarray(result)) for result in results]
