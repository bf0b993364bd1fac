"""The flags and the output that `--verify` and `verify` share."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.cli.terminal import say

if TYPE_CHECKING:
    from onnx_rewrite.verify.findings import Findings
    from onnx_rewrite.verify.run import Request

_LOOKS = {
    "agrees": ("ok", ""),
    "note": ("note", "dim"),
    "gap": ("open", "yellow"),
    "wrong": ("WRONG", "red"),
}


def _tolerance(word: str) -> float:
    try:
        if 0 <= (number := float(word)) < math.inf:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{word!r} is not a number from 0 up")


def add_flags(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("verifying")
    add = group.add_argument
    add("--inputs", type=Path, metavar="FILE.npz", help="an array for each input (default: seeded)")
    add("--expect", type=Path, metavar="FILE.npz", help="the right outputs for --inputs")
    add("--rtol", type=_tolerance, metavar="X", help="relative tolerance (default: by dtype)")
    add("--atol", type=_tolerance, metavar="X", help="absolute tolerance (default: by dtype)")
    return group


def request_from(args: argparse.Namespace) -> Request:
    from onnx_rewrite.verify.run import Request

    if args.expect and not args.inputs:
        raise UsageError("--expect needs --inputs, the inputs that those outputs belong to")
    return Request(args.inputs, args.expect, args.rtol, args.atol)


def refuse_overlap(written: Iterable[Path | None], kept: Iterable[Path | None]) -> None:
    taken = {os.path.realpath(path) for path in kept if path}
    for path in filter(None, written):
        if os.path.realpath(path) in taken:
            raise UsageError(f"{path} is already the name of a model, its data or another output")
        taken.add(os.path.realpath(path))


def show(findings: Findings, remark: str = "") -> None:
    for finding in findings:
        if finding.level == "heading":
            say(finding.words, "bold")
        else:
            label, style = _LOOKS[finding.level]
            say(f"  {label:5}  {finding.words}", style)
    style = "red" if findings.failed else "green" if findings.complete else "yellow"
    say(findings.verdict + remark, style)


def exit_code(findings: Findings) -> Exit:
    return Exit.MISMATCH if findings.failed else Exit.FIT if findings.complete else Exit.UNVERIFIED
