"""What an importer trips over in the file itself, and no longer in the graph that we read."""

from __future__ import annotations

from collections.abc import Iterator

from onnx_rewrite.base.records import Blocker
from onnx_rewrite.graph import interface
from onnx_rewrite.graph.flaws import Flaw
from onnx_rewrite.pipeline import repairs
from onnx_rewrite.pipeline.record import Record

# What both importers make of a flaw. They run ONNX's checker, but only warn of what it finds.
_EFFECTS = {
    Flaw.OLD_IR: "the importer refuses that",
    Flaw.OPSET_SUPERSEDED: "the importer reads the first import",
    Flaw.OPSET_DISPUTED: "the importer reads the first import",
    Flaw.OPSET_MISSING: "the importer takes opset 1",
    Flaw.UNSORTED: "the importer does not sort nodes",
    Flaw.WEIGHT_NAMELESS: "the importer refuses that",
    Flaw.ATTRIBUTE_MISTYPED: "the importer does not convert it",
    Flaw.ATTRIBUTE_UNSET: "the importer refuses that",
    Flaw.ATTRIBUTE_OVERFULL: "the importer may read the wrong one",
    Flaw.ATTRIBUTE_REPEATED: "the importer refuses that of a list",
    Flaw.ATTRIBUTE_DANGLING: "the importer refuses that",
}
_HARMLESS_IN = {Flaw.OLD_IR: "relay"}


def flaws(record: Record) -> Iterator[tuple[Blocker, str]]:
    """Each with the step that repairs it."""
    for flaw, names in record.model.flaws.items():
        affected = (t.importer for t in record.targets if t.data.family != _HARMLESS_IN.get(flaw))
        if flaw not in _EFFECTS or not (importers := tuple(affected)):
            continue
        reason, rule = f"{flaw.problem}, and {_EFFECTS[flaw]}", repairs.rule_for(flaw)
        for name in names:
            if flaw.subject != "opset" or name.startswith("ai.onnx "):  # they read no other import
                yield (
                    Blocker(name, flaw.subject, reason, "", importers),
                    rule.name,
                )


def zero_dims(before: Record, after: Record) -> Iterator[Blocker]:
    """Old exporters wrote 0 for an unknown dim, and a rewrite reads it so, unless it is pinned."""
    importers = tuple(target.importer for target in before.targets)
    new = {value.name: interface.slots(value) for value in after.model.graph.inputs}
    for value in before.model.graph.inputs if importers else ():
        pairs = zip(interface.slots(value), new.get(value.name, ()), strict=False)
        for axis, (old, slot) in enumerate(pairs):
            if old.HasField("dim_value") and old.dim_value == 0 and slot != old:
                reason = f"dim {axis} is 0, which the importer takes as a size"
                yield Blocker(value.name, "input", reason, "", importers)
