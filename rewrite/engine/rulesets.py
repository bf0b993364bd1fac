"""Find the rules that `--rules` and `--skip` name."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from onnx_rewrite.base import limits, text
from onnx_rewrite.base.errors import RuleError, UsageError
from onnx_rewrite.engine import yamlfile
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.engine.rulefile import read_rule
from onnx_rewrite.engine.yamlfile import BUILT_IN, Items, Table, expect

ENTRY_POINTS = "onnx_rewrite.passes"
RuleSpec = str | os.PathLike[str] | Rule


def set_names() -> list[str]:
    return sorted(path.stem for path in (BUILT_IN / "sets").glob("*.yaml"))


@functools.cache
def _built_in_set(name: str) -> list[Rule]:
    return read_file(BUILT_IN / "sets" / f"{name}.yaml")


def built_in_rules() -> dict[str, Rule]:
    return {rule.name: rule for name in set_names() for rule in _built_in_set(name)}


def read_file(path: Path) -> list[Rule]:
    """A list of entries, or a mapping with `version` and `rules`."""
    return _read_once(path, (), {})


def _read_once(path: Path, including: Sequence[Path], done: dict[Path, list[Rule]]) -> list[Rule]:
    """Files that each include the next twice would otherwise take for ever."""
    real = Path(os.path.realpath(path))
    if real not in done:
        done[real] = _read(_spelled(path, real), (*including, real), done)
    return done[real]


def _spelled(path: Path, real: Path) -> Path:
    """One of our own files counts as built in, however the user names it."""
    home = os.path.realpath(BUILT_IN)
    return BUILT_IN / real.relative_to(home) if real.is_relative_to(home) else path


def _read(path: Path, including: Sequence[Path], done: dict[Path, list[Rule]]) -> list[Rule]:
    document = yamlfile.load(path)
    if isinstance(document, Table) and "match" not in document:
        document.allow("version", "doc", "rules")
        document.check_version()
        entries = document.items_of("rules")
    else:
        entries = [document] if isinstance(document, Table) else expect(document, Items, "the file")
    rules: dict[str, Rule] = {}
    for entry in entries:
        for rule in _read_entry(expect(entry, Table, "a rule"), including, done):
            if rules.setdefault(rule.name, rule).source != rule.source:
                raise entry.error(f"{rule.name!r} is already the name of {rules[rule.name].source}")
    return list(rules.values())


def _read_entry(
    entry: Table, including: Sequence[Path], done: dict[Path, list[Rule]]
) -> list[Rule]:
    if "pass" in entry:
        entry.allow("pass")
        return [_built_in_pass(entry)]
    if "include" not in entry:
        return [read_rule(entry)]
    entry.allow("include")
    name = entry.text("include")
    if name in set_names():
        return _built_in_set(str(name))
    path = Path(entry.file).parent / name
    if not os.path.isfile(path):
        raise name.error(f"there is no rule set or file {name!r}")
    if Path(os.path.realpath(path)) in including or len(including) > limits.RULE_FILE_DEPTH:
        raise name.error(f"{name} includes itself, or includes are nested too deeply")
    return _read_once(Path(os.path.normpath(path)), including, done)


def _built_in_pass(entry: Table) -> Rule:
    """`module.rule-name`. Only our own files name modules: a user's file must not import one."""
    name = entry.text("pass")
    if not entry.is_built_in:
        return built_in_rules()[name.one_of(built_in_rules(), "built-in rule")]
    module, _, function = name.rpartition(".")
    rule = getattr(
        importlib.import_module(f"onnx_rewrite.passes.{module}"), function.replace("-", "_")
    )
    assert isinstance(rule, Rule)
    return rule


def _installed() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}


def _resolve(spec: RuleSpec) -> tuple[list[Rule], bool]:
    """The rules, and whether they are ours."""
    if isinstance(spec, Rule):
        return [spec], False
    if not isinstance(spec, str | os.PathLike):
        raise UsageError(f"rules takes names, paths and passes, not {type(spec).__name__}")
    name = os.fspath(spec)
    if isinstance(spec, str) and name in set_names():
        return _built_in_set(name), True
    if name.endswith(".py"):
        raise UsageError(
            f"{name} is Python, and a rule file is never executed; give its passes to rewrite(), "
            f"or install them under the entry point group {ENTRY_POINTS}"
        )
    if os.path.isfile(name):
        return read_file(Path(name)), False
    if name in built_in_rules():
        return [built_in_rules()[name]], True
    if name in (installed := _installed()):
        try:
            found = installed[name].load()
        except Exception as error:  # somebody else's code
            raise RuleError(f"the installed pass {name!r} failed to load: {error}") from error
        rules = list(found) if isinstance(found, list | tuple) else [found]
        if not all(isinstance(rule, Rule) for rule in rules):
            raise RuleError(
                f"the entry point {name!r} is not a pass or a list of passes; decorate its "
                "function with node_pass or graphsurgeon_pass"
            )
        return rules, False
    if name.endswith((".yaml", ".yml")) or os.sep in name:
        raise UsageError(f"there is no rule file {name}")
    known = [*set_names(), *built_in_rules(), *installed]
    raise UsageError(f"unknown rule or rule set {name!r}{text.suggest(name, known)}")


def split(specs: RuleSpec | Iterable[RuleSpec]) -> list[RuleSpec]:
    listed = list(specs) if isinstance(specs, list | tuple) else [specs]
    found: list[Any] = []
    for spec in listed:
        if isinstance(spec, str) and not os.path.isfile(spec):
            found += filter(None, map(str.strip, spec.split(",")))
        else:
            found.append(spec)
    return found


def select(specs: RuleSpec | Iterable[RuleSpec], skip: Iterable[str] = ()) -> list[Rule]:
    """The user's rules come first, so they win over ours, and replace ours of the same name."""
    resolved = sorted(map(_resolve, split(specs)), key=lambda found: found[1])
    rules: dict[str, Rule] = {}
    for found, is_ours in resolved:
        for rule in found:
            first = rules.setdefault(rule.name, rule)
            if first is not rule and not is_ours and not (first.text or rule.text):
                raise RuleError(f"two passes are named {rule.name!r}, at {rule.source}; rename one")
    for name in skip:
        if rules.pop(name, None) is None and name not in built_in_rules():
            known = [*rules, *built_in_rules()]
            raise UsageError(f"cannot skip the unknown rule {name!r}{text.suggest(name, known)}")
    return list(rules.values())
