"""The report: one HTML file that needs no network.

The steps go in as data, and the page draws only those that the reader opens.
"""

from __future__ import annotations

import base64
import hashlib
import html
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from onnx_rewrite import __version__
from onnx_rewrite.base import text
from onnx_rewrite.base.records import NodeRecord
from onnx_rewrite.engine import rulesets
from onnx_rewrite.pipeline import verdicts
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.report import layout

if TYPE_CHECKING:
    from onnx_rewrite.verify.findings import Findings

_MOST_OPEN = 8  # items of a list; the rest fold away
_LEVELS = {"heading": "", "agrees": "good", "note": "dim", "gap": "unsure", "wrong": "bad"}


def render(record: Record, name: str, findings: Findings | None = None) -> str:
    style, script = (
        (files("onnx_rewrite.report") / asset).read_text("utf-8")
        for asset in ("page.css", "page.js")
    )
    policy = f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'"
    data = json.dumps(_steps(record), separators=(",", ":")).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="onnx-rewrite {__version__}">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{_safe(name)}: onnx-rewrite</title>
<style>{style}</style>
</head>
<body>
<h1>{_safe(name)}</h1>
{_verdict(record, findings)}
{_blockers(record)}
{_section("assumptions", "Assumed, as the model does not say", map(_safe, verdicts.assumptions(record.trace)))}
{_verification(findings)}
{_op_counts(record)}
<section id="steps">
<h2>Steps</h2>
<div class="controls">
<input id="search" type="search" aria-label="Search the steps" placeholder="Search by rule, op, node or value">
<select id="rule" aria-label="Rule"><option value="">All rules</option></select>
<span id="count" class="dim" role="status"></span>
</div>
<noscript>The list of steps needs JavaScript.</noscript>
<div id="list"></div>
<button id="more" hidden>Show more</button>
</section>
<script id="data" type="application/json">{data}</script>
<script>{script}</script>
</body>
</html>
"""  # noqa: E501


def _safe(words: object) -> str:
    return html.escape(text.printable(str(words)))


def _hash(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _list(items: Iterable[str], most: int = _MOST_OPEN) -> str:
    rows = [f"<li>{item}</li>" for item in items]
    rest = rows[most:]
    folded = f"<details><summary>{len(rest):,} more</summary><ul>{''.join(rest)}</ul></details>"
    return f"<ul>{''.join(rows[:most])}</ul>{folded if rest else ''}"


def _section(key: str, title: str, items: Iterable[str]) -> str:
    listed = list(items)
    return f'<section id="{key}"><h2>{title}</h2>{_list(listed)}</section>' if listed else ""


def _verdict(record: Record, findings: Findings | None) -> str:
    badges = [("good" if each.fit else "bad", str(each)) for each in verdicts.of(record)]
    badges = badges or [("dim", "Rewritten for plain ONNX, and not judged for TVM")]
    if findings is not None:
        look = "bad" if findings.failed else "good" if findings.complete else "unsure"
        badges.append((look, findings.verdict))
    shown = "".join(f'<p class="badge {look}">{_safe(words)}</p>' for look, words in badges)
    remarks = "".join(f'<p class="unsure">{_safe(words)}</p>' for words in verdicts.remarks(record))
    return f'<section id="verdict">{shown}{remarks}</section>'


def _blockers(record: Record) -> str:
    items = []
    for group in verdicts.by_cause(record.blockers):
        first = group[0]
        importers = " and ".join(name.capitalize() for name in first.importers)
        places = (b.node + (f" ({b.location})" if b.location else "") for b in group)
        items.append(
            f'<b class="bad">{_safe(first.op)} in {_safe(importers)}</b>: {_safe(first.reason)}'
            f'<div class="dim">{_safe(first.hint)}</div>'
            + _list((f"<code>{_safe(place)}</code>" for place in places), most=3)
        )
    return _section("blockers", "Blockers", items)


def _verification(findings: Findings | None) -> str:
    lines = (f'<span class="{_LEVELS[f.level]}">{_safe(f.words)}</span>' for f in findings or ())
    return _section("verification", "Verification", lines)


def _op_counts(record: Record) -> str:
    before, after = (
        Counter(node.kind for node in model.graph.walk())
        for model in (record.loaded.read(), record.model)
    )
    ops = sorted(before | after, key=lambda op: (-abs(after[op] - before[op]), -after[op], op))
    cells = "".join(
        f'<li class="{"dim" if before[op] == after[op] else "changed"}"><span>{_safe(op)}</span>'
        f"<span>{before[op]:,} &rarr; {after[op]:,}</span></li>"
        for op in ops
    )
    title = f"Ops: {before.total():,} &rarr; {after.total():,} nodes"
    return f'<section id="ops"><h2>{title}</h2><ul>{cells}</ul></section>'


def _steps(record: Record) -> dict[str, Any]:
    """Most steps share a few shapes of graph, so each shape is laid out and stored once."""
    topologies: dict[tuple[int, layout.Edges], int] = {}

    def side(records: Sequence[NodeRecord]) -> list[Any]:
        drawn = layout.sketch(records)
        return [
            topologies.setdefault(drawn.topology, len(topologies)),
            [[text.printable(node.op), text.printable(node.name)] for node in records],
            [text.printable(name) for name in drawn.values],
        ]

    steps = [
        [step.rule, step.exactness, text.printable(step.note), side(step.removed), side(step.added)]
        for step in record.trace
    ]
    fired = {step.rule for step in record.trace}
    rules = rulesets.select(record.options.rules, record.options.skip)
    return {
        "steps": steps,
        "layouts": [layout.lay_out(*topology) for topology in topologies],
        "docs": [[rule.name, rule.doc] for rule in rules if rule.name in fired],
    }
