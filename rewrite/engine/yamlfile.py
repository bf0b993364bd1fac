"""Read YAML as plain data that remembers its lines. Every scalar is text, and nothing is run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml

from onnx_rewrite.base import limits, text
from onnx_rewrite.base.errors import RuleError

FORMAT_VERSION = 1
BUILT_IN = Path(import_module("onnx_rewrite.rules").__path__[0])
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Located:
    file: str
    line: int

    @property
    def is_built_in(self) -> bool:
        return self.file.startswith(f"{BUILT_IN}{os.sep}")

    def error(self, message: str, lines_down: int = 0) -> RuleError:
        return RuleError(f"{self.file}:{self.line + lines_down}: {message}")


class Text(Located, str):
    def integer(self) -> int:
        if not (self.isascii() and self.isdigit() and len(self) < 10):
            raise self.error(f"expected a whole number, not {self!r}")
        return int(self)

    def flag(self) -> bool:
        if self.lower() not in ("true", "false"):
            raise self.error(f"expected true or false, not {self!r}")
        return self.lower() == "true"

    def one_of(self, choices: Iterable[str], what: str) -> str:
        if self not in choices:
            raise self.error(f"unknown {what} {self!r}{text.suggest(self, choices)}")
        return str(self)


class Items(Located, list[Any]):
    pass


class Table(Located, dict[Text, Any]):
    def allow(self, *keys: str) -> None:
        for key in self:
            key.one_of(keys, "key")

    def text(self, key: str) -> Text:
        found = self.maybe(key)
        if found is None:
            raise self.error(f"{key!r} is missing")
        return found

    def maybe(self, key: str) -> Text | None:
        found = self.get(key)  # type: ignore[call-overload]
        return None if found is None else expect(found, Text, key)

    def items_of(self, key: str) -> list[Any]:
        """A list; a lone item counts as a list of one."""
        found = self.get(key, [])  # type: ignore[call-overload]
        return found if isinstance(found, list) else [found] if found else []

    def texts(self, key: str) -> list[Text]:
        return [expect(item, Text, key) for item in self.items_of(key)]

    def table(self, key: str) -> Table:
        found = self.get(key)  # type: ignore[call-overload]
        return expect(found, Table, key) if found else Table()

    def check_version(self) -> None:
        version = self.maybe("version")
        if version is not None and version.integer() != FORMAT_VERSION:
            raise version.error(f"format version {version} is not known; update onnx-rewrite")


def expect(found: Any, kind: type[Any], what: str) -> Any:
    if not isinstance(found, kind):
        wanted = "text" if kind is Text else "a list" if kind is Items else "a mapping of keys"
        quote = "; quote text that holds ': ' or starts with [ or {" if kind is Text else ""
        raise found.error(f"{what} must be {wanted}{quote}")
    return found


def load(path: Path) -> Any:
    source = ""
    try:
        source = text.read(path, limits.RULE_FILE_BYTES)
        return _build(yaml.parse(source, _Loader), str(path))
    except OSError as error:
        raise RuleError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line if mark else 0
        advice = _advice(source.split("\n")[max(line - 1, 0) : line + 1])
        cause = f"{error.problem}{advice or text.paste_damage(source)}"
        raise RuleError(f"{path}:{line + 1}: not YAML: {cause}") from None
    except yaml.reader.ReaderError as error:
        line = source.count("\n", 0, max(source.find(chr(max(error.character, 0))), 0))
        raise RuleError(f"{path}:{line + 1}: not YAML: {error.reason}") from None
    except (ValueError, yaml.YAMLError) as error:
        raise RuleError(f"{path}: {' '.join(str(error).split())}") from None


def _advice(lines: list[str]) -> str:
    for line in reversed(lines):
        if line[: len(line) - len(line.lstrip())].strip(" "):
            return "; indent with plain spaces, not tabs or no-break spaces"
        if re.match(r"[ -]*(match|when|replace|doc): +([\[{'\"*&%@`]|.*: )", line):
            return "; quote text that holds ': ' or starts with a bracket or a quote"
    return ""


def _build(events: Iterable[Any], file: str) -> Any:
    """From events, not recursively, so that depth and aliases are counted before they cost."""
    documents = Items()
    stack: list[tuple[Any, list[Any], str | None, int]] = [(documents, documents, None, 0)]
    anchors: dict[str, tuple[Any, int]] = {}
    count = 0
    for event in events:
        kind = type(event)
        if kind in (yaml.SequenceEndEvent, yaml.MappingEndEvent):
            item, children, anchor, start = stack.pop()
            _fill(item, children)
            size = count - start
        elif isinstance(event, yaml.NodeEvent):
            is_open = isinstance(event, yaml.CollectionStartEvent)
            if isinstance(event, yaml.ScalarEvent):
                item = Text(event.value)
            else:
                item = Table() if kind is yaml.MappingStartEvent else Items()
            is_block = getattr(event, "style", None) in ("|", ">")
            item.file, item.line = file, event.start_mark.line + 1 + is_block  # type: ignore[union-attr]
            anchor, place = event.anchor, item
            size = 1 + len(item) // 16  # so that an alias of a long text counts for its length
            if kind is yaml.AliasEvent:
                if anchor not in anchors:
                    raise item.error(f"the alias *{anchor} has no anchor before it")
                (item, size), anchor = anchors[anchor], None
            elif getattr(event, "tag", None):
                raise item.error("YAML tags are not allowed; quote text that starts with '!'")
            count += size
            if count > limits.RULE_FILE_VALUES:
                raise place.error(
                    f"with its aliases it has over {limits.RULE_FILE_VALUES:,} values"
                )
            if is_open:
                stack.append((item, [], anchor, count - 1))
                if len(stack) > limits.RULE_FILE_DEPTH:
                    raise item.error(f"nested deeper than the limit of {limits.RULE_FILE_DEPTH}")
                continue
        else:
            continue
        stack[-1][1].append(item)
        if anchor:
            anchors[anchor] = item, size
    if len(documents) > 1:
        raise documents[1].error("a second YAML document starts here; keep to one")
    if not documents or documents[0] == "":
        raise RuleError(f"{file}: the file is empty")
    return documents[0]


def _fill(item: Any, children: list[Any]) -> None:
    if isinstance(item, Items):
        item.extend(children)
        return
    merged: dict[Text, Any] = {}
    for key, content in zip(children[::2], children[1::2], strict=True):
        if expect(key, Text, "a key") == "<<":
            merged |= expect(content, Table, "<<")
        elif key in item:
            raise key.error(f"the key {key!r} is given twice")
        else:
            item[key] = content
    item.update({key: content for key, content in merged.items() if key not in item})
