"""Pick the subcommand, and turn its errors into one line and an exit code."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from onnx_rewrite import __version__
from onnx_rewrite.base.errors import RewriteError, UsageError
from onnx_rewrite.cli import startup, terminal
from onnx_rewrite.cli.exits import Exit

# Each has a module of its name here, with `configure(parser)` and `run(args)`. Such a module
# imports onnx, numpy and the rest of this package inside `run`, to keep `--help` instant.
SUBCOMMANDS = {
    "check": "say whether models are fit as they stand, for CI and pre-commit",
    "verify": "compare two models, or one with itself in TVM",
    "explain": "tell where a node came from, or why a rule did not fire",
    "compile": "rewrite, build, tune and check a TVM library",
    "cache": "list or clear the models that InferenceSession has compiled",
    "rules": "list the rules, show one, or run their examples",
    "defects": "list what each TVM gets wrong, show one defect, or run their examples",
    "probe": "hold a target against a real TVM, or make a target file for your own",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _parser(subcommand: str | None) -> argparse.ArgumentParser:
    if subcommand is not None:
        return _Parser(prog=f"onnx-rewrite {subcommand}", description=SUBCOMMANDS[subcommand])
    others = "\n".join(f"  {name:9} {summary}" for name, summary in SUBCOMMANDS.items())
    parser = _Parser(
        prog="onnx-rewrite",
        description="Rewrite an ONNX model into ONNX that stock TVM gets right.",
        epilog=f"other commands (onnx-rewrite COMMAND --help):\n{others}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"onnx-rewrite {__version__}")
    return parser


def _with_plain_paths(words: list[str]) -> list[str]:
    """A word that starts with a dash is a file after `--`. pre-commit cannot put that before its
    files, so after `--changed` a word is also one if a file has that name."""
    plain: list[str] = []
    is_past_flags = is_hook = False
    for word in words:
        if word == "--" and not is_past_flags and not (is_hook and os.path.lexists(word)):
            is_past_flags = True
            continue
        is_file = is_past_flags or (is_hook and os.path.lexists(word))
        plain.append(os.path.join(os.curdir, word) if is_file and word.startswith("-") else word)
        is_hook = is_hook or word == "--changed"
    return plain


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    subcommand = words.pop(0) if words and words[0] in SUBCOMMANDS else None
    command, parser = import_module(f"{__package__}.{subcommand or 'rewrite'}"), _parser(subcommand)
    parser.allow_abbrev = False  # or a new flag would break somebody's abbreviation
    command.configure(parser)
    try:
        words = _with_plain_paths(words)
        args = parser.parse_intermixed_args(words)
        args.command = [*parser.prog.split(), *words]
        if argv is None:
            startup.defer_onnx()
        return int(command.run(args))
    except RewriteError as error:
        terminal.error(str(error))
    except MemoryError:
        terminal.error("out of memory")
    except KeyboardInterrupt:
        terminal.error("interrupted")
        return Exit.INTERRUPTED
    return Exit.BAD_INPUT


def entry() -> NoReturn:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting them is a tenth of a rewrite
    terminal.tolerate_any_text()
    if sys.argv[1:2] and sys.argv[1] not in SUBCOMMANDS:
        gc.disable()  # one rewrite makes many objects and next to no garbage
    try:
        code = main()
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = Exit.BROKEN_PIPE
    gc.freeze()  # spares the interpreter a last walk over a graph that goes with the process
    sys.exit(code)
