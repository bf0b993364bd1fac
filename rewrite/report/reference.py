"""The rule reference, made from the rules and their examples.

usage: python -m onnx_rewrite.report.reference [docs/rule-reference.md]
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator

from onnx_rewrite.base.errors import RewriteError, RuleError
from onnx_rewrite.engine import rulesets
from onnx_rewrite.engine.opsets import RAISE_OPSET
from onnx_rewrite.engine.rule import ANY_OP, Rule
from onnx_rewrite.pipeline import attachments, repairs, surgery
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.report import listing
from onnx_rewrite.storage import atomic
from onnx_rewrite.verify import examples

_MOST_LINES = 12
_STAGES = {
    "prepare": "Run once on the whole model, before all others.",
    "convert": "Turn custom ops, functions and hazardous spellings into standard ops.",
    "simplify": "Make the graph smaller, and never make a node that the target gets wrong.",
    "fuse": "Make one standard op of several, where the target supports that op.",
    "legalise": "Fire only on a node that the target gets wrong.",
    "tidy": "Run on the whole model after simplifying, and after legalising.",
    "finish": "Run once on the whole model, after all others.",
}
_HEAD = """# Rule reference

Made from the rules by `python -m onnx_rewrite.report.reference`; change the rule, not this page.
`onnx-rewrite rules RULE` shows a rule with all its examples.

| exactness | promise |
|---|---|
| `exact` | the same values for every input |
| `close` | the same up to rounding, or finite where the original overflowed |
| `assumed` | the model does not define the meaning, so the rule chose one |
| `requested` | a change of meaning or interface that you asked for |

In the examples, a constant stands where it is read: as its values, or as its type if it is large.
"""


def built_in() -> list[Rule]:
    """With those that flags ask for, which no rule set lists."""
    unlisted = (item for part in (surgery, repairs, attachments) for item in vars(part).values())
    asked = [rule for rule in unlisted if isinstance(rule, Rule)]
    return [*rulesets.built_in_rules().values(), RAISE_OPSET, *asked]


def render(rules: Iterable[Rule]) -> str:
    ordered = sorted(rules, key=lambda rule: rule.name)
    sets = {name: {rule.name for rule in rulesets.select(name)} for name in rulesets.set_names()}
    blocks = [_HEAD.strip()]
    for stage, purpose in _STAGES.items():
        if staged := [rule for rule in ordered if rule.stage == stage]:
            blocks += [f"## {stage.capitalize()}", purpose]
            blocks += (block for rule in staged for block in _entry(rule, sets))
    return "\n\n".join(blocks) + "\n"


def _entry(rule: Rule, sets: dict[str, set[str]]) -> Iterator[str]:
    yield f"### {rule.name}"
    ops = "any op" if ANY_OP in rule.ops else ", ".join(rule.ops) or "the whole model"
    homes = [f"`{name}`" for name, members in sets.items() if rule.name in members]
    where = f" In {' and '.join(homes)}." if homes and "`default`" not in homes else ""
    yield f"`{rule.exactness}`, on {ops}.{where}"
    if rule.doc:
        yield _prose(rule.doc)
    shown = [(key, rule.text.get(key, "").splitlines()) for key in ("match", "when")]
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


if __name__ == "__main__":
    try:
        atomic.write_text(
            sys.argv[1] if sys.argv[1:] else "docs/rule-reference.md", render(built_in())
        )
    except RewriteError as error:
        sys.exit(str(error))
