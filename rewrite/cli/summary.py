"""The few lines that end a rewrite: sizes, rules, assumptions, blockers, verdicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from onnx_rewrite.base import text
from onnx_rewrite.base.records import Blocker, Step
from onnx_rewrite.cli.terminal import say
from onnx_rewrite.pipeline import verdicts
from onnx_rewrite.pipeline.record import Record

_MOST_SHOWN = 5


def show(record: Record, written: Sequence[Path] = ()) -> None:
    if written:
        say(f"Wrote {' and '.join(map(str, written))}", "bold")
    nodes = sum(1 for _ in record.model.graph.walk())
    say(f"  nodes  {record.nodes_before:,} -> {nodes:,}")
    if written and (before := record.loaded.nbytes) is not None:
        with suppress(FileNotFoundError):  # another command has replaced the model already
            after = sum(path.stat().st_size for path in written)
            say(f"  size   {text.byte_size(before)} -> {text.byte_size(after)}")
    _show_rules(record.trace)
    show_assumptions(record.trace)
    show_blockers(record.blockers)
    for verdict in verdicts.of(record):
        say(str(verdict), "green" if verdict.fit else "red")
    for remark in verdicts.remarks(record):
        say(f"Note: {remark}", "yellow")


def _show_rules(steps: Sequence[Step]) -> None:
    counts = Counter((step.rule, step.exactness) for step in steps)
    say("Rules" if counts else "Nothing to change", "bold")
    notes = {step.rule: step.note for step in steps if step.exactness != "assumed"}
    for (rule, exactness), count in counts.most_common():
        note = f": {notes[rule]}" if count == 1 and notes.get(rule) else ""
        say(f"  {count:6,}  {rule}{'' if exactness == 'exact' else f' ({exactness})'}{note[:120]}")


def show_assumptions(steps: Sequence[Step]) -> None:
    assumed = verdicts.assumptions(steps)
    if assumed:
        say("Assumed, as the model does not say", "yellow")
    for line in assumed[: _MOST_SHOWN * 2]:
        say(f"  {line}")
    if len(assumed) > _MOST_SHOWN * 2:
        say(f"  and {len(assumed) - _MOST_SHOWN * 2:,} more, in the trace")


def show_blockers(blockers: Sequence[Blocker]) -> None:
    if blockers:
        say("Blockers", "red")
    for group in verdicts.by_cause(blockers):
        first = group[0]
        importers = " and ".join(name.capitalize() for name in first.importers)
        say(f"  {first.op} in {importers}: {first.reason}")
        places = (f"'{b.node}'" + (f" ({b.location})" if b.location else "") for b in group)
        say(f"    at {text.listing(places, _MOST_SHOWN)}")
        say(f"    hint: {first.hint}", "dim")
