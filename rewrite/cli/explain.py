"""`onnx-rewrite explain MODEL [NODE | --rule RULE]`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.cli import flags, terminal
from onnx_rewrite.cli.exits import Exit

_MOST_LINES = 12


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=Path, help="the model before the rewrite")
    add("node", metavar="NODE", nargs="?", help="a node or value, of the input or of the output")
    add("--rule", metavar="RULE", help="show where this rule fired, and where it nearly did")
    add("--all", action="store_true", help="do not cut long lists short")
    flags.add_rewriting_flags(parser)


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite.explain.explainer import Explainer

    if args.node is not None and args.rule is not None:
        raise UsageError("explain takes a node or --rule, not both")
    options, most = flags.options_from(args), sys.maxsize if args.all else _MOST_LINES
    with terminal.progress(f"reading {args.model}") as status:
        explainer = Explainer(args.model, options, most, status)
    if args.rule is not None:
        lines = explainer.rule(args.rule)
    else:
        lines = explainer.everything() if args.node is None else explainer.node(args.node)
    for line in lines:
        terminal.say(line, "" if line.startswith(" ") else "bold")
    return Exit.FIT
