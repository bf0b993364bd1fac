"""Arithmetic on dims, each an int or a symbolic expression."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import tvm
from tvm import relax, tirx

Dim = Any


def plain(dim: Dim) -> Dim:
    return int(dim.value) if isinstance(dim, tirx.IntImm) else dim


def dims_of(tensor: relax.Expr) -> list[Dim]:
    return [plain(dim) for dim in tensor.ty.shape.values]


def dtype_of(expr: Any) -> str:
    return str(tvm.DataType(getattr(expr.ty.dtype, "dtype", expr.ty.dtype)))


def has_known_dims(ty: tvm.ir.Type) -> bool:
    """Whether it is a tensor whose dims are symbols or numbers, none of them 0."""
    if not isinstance(ty, relax.TensorType) or not isinstance(ty.shape, relax.ShapeExpr):
        return False
    return ty.dtype is not None and all(int(dim) > 0 for dim in ty.shape.values if is_static(dim))


def is_static(*dims: Dim) -> bool:
    return all(isinstance(plain(dim), int) for dim in dims)


def is_one(dim: Dim) -> bool:
    return is_static(dim) and plain(dim) == 1


def equal(a: Dim, b: Dim) -> bool:
    """Whether they provably are."""
    if is_static(a) or is_static(b):
        return is_static(a, b) and plain(a) == plain(b)
    return bool(a.same_as(b) or tvm.sym.Analyzer().can_prove_equal(a, b))


def all_equal(a: Sequence[Dim], b: Sequence[Dim]) -> bool:
    return len(a) == len(b) and all(map(equal, a, b))


def product(dims: Iterable[Dim]) -> Dim:
    return plain(math.prod(map(plain, dims)))


def ceil_div(dim: Dim, step: int) -> Dim:
    return (plain(dim) + (step - 1)) // step


def round_up(dim: Dim, step: int) -> Dim:
    return ceil_div(dim, step) * step


def unravel(index: Any, dims: Sequence[Dim]) -> list[Any]:
    """The indices into these dims of a flat index."""
    if not is_static(*dims[1:]):
        # Unsigned, it needs no correction for the sign, and TVM's simplifier does not dwell on it.
        rest, places = index.astype("uint64"), []
        for dim in reversed(dims[1:]):
            size = tirx.const(dim, "uint64") if isinstance(dim, int) else dim.astype("uint64")
            places.append(tirx.truncmod(rest, size))
            rest = tirx.truncdiv(rest, size)
        return [place.astype("int64") for place in (rest, *reversed(places))]
    indices = []
    for dim in reversed(dims[1:]):
        indices.append(index % dim)
        index = index // dim
    return [index, *reversed(indices)] if dims else []


def ravel(indices: Sequence[Any], dims: Sequence[Dim]) -> Any:
    flat = 0
    for index, dim in zip(indices, dims, strict=True):
        flat = flat * dim + index
    return flat


def common_runs(a: Sequence[Dim], b: Sequence[Dim]) -> list[tuple[list[int], list[int]]]:
    """Cut two shapes of one size into the shortest runs of axes with equal products.

    Axes of size 1 are in no run.
    """
    left, right = ([i for i, dim in enumerate(dims) if not is_one(dim)] for dims in (a, b))
    runs = []
    while left or right:
        cuts = (
            (i, j)
            for i in range(1, len(left))
            for j in range(1, len(right))
            if equal(product(a[k] for k in left[:i]), product(b[k] for k in right[:j]))
        )
        i, j = next(cuts, (len(left), len(right)))
        runs.append((left[:i], right[:j]))
        left, right = left[i:], right[j:]
    return runs
