"""Reports as text, as JSON and as GitHub's annotations."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from onnx_rewrite.base import text
from onnx_rewrite.check.findings import Finding, Report

JSON_VERSION = 1
_STORED_KEYS = {"fixable": "mendable"}
Line = tuple[str, str]  # and its style


def as_json(reports: Sequence[Report]) -> str:
    def stored(fields: list[tuple[str, object]]) -> dict[str, object]:
        return {_STORED_KEYS.get(name, name): content for name, content in fields}

    models = [asdict(report, dict_factory=stored) for report in reports]
    return json.dumps({"version": JSON_VERSION, "models": models}, indent=1)


def error_of(report: Report) -> str:
    is_named = report.path in report.message
    return report.message if is_named else f"{report.path}: {report.message}"


def _groups(report: Report) -> Iterator[tuple[Finding, str]]:
    """A finding for each cause, with the nodes that have it."""
    groups: dict[Finding, list[str]] = {}
    for finding in report.findings:
        place = f"'{finding.node}'" + (f" ({finding.location})" if finding.location else "")
        groups.setdefault(replace(finding, node="", location=""), []).append(place)
    return ((finding, text.listing(places)) for finding, places in groups.items())


def _title(finding: Finding) -> str:
    if finding.kind == "hazard":
        return f"{finding.op}, a numerical hazard"
    return f"{finding.op} in {' and '.join(name.capitalize() for name in finding.importers)}"


def _remedy(finding: Finding, report: Report) -> str:
    if finding.fixable:
        by = f" ({finding.rule})" if finding.rule else ""
        return f"{'fixed' if report.status == 'fixed' else 'a rewrite fixes it'}{by}"
    if finding.needs_accept:
        return f"a rewrite fixes it only on an assumption: {finding.hint}"
    return f"a rewrite does not fix it: {finding.hint}"


def _headline(report: Report) -> str:
    verdicts = f" ({report.message})" if report.message else ""
    if report.status == "skipped":
        return f"skipped: {report.message}"
    if report.status == "findings":
        return text.plural(len(report.findings), "finding") + verdicts
    return ("rewritten" if report.status == "fixed" else "ok") + verdicts


def _notes(report: Report) -> Iterator[str]:
    yield from (f"note: {line}" for line in report.notes)
    yield from (f"assumed: {line}" for line in report.assumed)
    yield from (f"its weights are in {data}; commit that file too" for data in report.written[1:])


def as_text(report: Report) -> Iterator[Line]:
    style = {"fit": "green", "findings": "red"}.get(report.status, "yellow")
    yield f"{report.path}: {_headline(report)}", style
    for finding, places in _groups(report):
        yield f"  {_title(finding)}: {finding.reason}", ""
        yield f"    at {places}", ""
        yield f"    {_remedy(finding, report)}", "dim"
    yield from ((f"  {note}", "yellow") for note in _notes(report))


def summary(reports: Sequence[Report]) -> str:
    counts = Counter(report.status for report in reports)
    words = {"fit": "ok", "findings": "with findings", "fixed": "rewritten", "error": "refused"}
    parts = ", ".join(f"{count} {words.get(status, status)}" for status, count in counts.items())
    waiting = (f for r in reports if r.status == "findings" for f in r.findings)
    fixable = sum(finding.fixable for finding in waiting)
    advice = f" `onnx-rewrite check --fix` fixes {text.plural(fixable, 'finding')}." * bool(fixable)
    return f"{text.plural(len(reports), 'model')}{': ' * bool(parts)}{parts}.{advice}"


def as_annotations(report: Report) -> Iterator[str]:
    if report.status == "error":
        yield _annotation("error", report, "cannot be checked", report.message)
    elif report.status in ("skipped", "fixed") or report.notes:
        yield _annotation(
            "notice", report, report.status, "; ".join([_headline(report), *_notes(report)])
        )
    for finding, places in _groups(report):
        level = "warning" if finding.fixable and report.status == "fixed" else "error"
        message = f"At {places}: {finding.reason}; {_remedy(finding, report)}"
        yield _annotation(level, report, _title(finding), message)


def _annotation(level: str, report: Report, title: str, message: str) -> str:
    file, title = (
        _escaped(part).replace(":", "%3A").replace(",", "%2C")
        for part in (report.path.replace(os.sep, "/"), f"onnx-rewrite: {title}")
    )
    return f"::{level} file={file},title={title}::{_escaped(message)}"


def _escaped(words: str) -> str:
    return text.printable(words).replace("%", "%25")
