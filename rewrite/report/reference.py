"""The rule reference, made from the rules and their examples: an index, and a page for each family.

usage: python -m onnx_rewrite.report.reference [docs]
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from onnx_rewrite.base.errors import RewriteError, RuleError
from onnx_rewrite.engine import rulesets
from onnx_rewrite.engine.opsets import RAISE_OPSET
from onnx_rewrite.engine.rule import ANY_OP, Rule
from onnx_rewrite.pipeline import attachments, repairs, surgery
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.report import families, listing
from onnx_rewrite.storage import atomic
from onnx_rewrite.verify import examples

_MOST_LINES = 12
_INDEX, _FOLDER = "rule-reference.md", "reference"
_MADE = "Made by `python -m onnx_rewrite.report.reference`; change the rule, not this page."
_STAGES = {
    "prepare": "runs once on the whole model, before all others",
    "convert": "turns custom ops, functions and hazardous idioms into standard ops",
    "simplify": "makes the graph smaller, and never makes a node that the target gets wrong",
    "fuse": "makes one standard op of several, where the target supports that op",
    "legalise": "fires only on a node that the target gets wrong",
    "harden": "comes after legalising, for what a target gets wrong only on unusual values",
    "cut": "comes last, where TVM would fuse ops into a kernel that it gets wrong",
    "tidy": "runs on the whole model after simplifying, and after legalising",
    "guard": "adds a check to the settled graph, which is then legalised in turn",
    "finish": "runs once on the whole model, after all others",
}
_EXACTNESS = {
    "exact": "the same values for every input",
    "close": "the same up to rounding, relative to the value, or finite where it overflowed",
    "assumed": "the model does not define the meaning, so the rule chose one",
    "requested": "a change of meaning or interface that you asked for",
}


def built_in() -> list[Rule]:
    """With those that flags ask for, which no rule set lists."""
    unlisted = (item for part in (surgery, repairs, attachments) for item in vars(part).values())
    asked = [rule for rule in unlisted if isinstance(rule, Rule)]
    return [*rulesets.built_in_rules().values(), RAISE_OPSET, *asked]


def pages(rules: Iterable[Rule]) -> dict[str, str]:
    """By their paths under docs/."""
    sets = {name: {rule.name for rule in rulesets.select(name)} for name in rulesets.set_names()}
    grouped = families.group(sorted(rules, key=lambda rule: rule.name))
    made = {_INDEX: _index(grouped)}
    for family, members in grouped.items():
        blocks = [
            f"# Rules: {family.title}",
            f"{_MADE}\nThe [index](../{_INDEX}) explains stages, exactness and the examples.",
            *(block for rule in members for block in _entry(rule, sets)),
        ]
        made[f"{_FOLDER}/{family.name}.md"] = "\n\n".join(blocks) + "\n"
    return made


def _index(grouped: dict[families.Family, list[Rule]]) -> str:
    listed = {
        f"[{family.name}]({_FOLDER}/{family.name}.md)": f"{family.title} | {len(members)}"
        for family, members in grouped.items()
    }
    blocks = [
        "# Rule reference",
        f"{_MADE}\n`onnx-rewrite rules RULE` shows one rule with all its examples.",
        _table(("family", "what it covers", "rules"), listed),
        _table(("stage", "a rule of it"), {f"`{k}`": v for k, v in _STAGES.items()}),
        _table(("exactness", "promise"), {f"`{k}`": v for k, v in _EXACTNESS.items()}),
        "In the examples, a constant stands where it is read: as its values, or as its type if it "
        "is large.",
    ]
    return "\n\n".join(blocks) + "\n"


def _table(heads: tuple[str, ...], rows: dict[str, str]) -> str:
    lines = (f"| {key} | {rest} |" for key, rest in rows.items())
    return "\n".join([f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *lines])


def _entry(rule: Rule, sets: dict[str, set[str]]) -> Iterator[str]:
    yield f"## {rule.name}"
    ops = "any op" if ANY_OP in rule.ops else ", ".join(rule.ops) or "the whole model"
    in_sets = [f"`{name}`" for name, members in sets.items() if rule.name in members]
    where = f" In {' and '.join(in_sets)}." if in_sets and "`default`" not in in_sets else ""
    yield f"`{rule.stage}`, `{rule.exactness}`, on {ops}.{where}"
    if rule.doc:
        yield _prose(rule.doc)
    shown = [(key, rule.text.get(key, "").splitlines()) for key in ("match", "let", "when")]
    if rule.fires:
        try:
            shown += zip(("before", "after"), _example(rule), strict=True)
        except RewriteError as error:
            raise RuleError(f"{rule.name}: {error}") from None
    rows = [f"{'' if i else key:7} {line}" for key, part in shown for i, line in enumerate(part)]
    if rows:
        yield "\n".join(["```", *rows, "```"])


def _prose(doc: str) -> str:
    """Formulas hold characters that Markdown would take for its own."""
    parts = doc.split("`")
    parts[::2] = [part.replace("*", r"\*").replace("<", r"\<") for part in parts[::2]]
    return "`".join(parts)


def _example(rule: Rule) -> tuple[list[str], list[str]]:
    """The rule alone if it can fire alone, else among the default rules."""
    example = examples.of(rule)[0]
    model = example.model()
    before = rewrite_model(model, Options(rules=[], target="onnx")).model
    try:
        record = rewrite_model(model, Options(rules=[rule]))
    except RuleError:  # it counts on other rules to come to an end
        record = None
    if record is None or not any(step.rule == rule.name for step in record.trace):
        record = example.rewrite(model)
    old, new = (listing.lines(each, before.names) for each in (before, record.model))
    if new == old:  # the change is to weights or declarations, which the trace puts in words
        notes = [step.note for step in record.trace if step.rule == rule.name and step.note]
        return _cut(old), [f"the same nodes{''.join(f'; {note}' for note in notes[:2])}"]
    return _cut(old), _cut(new[1:] if new[0] == old[0] else new)


def _cut(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"... {rest} more lines"] if rest > 1 else lines


def write(docs: Path) -> None:
    made = {docs / name: page for name, page in pages(built_in()).items()}
    (docs / _FOLDER).mkdir(parents=True, exist_ok=True)
    for outdated in set((docs / _FOLDER).glob("*.md")) - made.keys():
        if _MADE in outdated.read_text(encoding="utf-8"):
            outdated.unlink()
    for path, page in made.items():
        atomic.write_text(path, page)


if __name__ == "__main__":
    try:
        write(Path(sys.argv[1] if sys.argv[1:] else "docs"))
    except RewriteError as error:
        sys.exit(str(error))
