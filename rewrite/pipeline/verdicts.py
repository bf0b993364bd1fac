"""What a result means for the user, in the words that the summary and the report share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from onnx_rewrite.base import text
from onnx_rewrite.base.records import Blocker, Step
from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.protos import NEWEST_IR_VERSION
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.targets.blockers import NOTED, pin_flags
from onnx_rewrite.targets.erasure import erased

# The rules whose every step the caller of the model has to know of, each with a heading.
INTERFACE_CHANGES = {
    "read-random-from-inputs": "New inputs, to fill with random numbers",
    "return-scores-as-tensor": "Outputs that are now tensors of numbers",
    "allow-fast-math": "Given up, for fast-math",
    "check-shared-dims": "Dims of one name",
    "bound-dims": "Bounds, over which a run fails",
}


class Verdict(NamedTuple):
    importer: str
    fit: bool
    words: str

    def __str__(self) -> str:
        return f"{self.importer.capitalize()}: {self.words}"


def of(record: Record) -> list[Verdict]:
    found = []
    for target in record.targets:
        count = sum(target.importer in blocker.importers for blocker in record.blockers)
        words = f"not fit, {text.plural(count, 'blocker')}" if count else "fit"
        if not count and target.data.family == "relay" and (why := needs_vm(record.model)):
            words += f", but it needs the VM: {why}"
        found.append(Verdict(target.importer, not count, words))
    return found


def needs_vm(model: Model) -> str:
    """Why `relay.build` cannot compile the model; empty if it can."""
    if pins := pin_flags(model, model.graph.inputs):
        return f"to use relay.build, pin {pins}"
    for value in model.graph.inputs:
        if 0 in (value.shape or ()):
            return f"the importer takes the dim of 0 in the input {value.name!r} as dynamic"
    for node in model.graph:
        if node.subgraphs:
            return f"{node.kind} {node.label!r} is control flow"
        if any(erased(value) or not value.static for value in node.outputs):
            return f"the shape of {node.kind} {node.label!r} is only known when it runs"
    return ""


def needs_frozen_weights(model: Model) -> str:
    """Why hhb-tvm cannot compile the model with `freeze_params=False`; empty if it can."""
    for node in model.graph.walk():
        if node.kind == "MatMul" and [len(v.shape or ()) for v in node.operands] == [3, 2]:
            return f"MatMul {node.label!r} multiplies a batch by a weight matrix"
    return ""


def remarks(record: Record) -> list[str]:
    return [*_of_newer_format(record.model), *of_corners(record), *_of_weights(record)]


def _of_newer_format(model: Model) -> list[str]:
    if model.ir_version <= NEWEST_IR_VERSION:
        return []
    return [
        f"IR version {model.ir_version} is newer than the installed onnx knows "
        f"({NEWEST_IR_VERSION}), so its checker refuses the model; unknown fields are kept, unread"
    ]


def of_corners(record: Record) -> list[str]:
    """Where TVM drops NaN or infinity, and no rule has seen to that."""
    nodes: dict[str, dict[str, None]] = {}
    for node in record.model.graph.walk():
        for defect in (each for each in record.targets.corners(node) if each.kind == NOTED):
            nodes.setdefault(defect.reason, {})[f"{node.kind} {node.label!r}"] = None
    return [
        f"{reason}, at {text.listing(places, 3)}; the default rules mend that"
        for reason, places in nodes.items()
    ]


def _of_weights(record: Record) -> list[str]:
    is_fit = not any("relay" in blocker.importers for blocker in record.blockers)
    if (
        is_fit
        and "relay" in record.targets.families
        and (why := needs_frozen_weights(record.model))
    ):
        return [f"in hhb-tvm's Relay, leave freeze_params on: {why}"]
    return []


def assumptions(steps: Sequence[Step]) -> list[str]:
    lines = []
    for step in (step for step in steps if step.exactness == "assumed"):
        meaning = step.note or text.listing(node.op for node in step.added) or "doing nothing"
        subject = f"{step.removed[0].op} '{step.removed[0].name}' is " if step.removed else ""
        lines.append(f"{subject}taken as {meaning} ({step.rule})")
    return lines


def by_cause(blockers: Sequence[Blocker]) -> list[list[Blocker]]:
    groups: dict[tuple[object, ...], list[Blocker]] = {}
    for blocker in blockers:
        groups.setdefault((blocker.op, blocker.reason, blocker.importers), []).append(blocker)
    return list(groups.values())
