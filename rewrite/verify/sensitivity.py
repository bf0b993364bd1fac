"""How much a model amplifies rounding, where, and whether that explains a difference."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_rewrite.graph.model import Node
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.verify import pieces
from onnx_rewrite.verify.compare import Tolerance, compare, describe, distance, joined
from onnx_rewrite.verify.findings import named
from onnx_rewrite.verify.noise import Noisy
from onnx_rewrite.verify.runtime import RunError, Runnable

SLIGHT = (
    "a few values pass their tolerance, by no more than noise in the last bits moves them in "
    "onnxruntime alone; as a whole, each output is within it"
)
_MOST_TRIALS = 16
# A difference may be this many times the most that noise made: in one element, and in the norm.
_ELEMENT_MARGIN, _NORM_MARGIN = 4, 2


@dataclass
class _Spread:
    """How far the noisy runs so far moved one value."""

    exact: Any
    elements: Array
    norm: float = 0.0
    gain: float = 0.0  # noise hardly scales a value as a whole, and many a bug does
    is_reshaped: bool = False  # as when a score falls below a threshold

    def add(self, noisy: Any) -> None:
        if describe(noisy) != describe(self.exact):
            self.is_reshaped = True
            return
        moved = distance(joined(noisy), joined(self.exact))
        self.elements = np.maximum(self.elements, moved)
        self.norm = max(self.norm, _norm(moved[np.isfinite(moved)]))
        self.gain = max(self.gain, _gain(joined(noisy), joined(self.exact)))

    def covers(self, error: Array, allowed: Array) -> bool:
        is_bounded = np.isfinite(self.elements)
        error, allowed, spread = (array[is_bounded] for array in (error, allowed, self.elements))
        excess = np.where(error > allowed, error, 0)  # all of it: the tolerance is no head start
        # A few runs do not tip every element that can tip, so a few others may differ as well.
        strays = np.count_nonzero(excess > _ELEMENT_MARGIN * spread)
        return bool(
            strays <= math.sqrt(np.count_nonzero(spread > allowed))
            and excess.max(initial=0) <= _ELEMENT_MARGIN * spread.max(initial=0)
            and _norm(excess) <= _NORM_MARGIN * self.norm
        )


class Sensitivity:
    """Of these values of a model, on one set of inputs. It runs no more trials than it needs."""

    def __init__(
        self,
        model: Runnable,
        feeds: Mapping[str, Any],
        names: Iterable[str],
        tolerance: Tolerance,
        *,
        allow_finite: bool = False,
        as_written: bool = False,
    ) -> None:
        self._model, self._noisy = model, Noisy(model, as_written)
        self._feeds, self._tolerance, self._allow_finite = feeds, tolerance, allow_finite
        self._as_written, self._trials = as_written, 0
        try:
            exact = model.run(feeds, model.computable(names, feeds))
        except RunError:
            exact = {}
        self._spreads = {
            name: _Spread(value, np.zeros(joined(value).shape)) for name, value in exact.items()
        }

    def explains(self, name: str, got: Any, want: Any) -> bool:
        """Whether other rounding moves the value as far as `got` is from `want`."""
        if (spread := self._spreads.get(name)) is None:
            return False
        if not describe(got) == describe(want) == describe(spread.exact):
            is_same_type = joined(got).dtype == joined(want).dtype
            while is_same_type and not spread.is_reshaped and self._try_again():
                pass
            return is_same_type and spread.is_reshaped
        error = distance(joined(got), joined(want), self._allow_finite)
        allowed = self._tolerance.allowed(joined(want))
        gain = _gain(joined(got), joined(want)) - _norm(allowed)
        while not (spread.covers(error, allowed) and gain <= _ELEMENT_MARGIN * spread.gain):
            if not self._try_again():
                return False
        return True

    def explains_all(self, gots: Mapping[str, Any], wants: Mapping[str, Any]) -> bool:
        return all(self.explains(name, got, wants[name]) for name, got in gots.items())

    def is_slight(self, got: Any, want: Any) -> bool:
        """Whether a difference that it explains is within the tolerance when taken as a whole, so
        that the noise hides nothing that the tolerance would have shown."""
        if describe(got) != describe(want) or joined(want).dtype.kind != "f":
            return False
        error, right = distance(joined(got), joined(want), self._allow_finite), joined(want)
        return self._tolerance.takes_as_a_whole(error, right)

    def is_unstable(self, name: str) -> bool:
        """Whether the trials so far moved the value by more than the tolerance."""
        spread = self._spreads.get(name)
        return spread is not None and (spread.is_reshaped or self._moved(spread) > 0)

    def _moved(self, spread: _Spread) -> int:
        return int((spread.elements > self._tolerance.allowed(joined(spread.exact))).sum())

    def _try_again(self) -> bool:
        if self._trials == _MOST_TRIALS:
            return False
        self._trials += 1
        try:
            noisy = self._noisy.run(self._feeds, self._spreads)
        except RunError as error:
            return error.loaded
        for name, spread in self._spreads.items():
            spread.add(noisy[name])
        return True

    def _amplifier(self, name: str) -> Node | None:
        """Back from the value, the node whose result noise spoils though its operands hold."""
        model, value = self._model, self._model.values[name]
        names = model.computable(pieces.computed(model.cone([name], self._feeds)), self._feeds)
        try:
            exact = model.run(self._feeds, names)
            for _ in range(_MOST_TRIALS):
                noisy = self._noisy.run(self._feeds, names)
                if self._differs(name, noisy, exact):
                    break
        except RunError:
            return value.producer
        while value.producer is not None:
            operands = (v for v in pieces.reads(value.producer) if v.name not in self._feeds)
            earlier = next((v for v in operands if self._differs(v.name, noisy, exact)), None)
            if earlier is None:
                break
            value = earlier
        return value.producer

    def _differs(self, name: str, noisy: Mapping[str, Any], exact: Mapping[str, Any]) -> bool:
        # The user's tolerance is meant for the outputs, whose scale the inner values do not share.
        by_dtype = Tolerance(precision=self._tolerance.precision)
        return name in exact and bool(compare(name, noisy[name], exact[name], by_dtype).problem)

    def measure(self, name: str, got: Any, want: Any) -> list[str]:
        """How close a difference that it explains is, in words, if that can be told."""
        if describe(got) != describe(want) or joined(want).dtype.kind != "f":
            return []
        error, right = distance(joined(got), joined(want), self._allow_finite), joined(want)
        finite = np.isfinite(error) & np.isfinite(right)
        if not (size := _norm(right[finite].astype(np.float64))):
            return []
        share, noise = _norm(error[finite]) / size, self._spreads[name].norm / size
        return [
            f"as far as that allows, {name!r} agrees: it is off by {share:.2g} of its norm, "
            f"and noise alone moves it by {noise:.2g}"
        ]

    def account(self, name: str) -> str:
        """The words for a difference that it explains."""
        spread, amplifier = self._spreads[name], self._amplifier(name)
        effect = f"changes the shape of {name!r}"
        if spread.elements.any():
            effect = f"moves {name!r} by up to {spread.elements.max():.2g}"
        if self._as_written and amplifier and amplifier.attrs.get("accuracy_level"):
            return (
                f"accuracy_level lets a runtime round the activations of {named(amplifier)}: in "
                f"onnxruntime that {effect}, which explains the difference"
            )
        place = f" at {named(amplifier)}" if amplifier else ""
        return (
            f"the model amplifies rounding{place}: in onnxruntime alone, noise in the last bits "
            f"{effect}, which explains the difference"
        )


def _gain(got: Array, want: Array) -> float:
    """The norm of that part of the error which is a multiple of `want`."""
    if want.dtype.kind != "f":
        return 0.0
    finite = np.isfinite(got) & np.isfinite(want)
    got, want = got[finite].astype(np.float64), want[finite].astype(np.float64)
    return abs(float((got - want) @ want)) / (_norm(want) or 1)


def _norm(array: Array) -> float:
    return float(np.linalg.norm(array.ravel()))
