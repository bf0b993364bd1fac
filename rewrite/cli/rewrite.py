"""`onnx-rewrite IN OUT`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from onnx_rewrite.cli import flags, terminal
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", type=Path, help="the model, .onnx or .onnxtxt")
    parser.add_argument("output", metavar="OUT", type=Path, help="the result; may be IN")
    flags.add_rewriting_flags(parser)
    parser.add_argument("--trace", type=Path, metavar="FILE.json", help="write every step here")


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite import api
    from onnx_rewrite.cli import summary
    from onnx_rewrite.storage import atomic

    options = flags.options_from(args)
    side_files = [path for path in (args.trace,) if path]
    for path in (args.output, *side_files):
        atomic.check_writable(path)
    with terminal.progress(f"reading {args.input}") as status:
        result = api.run(args.input, options, status)
        _refuse_overlap(side_files, [args.output, *(file.path for file in result._loaded.files)])
        status(f"writing {args.output}")
        trace = result.trace.to_json() if args.trace else ""
        written = result.save(args.output)
        if args.trace:
            atomic.write_text(args.trace, trace)
    summary.show(result, written)
    return Exit.FINDINGS if result.blockers else Exit.FIT


def _refuse_overlap(side_files: list[Path], models: list[Path]) -> None:
    taken = set(map(os.path.realpath, models))
    for path in side_files:
        if os.path.realpath(path) in taken:
            raise UsageError(f"{path} is already the name of a model, its data or another output")
        taken.add(os.path.realpath(path))
