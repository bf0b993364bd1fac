"""`onnx-rewrite compile MODEL -o LIBRARY.so`."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import BlockedError
from onnx_rewrite.base.records import Step
from onnx_rewrite.cli import flags, terminal
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.cli.terminal import say

if TYPE_CHECKING:
    from onnx_rewrite.compile.outputs import Compiled, Kernel, Unscheduled
    from onnx_rewrite.pipeline.options import Options
    from onnx_rewrite.pipeline.record import Record

_KERNELS_SHOWN = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument("-o", "--output", metavar="LIBRARY.so", type=Path,
                        help="the library; a .tar holds its object files, unlinked")  # fmt: skip
    parser.add_argument("--bundle", metavar="DIR", type=Path,
                        help="a folder that runs the model with no TVM installed")  # fmt: skip
    add = parser.add_argument_group("building").add_argument
    add("--tvm-python", metavar="PYTHON", help="the Python that has TVM (default: this one)")
    add(
        "--tvm-target",
        metavar="TARGET",
        help="such as 'llvm -mcpu=haswell' or cuda (default: llvm)",
    )
    add("--cpus", action="append", metavar="NAME,...",
        help="better CPUs to add kernels for (default: native, with no target)")  # fmt: skip
    add("--cc", metavar="COMMAND", help="the compiler that links, for a cross build")
    add(
        "--pipeline",
        choices=("fast", "stock"),
        help="our passes and schedules, or TVM's own (default: fast, where there is one)",
    )
    add("--tvm-runtime", metavar="DIR", help="TVM's runtime for the machine of a cross bundle")
    add("--profile", action="store_true", help="list the slowest kernels, and their nodes")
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
    from onnx_rewrite.compile.build import WrongLibraryError
    from onnx_rewrite.compile.run import compile_model
    from onnx_rewrite.compile.settings import Settings
    from onnx_rewrite.pipeline.run import rewrite_model

    def rewritten(options: Options) -> Record:
        status(f"reading {args.model}")
        record = rewrite_model(args.model, options, status)
        steps[:], records[:] = record.steps, [record]
        return record

    options, steps = flags.options_from(args), list[Step]()
    records: list[Record] = []
    settings = Settings(**{f.name: getattr(args, f.name) for f in dataclasses.fields(Settings)})
    try:
        with terminal.progress("starting") as status:
            compiled = compile_model(rewritten, options, args.output, settings, status)
    except BlockedError as error:
        summary.show_blockers(error.blockers)
        summary.show_remedy(records[0], args, may_change_target=False)
        terminal.error(str(error).partition("\n")[0])
        return Exit.FINDINGS
    except WrongLibraryError as error:
        summary.show_assumptions(steps)
        terminal.error(str(error))
        return Exit.MISMATCH
    except KeyboardInterrupt:
        if settings.tune:
            say("The trials so far are in the log; the same command resumes.", "", sys.stderr)
        raise
    summary.show_interface(steps)
    summary.show_assumptions(steps)
    _show(compiled, is_remote=bool(settings.rpc_tracker))
    if compiled.blockers:
        summary.show_blockers(compiled.blockers)
        return Exit.FINDINGS
    # Whoever builds for another machine does not expect a check, unless they bring inputs for one.
    is_done = compiled.verified or (compiled.is_cross and not args.inputs)
    return Exit.FIT if is_done else Exit.UNVERIFIED


def _show(compiled: Compiled, is_remote: bool) -> None:
    from onnx_rewrite.tvm_side.machine import as_flags

    say(f"Wrote {', '.join(map(str, compiled.files))}", "bold")
    importer = compiled.importer.capitalize()
    say(f"  {importer} of TVM {compiled.tvm_version}, for {as_flags(compiled.tvm_target)}")
    if compiled.cpus:
        say(f"  with kernels for {', '.join(compiled.cpus)}; it chooses as it loads")
    say(f"  built by the {compiled.pipeline} pipeline")
    _show_unscheduled(compiled.unscheduled)
    if tuning := compiled.tuning:
        say(f"Tuning, with {tuning.tuner}", "bold")
        say(f"  {tuning.log} covers {tuning.covered} of {text.plural(tuning.tasks, 'task')}")
        say(f"  {text.plural(tuning.resumed, 'trial')} from the log, and {tuning.added:,} new")
    if compiled.profile:
        _show_profile(compiled.profile)
    if compiled.latency:
        title = "Latency of a prompt" if compiled.step_latency else "Latency"
        _show_latency(compiled, title, compiled.latency, compiled.timed_shapes, is_remote)
    if times := compiled.step_latency:
        _show_latency(compiled, "Latency of a step", times, compiled.step_shapes, is_remote)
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


def _show_latency(
    compiled: Compiled, title: str, times: dict[str, float], shapes: dict[str, tuple[int, ...]],
    is_remote: bool,
) -> None:  # fmt: skip
    listed = text.listing((f"{name} {list(shape)}" for name, shape in shapes.items()), 4)
    say(f"{title}, at {listed}" if listed else title, "bold")
    peer = None if is_remote else times.get("onnxruntime")
    for name, seconds in times.items():
        remark = "  this library" if name == ("tuned" if compiled.is_tuned else "untuned") else ""
        if remark and peer:
            remark += f", {seconds / peer:.2f} of onnxruntime's time"
        if is_remote and name == "onnxruntime":
            remark = "  on this machine, not on the device"
        elif name == "onnxruntime" and "cuda" in compiled.tvm_target:
            remark = "  on the CPU"
        say(f"  {name:12}{seconds * 1000:10.3f} ms{remark}")


def _show_unscheduled(kernels: list[Unscheduled]) -> None:
    if kernels:
        style = "yellow" if any(kernel.cause for kernel in kernels) else ""
        say(f"  {text.plural(len(kernels), 'kernel')} with no schedule of ours", style)
    for kernel in sorted(kernels, key=lambda kernel: not kernel.cause)[:_KERNELS_SHOWN]:
        nodes = f", from {text.listing(kernel.nodes)}" if kernel.nodes else ""
        cause = f"; ours failed: {kernel.cause}" if kernel.cause else ""
        say(f"    {kernel.name}{nodes}{cause}", "dim")


def _show_profile(kernels: list[Kernel]) -> None:
    say("Slowest kernels", "bold")
    for kernel in kernels[:_KERNELS_SHOWN]:
        calls = text.plural(kernel.calls, "call")
        say(f"  {kernel.share:6.1%}{kernel.seconds * 1000:10.3f} ms  {kernel.name}, {calls}")
        if kernel.nodes:
            say(f"{'':23}from {text.listing(kernel.nodes)}", "dim")
    if rest := kernels[_KERNELS_SHOWN:]:
        share, seconds = sum(k.share for k in rest), sum(k.seconds for k in rest)
        say(f"  {share:6.1%}{seconds * 1000:10.3f} ms  {text.plural(len(rest), 'other kernel')}")
