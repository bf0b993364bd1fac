"""`onnx-rewrite compile MODEL -o LIBRARY.so`."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import BlockedError
from onnx_rewrite.cli import flags, terminal
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.cli.terminal import say

if TYPE_CHECKING:
    from onnx_rewrite.compile.outputs import Compiled


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument("-o", "--output", metavar="LIBRARY.so", type=Path, required=True,
                        help="the library; a .tar holds its object files, unlinked")  # fmt: skip
    add = parser.add_argument_group("building").add_argument
    add("--tvm-python", metavar="PYTHON", help="the Python that has TVM (default: this one)")
    add("--tvm-target", metavar="TARGET", help="such as 'llvm -mcpu=native' (default: llvm)")
    add("--cc", metavar="COMMAND", help="the compiler that links, for a cross build")
    add("--force", action="store_true", help="build in spite of blockers")
    add = parser.add_argument_group("tuning").add_argument
    add("--tune", metavar="TRIALS", type=int, default=0, help="tune until the log has this many")
    add("--tuning-log", metavar="PATH", help="a log to apply or resume (default: beside LIBRARY)")
    add("--jobs", metavar="N", type=int, help="kernels to build at a time (default: one a core)")
    add("--rpc-tracker", metavar="HOST:PORT", help="tune and check on a device of TVM's tracker")
    add("--rpc-key", metavar="KEY", help="the key that the device's server registered with")
    add = parser.add_argument_group("checking").add_argument
    add("--inputs", metavar="FILE.npz", help="inputs to check and time on (default: seeded)")
    add("--rtol", type=float, help="relative tolerance (default: by dtype)")
    add("--atol", type=float, help="absolute tolerance (default: by dtype)")
    flags.add_rewriting_flags(parser)


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite.cli import summary
    from onnx_rewrite.compile.build import Settings, WrongLibraryError, compile_record
    from onnx_rewrite.pipeline.run import rewrite_model

    options = flags.options_from(args)
    settings = Settings(**{f.name: getattr(args, f.name) for f in dataclasses.fields(Settings)})
    try:
        with terminal.progress(f"reading {args.model}") as status:
            record = rewrite_model(args.model, options, status)
            compiled = compile_record(record, args.output, settings, status)
    except BlockedError as error:
        summary.show_blockers(error.blockers)
        terminal.error(str(error).partition("\n")[0])
        return Exit.FINDINGS
    except WrongLibraryError as error:
        summary.show_assumptions(record.trace)
        terminal.error(str(error))
        return Exit.MISMATCH
    except KeyboardInterrupt:
        if settings.tune:
            say("The trials so far are in the log; the same command resumes.", "", sys.stderr)
        raise
    summary.show_assumptions(record.trace)
    _show(compiled, is_remote=bool(settings.rpc_tracker))
    if blockers := [b for b in record.blockers if compiled.importer in b.importers]:
        summary.show_blockers(blockers)
        return Exit.FINDINGS
    # Whoever builds for another machine does not expect a check, unless they bring inputs for one.
    is_done = compiled.verified or (compiled.is_cross and not args.inputs)
    return Exit.FIT if is_done else Exit.UNVERIFIED


def _show(compiled: Compiled, is_remote: bool) -> None:
    say(f"Wrote {', '.join(map(str, compiled.files))}", "bold")
    importer = compiled.importer.capitalize()
    say(f"  {importer} of TVM {compiled.tvm_version}, for {compiled.tvm_target}")
    if tuning := compiled.tuning:
        say(f"Tuning, with {tuning.tuner}", "bold")
        say(f"  {tuning.log} covers {tuning.covered} of {text.plural(tuning.tasks, 'task')}")
        say(f"  {text.plural(tuning.resumed, 'trial')} from the log, and {tuning.added:,} new")
    if compiled.latency:
        say("Latency", "bold")
    for name, seconds in compiled.latency.items():
        remark = "  this library" if name == ("tuned" if compiled.is_tuned else "untuned") else ""
        if is_remote and name == "onnxruntime":
            remark = "  on this machine, not on the device"
        say(f"  {name:12}{seconds * 1000:10.3f} ms{remark}")
    if compiled.verified:
        say("Verified in onnxruntime", "green")
    else:
        say("Not verified", "yellow")
    for line in compiled.checks[:9]:
        say(f"  {line}")
    if len(compiled.checks) > 9:
        say(f"  and {len(compiled.checks) - 9:,} more")
    for note in compiled.notes:
        say(f"Note: {note}", "yellow")
