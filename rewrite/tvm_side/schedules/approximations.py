"""exp, erf, tanh and sigmoid of float32 as arithmetic, which vectorises where libm's do not.

Each is within a few units in the last place, passes NaN on, and reaches its limits exactly. The
coefficients are minimax fits of the relative error. Relay's TVM imports this module too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

try:
    from tvm import tirx
except ImportError:
    from tvm import tir as tirx

# (exp(r) - 1 - r) / r**2 for |r| <= log(2) / 2, lowest power first.
_EXP = (0.499999934, 0.166665205, 0.0416683899, 0.00836873597, 0.00138145594)
_LOG2_E = 1.44269504089
_LOG_2 = (0.693359375, -2.12194440e-4)  # the first has so few bits that its multiples are exact
ROUNDER = 1.5 * 2**23  # a sum with it holds the nearest integer in its low bits
_SMALLEST_NORMAL_EXPONENT = -87.33

# f(x) / x as a ratio of polynomials in x**2, and an x at which that has just passed 1.
_ERF = (
    (1.12837915, 0.189663873, 0.0526676555, 0.00373821131, 0.000285057837, 2.0664773e-06),
    (1.0, 0.501418013, 0.113817705, 0.0149140056, 0.00115734116, 3.82698375e-05),
    4.2,
)
_TANH = (
    (1.0, 0.133810023, 0.00349556024, 2.06086237e-05, 1.3354038e-08),
    (1.0, 0.467143179, 0.0258768764, 0.000328558914, 7.77630004e-07),
    10.0,
)


def _float(value: float) -> Any:
    return tirx.const(value, "float32")


def let(value: Any, body: Callable[[Any], Any]) -> Any:
    """Computes the value once, and hides it from TVM's simplifier, which cancels (x + c) - c."""
    var = tirx.Var("t", value.ty if hasattr(value, "ty") else value.dtype)
    return tirx.Let(var, value, body(var))


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    total = _float(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + _float(coefficient)
    return total


def _clamped(value: Any, low: float, high: float) -> Any:
    """NaN fails both tests, and so stays."""
    raised = let(value, lambda x: tirx.Select(x < _float(low), _float(low), x))
    return let(raised, lambda x: tirx.Select(x > _float(high), _float(high), x))


def _power_of_two(exponent: Any) -> Any:
    return tirx.reinterpret("float32", (exponent + 127) << 23)


def _exp(x: Any, scale: Callable[[Any, Any], Any]) -> Any:
    """`scale(exp(r), n)`, where x = r + n log(2)."""

    def from_sum(rounded: Any) -> Any:
        rest = let(
            rounded - _float(ROUNDER),
            lambda n: n * _float(-_LOG_2[1]) + (n * _float(-_LOG_2[0]) + x),
        )
        exponent = tirx.reinterpret("int32", rounded) - 0x4B400000
        return scale(let(rest, lambda r: _polynomial((1.0, 1.0, *_EXP), r)), exponent)

    return let(x * _float(_LOG2_E) + _float(ROUNDER), from_sum)


def exp(value: Any) -> Any:
    def in_two_steps(fraction: Any, n: Any) -> Any:  # 2**n alone may be out of range
        return fraction * _power_of_two(n >> 1) * _power_of_two(n - (n >> 1))

    return let(_clamped(value, -104.0, 89.0), lambda x: _exp(x, in_two_steps))


def exp_of_nonpositive(value: Any) -> Any:
    """For softmax. It gives 0 in place of a subnormal, which would slow the sums that follow."""

    def compute(x: Any) -> Any:
        is_tiny = x < _float(_SMALLEST_NORMAL_EXPONENT)
        safe = tirx.Select(is_tiny, _float(0), x)
        power = let(safe, lambda y: _exp(y, lambda fraction, n: fraction * _power_of_two(n)))
        return tirx.Select(is_tiny, _float(0), power)

    return let(value, compute)


def _saturating(value: Any, above: Sequence[float], below: Sequence[float], limit: float) -> Any:
    def ratio(x: Any) -> Any:
        return let(x * x, lambda s: x * _polynomial(above, s) / _polynomial(below, s))

    return _clamped(let(_clamped(value, -limit, limit), ratio), -1.0, 1.0)


def erf(value: Any) -> Any:
    return _saturating(value, *_ERF)


def tanh(value: Any) -> Any:
    return _saturating(value, *_TANH)


def sigmoid(value: Any) -> Any:
    return _float(1) / (_float(1) + exp(value * _float(-1)))


BY_NAME = {"exp": exp, "erf": erf, "tanh": tanh, "sigmoid": sigmoid}
