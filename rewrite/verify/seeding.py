"""Pick the seeded inputs on which a model gives answers worth comparing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from onnx_rewrite.graph.model import Model
from onnx_rewrite.verify import decoding, inputs
from onnx_rewrite.verify.compare import compare_all, not_finite, tensors_in
from onnx_rewrite.verify.inputs import Feeds
from onnx_rewrite.verify.runtime import RunError, Values

_MOST_EMPTY = 6  # sizes to try when the model runs but gives an empty output


class Seeds(NamedTuple):
    sets: list[Feeds]
    wild: list[Feeds]  # that gave NaN or Inf, where their tame twins in `sets` do not
    refusal: RunError | None  # of the likeliest inputs, if none ran
    unmoved: Sequence[str] = ()  # outputs that are the same for both sets


def choose(model: Model, answer: Callable[[Feeds], Values]) -> Seeds:
    """Two sets if they can be found. If none runs, the likeliest are given all the same."""
    if steps := decoding.seeded(model, answer):
        return Seeds(steps, [], None)
    sets, wild, refusals = [], [], list[RunError]()
    answers = []
    for variant in (0, 1):
        if found := _running(model, variant, answer, refusals):
            feeds, outputs = found
            if spoilt := _spoilt(outputs):
                tame = inputs.fill(
                    model, {k: a.shape for k, a in feeds.items()}, variant, tame=True
                )
                try:
                    if _spoilt(answer(tame)) < spoilt:
                        wild.append(feeds)
                        feeds = tame
                except RunError:
                    pass
            sets.append(feeds)
            answers.append(outputs)
    if not sets:
        return Seeds(inputs.seeded(model), [], refusals[0])
    across = compare_all(answers[0], answers[1]) if len(sets) == 2 and sets[0] else []
    return Seeds(sets, wild[:1], None, [c.name for c in across if not c.problem and not c.vacuous])


def _running(
    model: Model, variant: int, answer: Callable[[Feeds], Values], refusals: list[RunError]
) -> tuple[Feeds, Values] | None:
    empty = []
    for feeds in inputs.candidates(model, variant):
        try:
            outputs = answer(feeds)
        except RunError as error:
            refusals.append(error)
            if not error.loaded:
                break
            continue
        if all(array.size for output in outputs.values() for array in tensors_in(output)):
            return feeds, outputs
        empty.append((feeds, outputs))
        if len(empty) == _MOST_EMPTY:
            break
    return empty[0] if empty else None


def _spoilt(outputs: Values) -> int:
    return sum(sum(not_finite(output)) for output in outputs.values())
