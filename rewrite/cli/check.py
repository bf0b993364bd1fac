"""`onnx-rewrite check MODEL...`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_rewrite.base.errors import ModelError, UsageError
from onnx_rewrite.check import formats
from onnx_rewrite.check.findings import Report
from onnx_rewrite.cli import config, flags, terminal
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.pipeline import options

if TYPE_CHECKING:
    from onnx_rewrite.check.workers import Job


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="MODEL", help="a model, its data file, or a folder")
    add("--fix", action="store_true", help="rewrite in place the models that a rewrite fixes")
    add("--accept", action="append", metavar="RULE", help="let --fix apply this assumed rule")
    add("--format", choices=("text", "json", "github"), default="text")
    add("--changed", action="store_true", help="pass over files that are no model or its data")
    add("--jobs", type=int, metavar="N", help="models to check at once (default: one a core)")
    flags.add_rewriting_flags(parser)


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite.check import selection, workers

    if args.jobs is not None and args.jobs < 1:
        raise UsageError(f"--jobs must be at least 1, not {args.jobs}")
    paths = selection.models(args.paths, args.changed)
    jobs, reports = _plan(args, paths)
    with terminal.progress("checking") as status:
        reports += workers.reports(jobs, args.jobs or workers.default_count(), status)
    order = {str(path): i for i, path in enumerate(paths)}
    reports.sort(key=lambda report: order[report.path])
    _show(reports, args.format)
    statuses = {report.status for report in reports}
    if "error" in statuses:
        return Exit.BAD_INPUT
    return Exit.FINDINGS if statuses & {"findings", "fixed"} else Exit.FIT


def _plan(args: argparse.Namespace, paths: Sequence[Path]) -> tuple[list[Job], list[Report]]:
    """A mistake in the settings stops the run here, once, and before anything is written."""
    from onnx_rewrite.check.workers import Job, refusal

    given = flags.given(args)
    dims = given.pop("dims", {})
    if args.accept:
        given["accept"] = options.names(args.accept)
    jobs, refused, sound = [], [], set()
    for path in paths:
        found = flags.config_for(args, path)
        settings = found.settings_for(path) if found else {}
        chosen = config.overlay(settings, given)
        key = repr([*map(chosen.get, ("accept", "rules", "skip", "target"))])
        if key not in sound:
            flags.refuse_unknown_names(found, settings, given)
            sound.add(key)
        try:
            combined = flags.combine(found, settings, given | _dims_of(path, dims), path)
        except ModelError as error:
            refused.append(refusal(path, error))
        else:
            jobs.append(Job(path, combined, chosen.get("accept", ()), args.fix))
    return jobs, refused


def _dims_of(path: Path, dims: dict[str, int]) -> config.Settings:
    """A hook gives the same --dim for every model, also for one that the fixer has pinned."""
    known = {dim for names in flags.dim_names(path).values() for dim in names} if dims else ()
    return {"dims": {name: size for name, size in dims.items() if name in known}} if dims else {}


def _show(reports: Sequence[Report], style: str) -> None:
    if style == "json":
        print(formats.as_json(reports))
    for report in reports:
        if report.status == "error":
            terminal.error(formats.error_of(report))
        elif style == "text":
            for line in formats.as_text(report):
                terminal.say(*line)
        if style == "github":
            for annotation in formats.as_annotations(report):
                terminal.say(annotation)
    if style != "json" and not (len(reports) == 1 and reports[0].status in ("error", "fit")):
        terminal.say(formats.summary(reports), "bold")
