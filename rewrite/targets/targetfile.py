"""Read a target file: for each op, what one importer gets right. See `docs/targets.md`."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnx_rewrite.base import limits
from onnx_rewrite.engine import yamlfile
from onnx_rewrite.engine.yamlfile import BUILT_IN, Table, Text, expect
from onnx_rewrite.graph import dtypes

IMPORTERS = ("relay", "relax")


@dataclass(frozen=True)
class Entry:
    """The cases of an op that an importer gets right. All else is a fault."""

    since: int = 1  # versions of the op
    through: int = 1 << 30
    dtypes: frozenset[str] | None = None  # of the first input
    attrs: frozenset[str] = frozenset()  # that may be present
    const: tuple[str, ...] = ()  # inputs that must be constant
    reads: tuple[str, ...] = ()  # inputs that need not be, but whose value is read if they are
    outputs: int = 1
    shapes: Text | None = None  # when inputs may be symbolic shapes, where the importer has those
    empty: Text | None = None  # when tensors may have no elements
    dynamic: Text | None = None  # when dims may be dynamic
    blurs: Text | None = None  # when the importer forgets the outputs' static dims
    needs: tuple[tuple[str, Text], ...] = ()  # what goes wrong, unless the condition holds

    def conditions(self) -> list[Text]:
        others = self.shapes, self.empty, self.dynamic, self.blurs
        return [*filter(None, others), *(need for _, need in self.needs)]


@dataclass
class TargetData:
    importer: str = ""
    opset: int = 0  # the newest whose ops were looked at
    dtypes: frozenset[str] = frozenset()
    symbolic_shapes: bool = False
    ops: dict[str, Entry] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)
    included: frozenset[str] = frozenset()


@functools.cache
def built_in(importer: str) -> TargetData:
    return read(BUILT_IN / "targets" / f"{importer}.yaml")


def read(path: Path, data: TargetData | None = None, including: Sequence[Path] = ()) -> TargetData:
    document: Table = expect(yamlfile.load(path), Table, "a target file")
    document.allow(
        "version", "doc", "extends", "importer", "opset", "dtypes", "symbolic_shapes", "include",
        "ops", "without", "hints",
    )  # fmt: skip
    document.check_version()
    data = data or TargetData()
    if extends := document.maybe("extends"):
        base = _base(extends, path, including)
        data = replace(base, ops=dict(base.ops), hints=dict(base.hints))
    if importer := document.maybe("importer"):
        data.importer = importer.one_of(IMPORTERS, "importer")
    if opset := document.maybe("opset"):
        data.opset = opset.integer()
    if listed := document.maybe("dtypes"):
        data.dtypes = _dtypes(listed)
    if symbolic := document.maybe("symbolic_shapes"):
        data.symbolic_shapes = symbolic.flag()
    for name in document.texts("include"):
        included = os.path.normpath(path.parent / name)
        if len(including) > limits.RULE_FILE_DEPTH or not os.path.isfile(included):
            raise name.error(f"there is no file {name!r}, or includes are nested too deeply")
        if os.path.realpath(included) not in data.included:
            data.included |= {os.path.realpath(included)}
            data = read(Path(included), data, (*including, Path(included)))
    for names in document.texts("without"):
        for kind in names.split():
            data.ops.pop(kind, None)
    for names, entry in document.table("ops").items():
        for kind in names.split():
            known = data.ops.get(kind, Entry())
            data.ops[kind] = _extended(known, expect(entry, Table, names)) if entry else known
    for names, hint in document.table("hints").items():
        data.hints |= dict.fromkeys(names.split(), " ".join(expect(hint, Text, names).split()))
    if not including and not (data.importer and data.opset):
        raise document.error("a target file needs `extends`, or `importer` and `opset`")
    return data


def _base(name: Text, path: Path, including: Sequence[Path]) -> TargetData:
    other = path.parent / name
    if name in IMPORTERS or not os.path.isfile(other):
        return built_in(name.one_of(IMPORTERS, "target or target file"))
    if len(including) > limits.RULE_FILE_DEPTH:
        raise name.error(f"{name} extends itself, or targets are nested too deeply")
    return read(other, None, (*including, other))


def _dtypes(listed: Text) -> frozenset[str]:
    """Names and groups; a name after a minus is taken away."""
    found: set[str] = set()
    for word in listed.split():
        name = word.removeprefix("-")
        if name not in dtypes.GROUPS and name not in dtypes.CODES:
            raise listed.error(f"unknown dtype {name!r}")
        named = dtypes.GROUPS.get(name, {name})
        found = found - named if word.startswith("-") else found | named
    return frozenset(found)


def _extended(entry: Entry, table: Table) -> Entry:
    """An op may be in several entries: lists add up, and the last says the rest."""
    numbers, conditions = ("since", "through", "outputs"), ("shapes", "empty", "dynamic", "blurs")
    table.allow(*numbers, *conditions, "dtypes", "attrs", "const", "reads", "needs")
    changes: dict[str, object] = {key: table.text(key).integer() for key in numbers if key in table}
    changes |= {key: table.text(key) for key in conditions if key in table}
    if listed := table.maybe("dtypes"):
        changes["dtypes"] = _dtypes(listed)
    needs = [(str(why), expect(need, Text, why)) for why, need in table.table("needs").items()]
    return replace(
        entry,
        attrs=entry.attrs.union((table.maybe("attrs") or "").split()),
        const=(*entry.const, *(table.maybe("const") or "").split()),
        reads=(*entry.reads, *(table.maybe("reads") or "").split()),
        needs=(*entry.needs, *needs),
        **changes,  # type: ignore[arg-type]
    )
