"""Name the rule behind a value that is wrong."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Sequence

from onnx_rewrite.base import text
from onnx_rewrite.base.records import Step
from onnx_rewrite.graph.model import Node
from onnx_rewrite.verify import pieces

_MOST_TRIALS = 12


def suspects(steps: Sequence[Step], nodes: Iterable[Node]) -> list[Step]:
    """The last step of each rule that touched these nodes of the input, or what became of them.
    The latest comes first."""
    from onnx_rewrite.pipeline.provenance import Provenance

    ids = [node.id for node in pieces.with_inner(nodes)]
    touching = [steps[index] for index in Provenance(steps).fate(ids)]
    return _one_of_each([step for step in touching if step.removed])


def _one_of_each(steps: Sequence[Step]) -> list[Step]:
    last: dict[str, Step] = {}
    for step in reversed(steps):
        last.setdefault(step.rule, step)
    return list(last.values())


def culprits(
    steps: Sequence[Step], nodes: Iterable[Node], is_right_without: Callable[[str], bool] | None
) -> list[Step]:
    """One step if a single rule can be blamed; else all that may be to blame.

    Leaving out a rule that merely prepared for the wrong one also helps, so later rules go first.
    """
    found = suspects(steps, nodes)
    if len(found) == 1 or is_right_without is None:
        return found
    # A step that only changes weights has no nodes to be found by.
    for step in (found or _one_of_each(steps))[:_MOST_TRIALS]:
        if is_right_without(step.rule):
            return [step]
    return found


def words(steps: Sequence[Step]) -> str:
    if len(steps) != 1:
        return f"it was made by one of these rules: {text.listing((s.rule for s in steps), 12)}"
    (step,) = steps
    took = text.listing((f"{n.op} {n.name!r}" for n in step.removed if n.op != "Constant"), 3)
    return (
        f"it was made by the rule {step.rule} ({step.exactness})"
        + (f", in the place of {took}" if took else "")
        + f"; --skip {shlex.quote(step.rule)} leaves it out"
    )
