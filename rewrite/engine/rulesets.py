"""Find the rules that `--rules` and `--skip` name."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnx_rewrite.base import limits, text
from onnx_rewrite.base.errors import RuleError, UsageError
from onnx_rewrite.engine import ordering, yamlfile
from onnx_rewrite.engine.definitions import Definitions
from onnx_rewrite.engine.ordering import Chain
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.engine.rulefile import read_rule
from onnx_rewrite.engine.yamlfile import BUILT_IN, Items, Table, Text, expect

ENTRY_POINTS = "onnx_rewrite.passes"
_REAL_BUILT_IN = os.path.realpath(BUILT_IN)
RuleSpec = str | os.PathLike[str] | Rule


def set_names() -> list[str]:
    return sorted(path.stem for path in (BUILT_IN / "sets").glob("*.yaml"))


class RuleSet(NamedTuple):
    rules: list[Rule]
    order: list[Chain]


@functools.cache
def _built_in_set(name: str) -> RuleSet:
    found = _Reader().rules_of(BUILT_IN / "sets" / f"{name}.yaml", ())
    return RuleSet(ordering.in_order(*found), found.order)


def built_in_rules() -> dict[str, Rule]:
    return {rule.name: rule for name in set_names() for rule in _built_in_set(name).rules}


def _canonical(path: Path, real: Path) -> Path:
    """One of our own files counts as built in, however the user names it."""
    is_ours = real.is_relative_to(_REAL_BUILT_IN)
    return BUILT_IN / real.relative_to(_REAL_BUILT_IN) if is_ours else path


class _Reader:
    """Reads a file once: files that each include the next twice would otherwise take for ever."""

    def __init__(self) -> None:
        self._done: dict[Path, tuple[RuleSet, Definitions]] = {}

    def rules_of(self, path: Path, including: Sequence[Path]) -> RuleSet:
        return self._once(path, including)[0]

    def _once(self, path: Path, including: Sequence[Path]) -> tuple[RuleSet, Definitions]:
        real = Path(os.path.realpath(path))
        if real not in self._done:
            self._done[real] = self._read(_canonical(path, real), (*including, real))
        return self._done[real]

    def _read(self, path: Path, including: Sequence[Path]) -> tuple[RuleSet, Definitions]:
        """A list of entries, or a mapping that has them under `rules`."""
        document, definitions = yamlfile.load(path), Definitions()
        if isinstance(document, Table) and "match" not in document:
            document.allow("version", "doc", "import", "helpers", "patterns", "rules")
            document.check_version()
            for name in document.texts("import"):
                definitions.take(self._once(_beside(name, including, "file"), including)[1])
            definitions.read(document)
            entries = document.items_of("rules")
        elif isinstance(document, Table):
            entries = [document]
        else:
            entries = expect(document, Items, "the file")
        rules: dict[str, Rule] = {}
        chains: dict[int, Chain] = {}
        stated: list[Text] = []
        for entry in entries:
            if "order" in expect(entry, Table, "a rule"):
                entry.allow("order")
                stated += entry.texts("order")
                continue
            for found in self._entry(entry, definitions, including):
                chains |= {id(chain): chain for chain in found.order}
                for rule in found.rules:
                    if (first := rules.setdefault(rule.name, rule)).source != rule.source:
                        raise entry.error(f"{rule.name!r} is already the name of {first.source}")
        order = [*chains.values(), *(ordering.read_chain(source, rules) for source in stated)]
        return RuleSet(list(rules.values()), order), definitions

    def _entry(
        self, entry: Table, definitions: Definitions, including: Sequence[Path]
    ) -> list[RuleSet]:
        if "pass" in entry:
            entry.allow("pass")
            return [RuleSet([_built_in_pass(entry)], [])]
        if "include" not in entry:
            return [RuleSet([read_rule(entry, definitions)], [])]
        entry.allow("include")
        name = entry.text("include")
        if name in set_names():
            return [_built_in_set(str(name))]
        if name.endswith("/") and os.path.isdir(folder := Path(name.file).parent / name):
            paths = sorted(Path(os.path.normpath(folder)).glob("*.yaml"))
            others = [path for path in paths if Path(os.path.realpath(path)) not in including]
            return [self.rules_of(path, including) for path in others]
        return [self.rules_of(_beside(name, including, "rule set or file"), including)]


def _beside(name: Text, including: Sequence[Path], what: str) -> Path:
    """The file that another file names."""
    path = Path(name.file).parent / name
    if not os.path.isfile(path):
        raise name.error(f"there is no {what} {name!r}")
    if Path(os.path.realpath(path)) in including or len(including) > limits.RULE_FILE_DEPTH:
        raise name.error(f"{name} includes itself, or includes are nested too deeply")
    return Path(os.path.normpath(path))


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


def resolve(spec: RuleSpec) -> tuple[RuleSet, bool]:
    """The rules, and whether they are ours."""
    if isinstance(spec, Rule):
        return RuleSet([spec], []), False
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
        return _Reader().rules_of(Path(name), ()), False
    if name in built_in_rules():
        return RuleSet([built_in_rules()[name]], []), True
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
        return RuleSet(rules, []), False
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
    """The rules in the order in which they are tried."""
    return select_set(specs, skip).rules


def select_set(specs: RuleSpec | Iterable[RuleSpec], skip: Iterable[str] = ()) -> RuleSet:
    """The user's rules come first, so they win over ours, and replace ours of the same name."""
    resolved = sorted(map(resolve, split(specs)), key=lambda found: found[1])
    rules: dict[str, Rule] = {}
    for found, is_ours in resolved:
        for rule in found.rules:
            first = rules.setdefault(rule.name, rule)
            if first is not rule and not is_ours and not (first.text or rule.text):
                raise RuleError(f"two passes are named {rule.name!r}, at {rule.source}; rename one")
    chains = [chain for found, _ in resolved for chain in found.order]
    theirs = [chain for chain in chains if not chain.source.is_built_in]  # ours hold already
    for chain in theirs:
        for name in (name for tier in chain.tiers for name in tier if name not in rules):
            if name not in built_in_rules():
                near = text.suggest(name, [*rules, *built_in_rules()])
                raise chain.source.error(f"unknown rule {name!r}{near}")
    for name in skip:
        if rules.pop(name, None) is None and name not in built_in_rules():
            known = [*rules, *built_in_rules()]
            raise UsageError(f"cannot skip the unknown rule {name!r}{text.suggest(name, known)}")
    return RuleSet(ordering.in_order(list(rules.values()), theirs), chains)
