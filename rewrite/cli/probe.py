"""`onnx-rewrite probe`."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from onnx_rewrite.backends.modes import MODES
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.cli import terminal
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.pipeline import options

_QUICKLY_AT_ONCE = 50


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "only", nargs="*", metavar="OP", help="ops, families of ops, or single cases such as Conv#3"
    )
    add("--tvm-python", metavar="PYTHON", help="the Python that has the TVM (default: this one)")
    add("--target", default="tvm", help="the target to hold against it")
    add("--rules", default="default", help="'none' judges the models as they are")
    add("--cases", type=int, metavar="N", help="cases for each op")
    add("--seed", type=int, default=0, help="the first seed")
    add("--sample", type=int, metavar="N", help="run only N of the cases")
    for importer, modes in MODES.items():
        known = ", ".join(modes)
        add(f"--{importer}-mode", default="vm", metavar="MODE,...", help=f"any of {known}")
    add("--quick", action="store_true", help="let cases share a build, without LLVM's optimiser")
    add("--no-shrink", action="store_true", help="show a failing case whole")
    add("--keep", type=Path, metavar="DIR", help="save each case that is shown, with its inputs")
    add(
        "--neighbours",
        action="store_true",
        help="put each case between ops that TVM may fuse",
    )
    add("--run-blocked", action="store_true", help="try cases with a blocker too")
    add("--show", default="", metavar="GRADE,...", help="also list the cases with these grades")
    add("--write-target", type=Path, metavar="FILE", help="make a target for this TVM, and try it")
    add("--cache", type=Path, metavar="DIR", help="keep TVM's verdicts here for the next run")


def _modes(importer: str, given: str) -> list[str]:
    names = list(options.names(given))
    if not names or set(names) - set(MODES[importer]):
        raise UsageError(f"--{importer}-mode takes {', '.join(MODES[importer])}, not {given!r}")
    return names


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite.backends.process import TVMProcess
    from onnx_rewrite.engine import rulesets
    from onnx_rewrite.probe import calibrate, grading, neighbours, sweep
    from onnx_rewrite.storage import atomic, signals
    from onnx_rewrite.targets.target import Targets

    modes = {importer: _modes(importer, getattr(args, f"{importer}_mode")) for importer in MODES}
    planned = sweep.plan(options.names(args.only), args.cases, args.seed, args.sample)
    rules = [] if args.rules == "none" else args.rules
    rulesets.select(rules)  # a mistake is reported before TVM starts
    importers = [target.importer for target in Targets.named(args.target)]
    shown, counts = (*grading.FAILING, *options.names(args.show)), Counter[str]()
    with (
        signals.unwinding(),
        TVMProcess(args.tvm_python) as tvm,
        terminal.progress("probing") as status,
    ):
        if tvm.importer not in importers:
            raise UsageError(
                f"the target {args.target} is not for this TVM, which has {tvm.importer}"
            )
        wanted = options.Options(rules=rules, target=args.target)
        grader = grading.Grader(
            tvm, wanted, modes[tvm.importer], args.run_blocked, args.cache, not args.quick
        )
        if args.write_target:
            atomic.check_writable(args.write_target)
            cases = (sweep.draw(kind, seed) for kind, seed in planned)
            atomic.write_text(args.write_target, calibrate.calibrate(grader, cases, status))
            terminal.say(f"Wrote {args.write_target}; pass it to --target", "bold")
            grader.options = options.Options(rules=rules, target=args.write_target)
        at_once = _QUICKLY_AT_ONCE if args.quick else 1
        for done in range(0, len(planned), at_once):
            status(f"probing {planned[done][0]}, case {done + 1:,} of {len(planned):,}")
            drawn = [sweep.draw(kind, seed) for kind, seed in planned[done : done + at_once]]
            drawn = list(map(neighbours.surround, drawn)) if args.neighbours else drawn
            for case, grade in zip(drawn, grader.grade_together(drawn), strict=True):
                counts[grade.mark] += 1
                if grade.mark in grading.FAILING and not args.no_shrink:
                    status(f"shrinking {case.name}")
                    case, grade = grader.shrink(case, grade)
                if grade.mark in shown:
                    if args.keep:
                        sweep.save(case, args.keep)
                    terminal.say(f"{case.name} {grade.mark}: {grade.cause[:240]}")
                    terminal.say(f"    {sweep.describe(case)}", "dim")
    totals = " ".join(f"{mark}={counts[mark]}" for mark in grading.GRADES)
    terminal.say(f"{tvm.importer} {tvm.version}: cases={len(planned)} {totals}")
    return Exit.FINDINGS if any(counts[mark] for mark in grading.FAILING) else Exit.FIT
