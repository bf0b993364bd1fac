"""The few lines that end a rewrite: sizes, rules, assumptions, blockers, verdicts."""

from __future__ import annotations

import argparse
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from onnx_rewrite.base import text
from onnx_rewrite.base.records import Blocker, Step
from onnx_rewrite.cli.terminal import progress, say
from onnx_rewrite.engine import rulesets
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
    show_interface(record.trace)
    show_assumptions(record.trace)
    show_blockers(record.blockers)
    for verdict in verdicts.of(record):
        say(str(verdict), "green" if verdict.fit else "red")
    for remark in verdicts.remarks(record):
        say(f"Note: {remark}", "yellow")


def _show_rules(steps: Sequence[Step]) -> None:
    counts = Counter((step.rule, step.exactness) for step in steps)
    say("Rules" if counts else "Nothing to change", "bold")
    shown_below = (step.rule for step in steps if step.exactness == "assumed")
    apart = {*shown_below, *verdicts.INTERFACE_CHANGES}
    notes = {step.rule: step.note for step in steps if step.rule not in apart}
    for (rule, exactness), count in counts.most_common():
        note = f": {notes[rule]}" if count == 1 and notes.get(rule) else ""
        say(f"  {count:6,}  {rule}{'' if exactness == 'exact' else f' ({exactness})'}{note[:120]}")


def show_interface(steps: Sequence[Step]) -> None:
    for rule, heading in verdicts.INTERFACE_CHANGES.items():
        notes = [step.note for step in steps if step.rule == rule and step.note]
        if notes:
            say(heading, "bold")
        for note in notes:
            say(f"  {note}")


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


def show_remedy(record: Record, args: argparse.Namespace, may_change_target: bool = True) -> None:
    """The user's command with the flags that clear every blocker, if there are such."""
    from onnx_rewrite.explain import remedies

    with progress("looking for flags that clear the blockers"):
        remedy = remedies.find(record, may_change_target)
    if remedy is None:
        return
    earlier = [] if args.rules else [*map(str, rulesets.split(record.options.rules))]
    flags = [("--rules", ",".join([*earlier, *remedy.sets]))] if remedy.sets else []
    for name, size in remedy.dims.items():
        flags.append(("--dim", f"{name}{size}" if isinstance(size, str) else f"{name}={size}"))
    for name, shape in remedy.shapes.items():
        flags.append(("--shape", f"{name}={','.join(map(str, shape))}"))
    flags += [("--target", remedy.target)] if remedy.target else []
    added = [w for flag in flags for w in (["=".join(flag)] if flag[1][0] == "-" else flag)]
    only = f" for {remedy.target.capitalize()}" if remedy.target else ""
    sizes = "; put in your own sizes" if remedy.dims or remedy.shapes else ""
    say(f"This leaves no blocker{only}{sizes}:", "bold")
    say(f"  {shlex.join([*args.command, *added])}")
