"""`onnx-rewrite rules [RULE]` and `onnx-rewrite rules test [PATH]`."""

from __future__ import annotations

import argparse
import textwrap
from typing import TYPE_CHECKING

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.cli.exits import Exit
from onnx_rewrite.cli.terminal import say

if TYPE_CHECKING:
    from onnx_rewrite.engine.rule import Rule
    from onnx_rewrite.engine.rulesets import RuleSpec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rule", nargs="?", metavar="RULE|test", help="show this rule, or test")
    parser.add_argument("path", nargs="?", metavar="PATH", help="after test: a rule file or a rule")
    parser.add_argument("--rules", action="append", metavar="NAME|PATH,...", help="list only these")


def run(args: argparse.Namespace) -> Exit:
    from onnx_rewrite.engine import rulesets

    if args.path and args.rule != "test":
        raise UsageError(f"unexpected {args.path!r}; only `rules test` takes a path")
    chosen = rulesets.split(args.path or args.rules or rulesets.set_names())
    rules = rulesets.select(chosen)
    if args.rule == "test":
        _report_overlaps(chosen)
        return _test(rules)
    if args.rule is None:
        _list(rules)
        return Exit.FIT
    by_name = {rule.name: rule for rule in rules}
    if args.rule not in by_name:
        raise UsageError(f"unknown rule {args.rule!r}{text.suggest(args.rule, by_name)}")
    _show(by_name[args.rule])
    return Exit.FIT


def _list(rules: list[Rule]) -> None:
    width = max((len(rule.name) for rule in rules), default=0)
    for rule in rules:
        summary = textwrap.shorten(rule.doc, 90, placeholder="...")
        say(f"{rule.name:{width}}  {rule.stage:8}  {rule.exactness:7}  {summary}")


def _show(rule: Rule) -> None:
    say(f"{rule.name} ({rule.stage}, {rule.exactness})", "bold")
    for line in textwrap.wrap(rule.doc, 96):
        say(line)
    sections = [*rule.text.items(), *(("fires on", example) for example in rule.fires)]
    for title, content in [*sections, *(("leaves", example) for example in rule.stays)]:
        for i, line in enumerate(content.strip().splitlines()):
            say(f"  {'' if i else title:9} {line}")
    say(f"  from      {rule.source}", "dim")


def _report_overlaps(chosen: list[RuleSpec]) -> None:
    """Within each file or set: between those, the order in `--rules` is the stated one."""
    from onnx_rewrite.engine import overlaps, rulesets

    order = rulesets.select_set(chosen).order
    for spec in chosen:
        for overlap in overlaps.unordered(rulesets.resolve(spec)[0].rules, order):
            say(str(overlap), "yellow")


def _test(rules: list[Rule]) -> Exit:
    from onnx_rewrite.verify import examples

    passed = failed = 0
    for rule in rules:
        if not rule.fires:
            say(f"{rule.name}: has no example on which it fires", "yellow")
        for example in examples.of(rule):
            if problem := examples.check(example):
                say(f"{example}: {problem}", "red")
            passed, failed = passed + (not problem), failed + bool(problem)
    say(f"{passed} passed, {failed} failed", "red" if failed else "green")
    return Exit.FINDINGS if failed else Exit.FIT
