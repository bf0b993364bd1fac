"""Random chains and diamonds of ops, as TVM gets some ops wrong only where they meet."""

from __future__ import annotations

from contextlib import suppress

from onnx_rewrite.probe.combinations import steps
from onnx_rewrite.probe.combinations.growth import EMPTIED, KIND, Growth, IllDefined
from onnx_rewrite.probe.sketch import Case

__all__ = ["CASES", "EMPTIED", "KIND", "draw"]

CASES = {KIND: 200, EMPTIED: 50}  # in a full sweep
_TRIES = 3


def draw(seed: int, kind: str = KIND) -> Case:
    """Two to six steps. Each reads the last result or an earlier one, and a second operand may
    be an earlier result too."""
    g = Growth(seed, kind)
    theme = g.pick("any", "any", "elementwise", "network")
    if theme == "network":
        g.results.append(g.input_of(g.draw_dims(g.pick(2, 3, 4, 4)), "float32", -3, 3))
    else:
        g.results.append(g.input_of(g.draw_dims(g.pick(1, 2, 2, 2, 3, 3, 4)), g.draw_dtype()))
    if kind == EMPTIED:
        g.results.append(steps.trim(g, g.results[0]))
    count = g.between(2, 6)
    while len(g.results) <= count:
        x = g.results[-1] if g.chance(0.85) else g.pick(*g.results)
        step = steps.choose(g, theme)
        for _ in range(_TRIES):
            with suppress(IllDefined):
                g.results.append(step(g, x))
                break
    return g.case(also=g.pick(*g.results[1:]) if g.chance(0.15) else g.results[-1])
