"""Ops that Relax lacks, as calls of functions that do not exist. Planning puts kernels there.

Each is a record of its operands and attributes, so that nothing has to be found again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import tvm
from tvm import relax

_PREFIX = "onnx_rewrite."


@dataclass(frozen=True)
class KernelOp:
    """A field is a tensor, an int, a tuple of ints or None."""

    def call(self, dims: Sequence[Any], dtype: str) -> relax.Call:
        given = (getattr(self, field.name) for field in fields(self))
        args = [relax.Tuple([]) if each is None else each for each in given]
        args = [relax.prim_value(each) if isinstance(each, int) else each for each in args]
        args = [relax.ShapeExpr(each) if isinstance(each, tuple) else each for each in args]
        result = relax.TensorType(list(dims), dtype)
        return relax.call_pure_packed(_PREFIX + type(self).__name__, *args, ty_args=[result])


def of(call: relax.Call) -> KernelOp | None:
    function = call.args[0] if call.op.name == "relax.call_pure_packed" else None
    name = str(getattr(function, "global_symbol", ""))
    kind = next((k for k in KernelOp.__subclasses__() if _PREFIX + k.__name__ == name), None)
    return kind(*map(_field, call.args[1:])) if kind else None


def _field(arg: Any) -> Any:
    if isinstance(arg, tvm.tirx.IntImm):
        return int(arg)
    if isinstance(arg, relax.ShapeExpr):
        return tuple(map(int, arg.values))
    return arg if isinstance(arg.ty, relax.TensorType) else None


@dataclass(frozen=True)
class BlockMatMul(KernelOp):
    """Float32 rows times a weight as MatMulNBits stores it."""

    x: relax.Expr
    codes: relax.Expr
    scales: relax.Expr
    zero_points: relax.Expr | None
    bits: int
    block_size: int
    depth: int
    may_round: int  # `x` to bytes


@dataclass(frozen=True)
class BlockTake(KernelOp):
    """Columns of such a weight, as float32. An index that is out of range gives zeros."""

    indices: relax.Expr
    codes: relax.Expr
    scales: relax.Expr
    zero_points: relax.Expr | None
    bits: int
    block_size: int


@dataclass(frozen=True)
class IntegerMatMul(KernelOp):
    """Bytes with one zero point, times a weight of bytes with one for all columns or for each."""

    x: relax.Expr
    weight: relax.Expr
    zero_point: relax.Expr | None
    weight_zero_points: relax.Expr | None


@dataclass(frozen=True)
class IntegerConv(KernelOp):
    """The same for a convolution."""

    x: relax.Expr
    weight: relax.Expr
    zero_point: relax.Expr | None
    weight_zero_points: relax.Expr | None
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    groups: int


@dataclass(frozen=True)
class ByteTable(KernelOp):
    """For each unsigned byte, its entry among 256."""

    x: relax.Expr
    table: relax.Expr


@dataclass(frozen=True)
class Extreme(KernelOp):
    """The largest or the least of floats. Relax's own starts from a finite number."""

    x: relax.Expr
    axes: int  # a bit for each
    keeps_dims: int
    is_max: int


@dataclass(frozen=True)
class Attend(KernelOp):
    """ONNX's Attention of four axes. With `last_keys`, each sample's keys end there, and its
    queries stand at the last of them. A `window` other than 0 is how many keys a query sees.
    With a `cap`, a score is `cap * tanh(score / cap)`, and the window of a query that is only
    padding ends at its sample's last key, as in onnxruntime."""

    queries: relax.Expr
    keys: relax.Expr
    values: relax.Expr
    mask: relax.Expr | None
    scale: relax.Expr
    is_causal: int
    last_keys: relax.Expr | None = None
    window: int = 0
    cap: relax.Expr | None = None


@dataclass(frozen=True)
class AlignRegions(KernelOp):
    """RoiAlign that takes means."""

    x: relax.Expr
    regions: relax.Expr
    images: relax.Expr
    scale: relax.Expr
    samples: int
    is_centred: int
