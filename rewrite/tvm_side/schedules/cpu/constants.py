"""The values that are known at build time, computed in numpy.

TVM's FoldConstant compiles a kernel for each op, and would unpack quantised weights for good.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import relax

from ...dims import dims_of, dtype_of, has_known_dims, is_static, product
from ...importing.weights import Weights
from ...weights_file import Handle

Array = NDArray[Any]

# A result this small is folded even if its operands are smaller.
_SMALL_BYTES = 1 << 16
_NUMPY_DTYPES = {"bool", "float16", "float32", "float64"}
_NUMPY_DTYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def _slice(call: relax.Call, x: Array) -> Array:
    axes, *bounds = ([int(field) for field in arg.fields] for arg in call.args[1:])
    index = [slice(None)] * x.ndim
    for axis, *bound in zip(axes, *bounds, strict=True):
        index[axis] = slice(*bound)
    return x[tuple(index)]


def _reshape(call: relax.Call, x: Array) -> Array:
    return x.reshape(dims_of(call))


def _along(parameter: Array, axis: int, rank: int) -> Array:
    """A scale or zero point, shaped to broadcast."""
    return parameter.reshape([-1 if i == axis % rank else 1 for i in range(rank)])


def _dequantise(call: relax.Call, x: Array, scale: Array, zero: Array) -> Array:
    scale, zero = (_along(p.astype("float32"), call.attrs.axis, x.ndim) for p in (scale, zero))
    return np.asarray((x.astype("float32") - zero) * scale)


# These only move the elements of their first operand.
_MOVES: dict[str, Callable[[relax.Call, Array], Array]] = {
    "relax.reshape": _reshape,
    "relax.squeeze": _reshape,
    "relax.expand_dims": _reshape,
    "relax.flatten": _reshape,
    "relax.permute_dims": lambda call, x: x.transpose(call.attrs.axes and list(call.attrs.axes)),
    "relax.broadcast_to": lambda call, x: np.broadcast_to(x, dims_of(call)),
    "relax.strided_slice": _slice,
}
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "relax.astype": lambda _, x: x,
    "relax.add": lambda _, x, y: x + y,
    "relax.subtract": lambda _, x, y: x - y,
    "relax.multiply": lambda _, x, y: x * y,
    "relax.divide": lambda _, x, y: x / y,
    "relax.concat": lambda call, *parts: np.concatenate(parts, call.attrs.axis),
    "relax.negative": lambda _, x: -x,
    "relax.sqrt": lambda _, x: np.sqrt(x),
    "relax.isnan": lambda _, x: np.isnan(x),
    "relax.less": lambda _, x, y: x < y,
    "relax.where": lambda _, *operands: np.where(*operands),
    "relax.take": lambda call, x, indices: np.take(x, indices, call.attrs.axis, mode="wrap"),
    "relax.dequantize": _dequantise,
}


class Constants:
    """Keeps the calls, not their results, so that one large weight at a time is in memory."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._calls: dict[relax.Expr, relax.Call] = {}
        self._stored_bytes: dict[relax.Expr, int] = {}
        self._small: dict[relax.Expr, Array] = {}
        self.packed: dict[Any, list[Any]] = {}  # see products/sharing.py
        self.matrices: set[tuple[int, ...]] = set()  # the dims of the matmuls' right operands

    def __contains__(self, expr: relax.Expr) -> bool:
        if isinstance(expr, tvm.ir.GenericConst):
            return _is_plain(expr)
        return expr in self._stored_bytes or expr in self._weights.handles

    def record(self, var: relax.Var, call: relax.Call) -> bool:
        """Take note of a call if its result is known."""
        name = call.op.name
        if not _is_plain(call):
            return False
        if name == "relax.shape_to_tensor":
            dims = call.args[0].ty.values
            if dims is None or not is_static(*dims):
                return False
            self._small[var] = np.array([int(dim) for dim in dims], "int64")
            self._stored_bytes[var] = 0
            return True
        operands = _operands(call)
        if not (name in _MOVES or name in _ARITHMETIC) or not all(x in self for x in operands):
            return False
        if name == "relax.strided_slice" and not _has_static_bounds(call):
            return False
        if name == "relax.divide" and not dtype_of(call).startswith("float"):
            return False
        if name == "relax.take" and call.attrs.mode not in ("fast", "wrap"):
            return False
        if name == "relax.dequantize" and (dtype_of(call) != "float32" or not dims_of(call)):
            return False
        self._calls[var] = call
        self._stored_bytes[var] = sum(self._stored_bytes.get(x, _bytes(x)) for x in set(operands))
        if _bytes(call) <= _SMALL_BYTES:
            self._small[var] = self[var]
        return True

    def __getitem__(self, expr: relax.Expr) -> Array:
        if isinstance(expr, tvm.ir.GenericConst):
            return np.from_dlpack(expr.value)
        if expr in self._small:
            return self._small[expr]
        if expr in self._weights.handles:
            return np.asarray(self._weights.handles[expr].read())
        call = self._calls[expr]
        compute = _MOVES.get(call.op.name) or _ARITHMETIC[call.op.name]
        with np.errstate(all="ignore"):
            result = compute(call, *(self[operand] for operand in _operands(call)))
            return np.asarray(result).astype(dtype_of(call), copy=False)

    def is_compact(self, expr: relax.Expr) -> bool:
        """Whether it is known, and no larger than what it is computed from."""
        if expr not in self:
            return False
        return _bytes(expr) <= max(_SMALL_BYTES, self._stored_bytes.get(expr, _bytes(expr)))

    def declare(self, handle: Handle) -> relax.Expr:
        return self._weights.declare(handle)

    def folded(self, expr: relax.Expr) -> relax.Expr:
        """A known value as a weight of its own. A big one is computed only if that is used."""
        return (
            self.arranged(expr, dims_of(expr), lambda array: array)
            if expr in self._calls or expr in self._small
            else expr
        )

    def arranged(
        self, expr: relax.Expr, dims: Sequence[int], arrange: Callable[[Array], Array]
    ) -> relax.Expr:
        """The same for its elements in another order."""
        return self.declare(Handle(tuple(dims), dtype_of(expr), lambda: [arrange(self[expr])]))


def _operands(call: relax.Call) -> list[relax.Expr]:
    if call.op.name == "relax.concat":
        return list(getattr(call.args[0], "fields", call.args))
    return list(call.args)[: 1 if call.op.name in _MOVES else None]


def _has_static_bounds(call: relax.Call) -> bool:
    return all(isinstance(a, tvm.ir.Tuple) and is_static(*a.fields) for a in call.args[1:])


def _is_plain(expr: relax.Expr) -> bool:
    return has_known_dims(expr.ty) and is_static(*dims_of(expr)) and dtype_of(expr) in _NUMPY_DTYPES


def _bytes(expr: relax.Expr) -> int:
    return int(product(dims_of(expr)) * np.dtype(dtype_of(expr)).itemsize)
