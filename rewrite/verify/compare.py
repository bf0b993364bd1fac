"""How far an answer is from the right one, and whether rounding explains it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.tensor import Array

# (rtol, atol), from the finest type to the coarsest.
_LIMITS = {
    "float64": (1e-6, 1e-10),
    "float32": (1e-3, 1e-6),
    "float16": (1e-2, 1e-3),
    "bfloat16": (5e-2, 1e-2),
}
# A sum that cancels to about 0 keeps the error of its terms, which are about as big as its
# neighbours. So each element also gets this share of the rtol of a typical one.
_SHARE_OF_TYPICAL = {"float64": 1.0, "float32": 0.1, "float16": 0.5, "bfloat16": 0.5}
_MOST_EXCESS = 10  # times its tolerance, of one element of many whose noise has been measured
_SAMPLE = 100_000


@dataclass(frozen=True)
class Tolerance:
    """By dtype, unless the user gives `rtol` or `atol`. Integers must be equal."""

    rtol: float | None = None
    atol: float | None = None
    precision: str = "float64"  # the coarsest float that the model computes in

    def allowed(self, want: Array) -> Array:
        """The error that each element may have."""
        if want.dtype.kind not in "fiu":
            return np.zeros(want.shape)
        size = np.abs(np.where(np.isfinite(want), want, 0).astype(np.float64))
        if want.dtype.kind != "f":
            return np.asarray((self.atol or 0) + (self.rtol or 0) * size)
        dtype = max(want.dtype.name, self.precision, key=list(_LIMITS).index)
        rtol, atol = _LIMITS[dtype]
        atol += rtol * _SHARE_OF_TYPICAL[dtype] * _typical(size)
        rtol, atol = (own if given is None else given for own, given in
                      ((rtol, self.rtol), (atol, self.atol)))  # fmt: skip
        return np.asarray(atol + rtol * size)

    def takes_as_a_whole(self, error: Array, want: Array) -> bool:
        """Whether the errors are within it in norm, and none is far beyond its own. A tolerance
        that the user gave holds for each element."""
        if self.rtol is not None or self.atol is not None:
            return False
        allowed = self.allowed(want)
        is_near = bool((error <= _MOST_EXCESS * allowed).all())
        return is_near and bool(np.linalg.norm(error) <= np.linalg.norm(allowed))


def precision(*models: Model) -> str:
    """The coarsest float that any node gives. The models' types must have been inferred."""
    seen = {v.dtype for m in models for n in m.graph.walk() for v in n.outputs if v.const is None}
    return next((dtype for dtype in reversed(_LIMITS) if dtype in seen), "float64")


def _typical(size: Array) -> float:
    """The lower median, so that a mask of -1e9 on half the elements does not widen the rest."""
    sample = size[size > 0]
    sample = sample[:: max(1, sample.size // _SAMPLE)]
    return float(np.quantile(sample, 0.5, method="lower")) if sample.size else 0.0


@dataclass(frozen=True)
class Comparison:
    name: str
    problem: str = ""  # how the two differ; empty if they agree
    error: float = 0.0  # the largest
    allowed: float = 0.0  # at that element
    share: float = 0.0  # the most of its tolerance that any element uses; over 1 is a problem
    wrong: int = 0  # elements
    compared: int = 0  # elements that have a finite right answer
    made_finite: int = 0  # elements that are finite, where the right answer is not
    size: int = 0

    @property
    def vacuous(self) -> str:
        """Why agreement would prove nothing; empty if it does prove something."""
        return "" if self.compared else "all NaN or Inf" if self.size else "empty"

    def __str__(self) -> str:
        if self.problem or self.vacuous:
            return self.problem or f"{self.vacuous}, which proves nothing"
        if not self.error:
            return "identical" + " where finite" * bool(self.made_finite)
        return f"largest error {self.error:.2g}, where {self.allowed:.2g} is allowed"


def compare(
    name: str,
    got: Any,
    want: Any,
    tolerance: Tolerance | None = None,
    *,
    allow_finite: bool = False,
) -> Comparison:
    """With `allow_finite`, a finite value in the place of a NaN or Inf is no problem."""
    if describe(got) != describe(want):
        problem = f"is {describe(got)}, not {describe(want)}"
        return Comparison(name, problem, share=np.inf, compared=1)
    with np.errstate(all="ignore"):
        return _compare(name, joined(got), joined(want), tolerance or Tolerance(), allow_finite)


def compare_all(
    gots: Mapping[str, Any],
    wants: Mapping[str, Any],
    tolerance: Tolerance | None = None,
    *,
    allow_finite: bool = False,
) -> list[Comparison]:
    """The values that both have, in the order of `gots`."""
    return [
        compare(name, got, wants[name], tolerance, allow_finite=allow_finite)
        for name, got in gots.items()
        if name in wants
    ]


def not_finite(value: Any) -> tuple[int, int]:
    """How many elements are NaN, and how many are Inf."""
    floats = [array for array in tensors_in(value) if array.dtype.kind == "f"]
    return sum(int(np.isnan(a).sum()) for a in floats), sum(int(np.isinf(a).sum()) for a in floats)


def tensors_in(value: Any) -> list[Array]:
    """The tensors in a tensor, a sequence, a map or an optional."""
    if isinstance(value, dict):
        return [np.array([value[key] for key in sorted(value)], np.float32)]
    if value is None or isinstance(value, list):
        return [array for item in value or () for array in tensors_in(item)]
    array = np.asarray(value)
    return [array.astype(object) if array.dtype.kind == "U" else array]


def joined(value: Any) -> Array:
    """All the elements of a value, in one array."""
    arrays = tensors_in(value) or [np.zeros(0)]
    return arrays[0] if len(arrays) == 1 else np.concatenate([array.ravel() for array in arrays])


def describe(value: Any) -> str:
    return " and ".join(f"{a.dtype}{list(a.shape)}" for a in tensors_in(value)) or "nothing"


def distance(got: Array, want: Array, allow_finite: bool = False) -> Array:
    """The error of each element. It is infinite where only one of the two is a NaN."""
    equal = np.asarray((got == want) | ((got != got) & (want != want)))
    if want.dtype.kind not in "fiu":
        return np.asarray(~equal, np.float64)
    with np.errstate(all="ignore"):
        error = np.abs(got.astype(np.float64) - want)
    if want.dtype.kind != "f":  # large ones may differ by less than a float64 can tell
        return np.where(equal, 0, np.maximum(error, 1))
    is_excused = ~np.isfinite(want) & np.isfinite(got) & allow_finite
    return np.where(equal | is_excused, 0, np.where(np.isnan(error), np.inf, error))


def _compare(
    name: str, got: Array, want: Array, tolerance: Tolerance, allow_finite: bool
) -> Comparison:
    finite = np.isfinite(want) if want.dtype.kind == "f" else np.ones(want.shape, bool)
    counts = {"compared": int(finite.sum()), "size": want.size}
    if allow_finite and not finite.all():
        counts["made_finite"] = int((~finite & np.isfinite(got)).sum())
    error = distance(got, want, allow_finite)
    if not error.any():
        return Comparison(name, "", 0.0, 0.0, 0.0, 0, **counts)
    allowed = tolerance.allowed(want)
    shares = np.where(error > 0, error / allowed, 0)
    wrong = int((shares > 1).sum())
    at = np.unravel_index(np.argmax(np.where(shares > 1, error, 0) if wrong else error), want.shape)
    problem = ""
    if wrong:
        problem = (
            f"{wrong:,} of {want.size:,} values differ, at worst {got[at]!s} for {want[at]!s} "
            f"at {[int(i) for i in at]}, where an error of {allowed[at]:.2g} is allowed"
        )
    return Comparison(
        name, problem, float(error[at]), float(allowed[at]), float(shares.max()), wrong, **counts
    )
