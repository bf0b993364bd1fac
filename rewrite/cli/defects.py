"""`onnx-rewrite defects [ID ...]`."""

from __future__ import annotations

import argparse
import textwrap
from contextlib import nullcontext
from typing import TYPE_CHECKING

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.cli import terminal
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.cli.terminal import say

if TYPE_CHECKING:
    from onnx_rewrite.backends.process import TVMProcess
    from onnx_rewrite.targets.description import KnownDefect
    from onnx_rewrite.targets.target import Target

    Chosen = list[tuple[Target, KnownDefect]]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("only", nargs="*", metavar="ID|OP", help="show these defects, or those of these ops")
    add("--target", help="a target or a target file (default: all, or that of the TVM)")
    add("--test", action="store_true", help="check that each example has its defect")
    add("--in-tvm", action="store_true", help="also run the examples in TVM, as they stand")
    add("--tvm-python", metavar="PYTHON", help="the Python that has the TVM; implies --in-tvm")


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite.backends.process import TVMProcess
    from onnx_rewrite.backends.releases import Release

    with TVMProcess(args.tvm_python) if args.in_tvm or args.tvm_python else nullcontext() as tvm:
        target = args.target
        if tvm:
            target = Release(tvm.importer, tvm.version).refine(target or "tvm")
        chosen = _chosen(args.only, target)
        if tvm or args.test:
            return _test(chosen, tvm)
    for target, defect in chosen:
        (_show if args.only else _list)(target, defect)
    return Exit.FIT


def _chosen(only: list[str], target: str | None) -> Chosen:
    """A defect that several targets have is there once, with the first."""
    from onnx_rewrite.targets import builtin
    from onnx_rewrite.targets.target import Targets
    from onnx_rewrite.targets.targetfile import built_in

    newest_first = sorted(builtin.names(), key=lambda name: built_in(name).releases, reverse=True)
    every: dict[tuple[str, KnownDefect], Target] = {}
    for each in (t for name in ([target] if target else newest_first) for t in Targets.named(name)):
        for defect in each.data.defects.values():
            every.setdefault((each.importer, defect), each)
    known = {name for _, defect in every for name in (defect.id, *defect.ops)}
    for name in (name for name in only if name not in known):
        raise UsageError(f"no defect has the id or the op {name!r}{text.suggest(name, known)}")
    return [
        (each, defect)
        for (_, defect), each in every.items()
        if not only or not {defect.id, *defect.ops}.isdisjoint(only)
    ]


def _releases(target: Target, defect: KnownDefect) -> str:
    from onnx_rewrite.targets import builtin

    is_ours = target.name in builtin.names()
    having = builtin.having(target.importer, defect) if is_ours else [target.data]
    on_cpu = [data for data in having if data.device == "cpu"]
    releases = {each for data in on_cpu or having for each in defect.releases or data.releases}
    return " ".join([*sorted(releases), *([] if on_cpu else ["on", target.data.device])])


def _list(target: Target, defect: KnownDefect) -> None:
    name, ops = (
        f"{target.importer}/{defect.id}",
        textwrap.shorten(" ".join(defect.ops), 24, placeholder="..."),
    )
    say(f"{name:40} {_releases(target, defect):14} {ops}: {defect.reason}")


def _show(target: Target, defect: KnownDefect) -> None:
    say(f"{target.importer}/{defect.id}: {defect.reason}", "bold")
    fields = {
        "ops": " ".join(defect.ops),
        "releases": _releases(target, defect),
        "let": " ".join((defect.let or "").split()),
        "when" if defect.affects else "unless": defect.condition,
        "corner": defect.corner,
        "example": defect.example,
        "issue": defect.issue,
    }
    for title, content in fields.items():
        for i, line in enumerate(textwrap.wrap(content, 88, break_on_hyphens=False)):
            say(f"  {'' if i else title:9} {line}")


def _test(chosen: Chosen, tvm: TVMProcess | None) -> Exit:
    from onnx_rewrite.probe import defects
    from onnx_rewrite.targets.description import release_of
    from onnx_rewrite.targets.targetfile import IMPORTERS

    others = {target.data.family for target, _ in chosen}.intersection(IMPORTERS)
    if tvm and others - {tvm.importer}:
        raise UsageError(f"the target is not for this TVM, which has {tvm.importer}")
    passed = failed = 0
    with terminal.progress("testing") as status:
        for target, defect in chosen:
            if tvm and defect.releases and release_of(tvm.version) not in defect.releases:
                continue
            name = f"{target.importer}/{defect.id}"
            status(name)
            problem = defects.mistake(defect, target.name)
            if tvm and not problem:
                finding = defects.in_tvm(defect, target.name, tvm)
                if finding.shows:
                    say(f"{name} {finding.what[:200]}")
                else:
                    problem = finding.what
            if problem:
                say(f"{name}: {problem}", "red")
            passed, failed = passed + (not problem), failed + bool(problem)
    verb = "shown" if tvm else "passed"
    say(
        f"{passed} {verb}, {failed} {'not shown' if tvm else 'failed'}",
        "red" if failed else "green",
    )
    return Exit.FINDINGS if failed else Exit.FIT
