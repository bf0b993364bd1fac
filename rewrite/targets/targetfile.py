"""Read a target file. See `docs/targets.md`."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from onnx_rewrite.base import limits
from onnx_rewrite.engine import yamlfile
from onnx_rewrite.engine.definitions import new_name
from onnx_rewrite.engine.legality import CORNERS, FUSION, KINDS
from onnx_rewrite.engine.yamlfile import BUILT_IN, Table, Text, expect
from onnx_rewrite.graph import dtypes
from onnx_rewrite.targets.description import KnownDefect, Support, TargetData, release_of

IMPORTERS = ("relay", "relax")
_FOLDER = BUILT_IN / "targets"
_NAME = re.compile(r"[a-z][a-z0-9._-]*")


@functools.cache
def built_in_names() -> tuple[str, ...]:
    """An importer's name alone, or with a release or a device after a dash."""
    stems = sorted(name.removesuffix(".yaml") for name in os.listdir(_FOLDER) if ".yaml" in name)
    return tuple(stem for stem in stems if stem.partition("-")[0] in IMPORTERS)


@functools.cache
def built_in(name: str) -> TargetData:
    return read(_FOLDER / f"{name}.yaml")


def read(path: Path, data: TargetData | None = None, including: Sequence[Path] = ()) -> TargetData:
    document: Table = expect(yamlfile.load(path), Table, "a target file")
    document.allow(
        "version", "doc", "extends", "importer", "release", "device", "opset", "dtypes",
        "symbolic_shapes", "include", "without", "without_defects", "helpers", "ops", "defects",
        "hints",
    )  # fmt: skip
    document.check_version()
    data = data or TargetData()
    if extends := document.maybe("extends"):
        base = _base(extends, path, including)
        tables = {key: dict(getattr(base, key)) for key in ("ops", "defects", "hints", "helpers")}
        data = replace(base, **tables)  # type: ignore[arg-type]
    _read_header(document, data)
    for name in document.texts("include"):
        for included in _files(name, path, including):
            if os.path.realpath(included) not in data.included:
                data.included |= {os.path.realpath(included)}
                data = read(included, data, (*including, included))
    _take_away(document, data)
    for head, body in document.table("helpers").items():
        data.helpers[new_name(head, data.helpers)] = head, expect(body, Text, head)
    for names, entry in document.table("ops").items():
        _read_ops(names, expect(entry, Table, names) if entry else Table(), data)
    for name, entry in document.table("defects").items():
        _read_defect(name, expect(entry, Table, name), data)
    for names, hint in document.table("hints").items():
        data.hints |= dict.fromkeys(names.split(), " ".join(expect(hint, Text, names).split()))
    if not including and not (data.importer and data.opset):
        raise document.error("a target file needs `extends`, or `importer` and `opset`")
    return data


def _read_header(document: Table, data: TargetData) -> None:
    if importer := document.maybe("importer"):
        data.importer = _name(importer, "an importer's name")
        if importer in IMPORTERS or not data.family:
            data.family = data.importer
    if release := document.maybe("release"):
        data.releases = tuple(map(release_of, release.split()))
    if device := document.maybe("device"):
        data.device = _name(device, "a device's name")
    if opset := document.maybe("opset"):
        data.opset = opset.integer()
    if listed := document.maybe("dtypes"):
        data.dtypes = _dtypes(listed)
    if symbolic := document.maybe("symbolic_shapes"):
        data.symbolic_shapes = symbolic.flag()


def _name(name: Text, what: str) -> str:
    if not _NAME.fullmatch(name):
        raise name.error(f"{what} has lower-case letters, digits and dashes, unlike {name!r}")
    return str(name)


def _base(name: Text, path: Path, including: Sequence[Path]) -> TargetData:
    other = path.parent / name
    if name in built_in_names() or not os.path.isfile(other):
        return built_in(name.one_of(built_in_names(), "target or target file"))
    if len(including) > limits.RULE_FILE_DEPTH:
        raise name.error(f"{name} extends itself, or targets are nested too deeply")
    return read(other, None, (*including, other))


def _files(name: Text, path: Path, including: Sequence[Path]) -> list[Path]:
    """A folder stands for its YAML files, in the order of their names."""
    included = Path(os.path.normpath(path.parent / name))
    if len(including) > limits.RULE_FILE_DEPTH or not os.path.exists(included):
        raise name.error(f"there is no file {name!r}, or includes are nested too deeply")
    return sorted(included.glob("*.yaml")) if included.is_dir() else [included]


def _take_away(document: Table, data: TargetData) -> None:
    if kinds := {kind for names in document.texts("without") for kind in names.split()}:
        data.ops = {kind: entry for kind, entry in data.ops.items() if kind not in kinds}
        for name, defect in list(data.defects.items()):
            left = tuple(kind for kind in defect.ops if kind not in kinds)
            data.defects[name] = replace(defect, ops=left)
            if not left:
                del data.defects[name]
    for names in document.texts("without_defects"):
        for name in names.split():
            located = Text(name)
            located.file, located.line = names.file, names.line
            del data.defects[located.one_of(data.defects, "defect")]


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


def _read_ops(names: Text, table: Table, data: TargetData) -> None:
    """An op may be in several entries: lists add up, and the last says the rest."""
    numbers, conditions = ("since", "through", "outputs"), ("shapes", "empty", "dynamic", "erases")
    table.allow(*numbers, *conditions, "dtypes", "attrs", "const", "reads", "needs", "blurs")
    changes: dict[str, object] = {key: table.text(key).integer() for key in numbers if key in table}
    if "blurs" in table:  # the older name
        changes["erases"] = table.text("blurs")
    changes |= {key: table.text(key) for key in conditions if key in table}
    if listed := table.maybe("dtypes"):
        changes["dtypes"] = _dtypes(listed)
    attrs, const, reads = ((table.maybe(key) or "").split() for key in ("attrs", "const", "reads"))
    kinds = tuple(names.split())
    for kind in kinds:
        entry = data.ops.get(kind, Support())
        data.ops[kind] = replace(
            entry,
            attrs=entry.attrs.union(attrs),
            const=(*entry.const, *const),
            reads=(*entry.reads, *reads),
            **changes,  # type: ignore[arg-type]
        )
    for reason, unless in table.table("needs").items():  # a defect in short: its id is made up
        name = "-".join(re.findall(r"[a-z0-9]+", " ".join([*kinds[:1], reason]).lower()))
        while name in data.defects:
            name += "-too"
        data.defects[name] = KnownDefect(name, kinds, str(reason), expect(unless, Text, reason))


def _read_defect(name: Text, table: Table, data: TargetData) -> None:
    table.allow("ops", "reason", "let", "when", "unless", "corner", "example", "issue", "releases")
    if name in data.defects or name in KINDS:
        raise name.error(f"the id {name!r} is taken; to restate a defect, see `without_defects`")
    if ("when" in table) == ("unless" in table):
        raise name.error(f"the defect {name!r} needs one of `when` and `unless`")
    corner = table.maybe("corner")
    data.defects[str(name)] = KnownDefect(
        _name(name, "a defect's id"),
        tuple(table.text("ops").split()),
        " ".join(table.text("reason").split()),
        table.text("when" if "when" in table else "unless"),
        "when" in table,
        table.maybe("let"),
        corner.one_of((*CORNERS, FUSION), "corner") if corner else "",
        str(table.maybe("example") or ""),
        str(table.maybe("issue") or ""),
        tuple(map(release_of, (table.maybe("releases") or "").split())),
    )
