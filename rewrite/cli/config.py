"""A model repo's settings, from `onnx-rewrite.toml` or `[tool.onnx-rewrite]`."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from onnx_rewrite.base import folders, limits, text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.pipeline import options
from onnx_rewrite.storage import EXTERNAL_DATA

VERSION = 1
FILE_NAME, PYPROJECT, TOOL = "onnx-rewrite.toml", "pyproject.toml", "onnx-rewrite"
_LISTS = ("rules", "skip", "allow", "accept")
_KEYS = ("target", *_LISTS, "shapes", "dims", "external-data")
_OUR_TABLE = re.compile(rb"(?im)(tool\W{1,4}|^[\"' \t]*)onnx[-_]rewrite[\"' ]*[].=]")
_SUFFIXES = (".yaml", ".yml")

Settings = dict[str, Any]  # fields of Options, and `accept`


@dataclass(frozen=True)
class Config:
    path: Path
    source: str
    general: Settings
    by_pattern: dict[str, Settings]

    def settings_for(self, model: Path) -> Settings:
        """The general settings, then those of each pattern that matches, in the file's order."""
        parts = _below(model, self.path.parent) or (model.name,)
        settings = self.general
        for pattern, own in self.by_pattern.items():
            if matches(pattern, parts):
                settings = overlay(settings, own)
        return settings

    def error(self, key: str, message: str) -> UsageError:
        return _error(self.path, self.source, key, message)


def _error(path: Path, source: str, key: str, message: str) -> UsageError:
    """The parser keeps no lines, so the key's line is given only where that is certain."""
    pattern = rf"(?m)^[^#\n]*?(?<![\w-]){re.escape(key)}[\"']?\s*[=\].]"
    found = [match.start() for match in re.finditer(pattern, source)]
    line = f":{source.count(chr(10), 0, found[0]) + 1}" if len(found) == 1 else ""
    return UsageError(f"{path}{line}: {message}")


def overlay(base: Settings, top: Settings) -> Settings:
    """Shapes and dims add up by name; any other key replaces."""
    merged = {key: base[key] | top[key] for key in ("shapes", "dims") if key in base and key in top}
    return base | top | merged


def _below(model: Path, folder: Path) -> tuple[str, ...]:
    for resolve in (os.path.abspath, os.path.realpath):
        inside = Path(resolve(model.parent), model.name)
        if inside.is_relative_to(resolve(folder)):
            return inside.relative_to(resolve(folder)).parts
    return ()


def matches(pattern: str, parts: tuple[str, ...]) -> bool:
    """As in .gitignore: a bare name matches at any depth, and a folder takes all it holds."""
    words = pattern.replace("\\", "/").rstrip("/").split("/")
    words = ["**", *words] if len(words) == 1 else [w for w in words if w not in ("", ".")]
    reached = {0}
    for word in words:
        if word == "**":
            reached = set(range(min(reached, default=len(parts)), len(parts)))
        else:
            reached = {i + 1 for i in reached if i < len(parts) and _is_like(parts[i], word)}
    return bool(reached)


def _is_like(name: str, word: str) -> bool:
    return name == word or fnmatchcase(name, word)


def find(model: Path) -> Config | None:
    """The nearest config above the model."""
    for folder in folders.above(model):
        if os.path.lexists(folder / FILE_NAME):
            return read(folder / FILE_NAME)
        if _mentions_us(folder / PYPROJECT) and (found := _read(folder / PYPROJECT)):
            return found
    return None


def _mentions_us(pyproject: Path) -> bool:
    """A broken pyproject.toml that has nothing for us is not our business."""
    try:
        data = pyproject.read_bytes() if pyproject.is_file() else b""
    except OSError:
        return False
    return bool(_OUR_TABLE.search(data.replace(b"\0", b"")))  # without the zeros of UTF-16


def read(path: Path) -> Config:
    if (found := _read(path)) is None:
        raise UsageError(f"{path} has no [tool.{TOOL}]")
    return found


def _read(path: Path) -> Config | None:
    source, table = _parse(path)
    tools = table.get("tool")
    tools = tools if isinstance(tools, dict) else {}
    for name in tools:
        if name != TOOL and name.lower().replace("_", "-") == TOOL:
            raise UsageError(f"{path}: [tool.{name}] must be written [tool.{TOOL}]")
    if path.name == PYPROJECT or (TOOL in tools and len(table) == 1):
        if TOOL not in tools:
            return None
        table = tools[TOOL]
    return _Reader(path, source).config(table)


def _parse(path: Path) -> tuple[str, dict[str, Any]]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        source = text.read(path, limits.RULE_FILE_BYTES)
        # A long dotted key costs the parser memory by the square of its length.
        if re.search(rf"(?m)^[^=#.\n]*(\.[^=#.\n]*){{{10 * limits.RULE_FILE_DEPTH}}}", source):
            raise RecursionError
        return source, tomllib.loads(source)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not TOML: {error}{text.paste_damage(source)}") from None
    except RecursionError:
        raise UsageError(f"{path}: it is nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None


class _Reader:
    def __init__(self, path: Path, source: str) -> None:
        self.path = path
        self.source = source

    def error(self, key: str, message: str) -> UsageError:
        return _error(self.path, self.source, key, message)

    def table(self, content: Any, key: str) -> dict[str, Any]:
        if not isinstance(content, dict):
            raise self.error(key, f"{key} must be a table")
        return dict(content)

    def config(self, content: Any) -> Config:
        table = self.table(content, TOOL)
        if (version := table.pop("version", VERSION)) not in (VERSION, str(VERSION)):
            raise self.error("version", f"version {version!r} is not known; update onnx-rewrite")
        models = self.table(table.pop("models", {}), "models")
        for pattern, own in models.items():
            if pattern in _KEYS or not isinstance(own, dict):
                raise self.error(
                    pattern, 'models takes a table for each pattern: [models."*.onnx"]'
                )
        by_pattern = {pattern: self.settings(own, _KEYS) for pattern, own in models.items()}
        general = self.settings(table, (*_KEYS, "models", "version"))
        return Config(self.path, self.source, general, by_pattern)

    def settings(self, table: dict[str, Any], known: tuple[str, ...]) -> Settings:
        for key in table:
            if key not in known:
                raise self.error(key, f"unknown key {key!r}{text.suggest(key, known)}")
        return {key.replace("-", "_"): self.setting(key, item) for key, item in table.items()}

    def setting(self, key: str, content: Any) -> Any:
        if key in ("shapes", "dims"):
            return {
                name: self.pin(key, name, item) for name, item in self.table(content, key).items()
            }
        listed = content if isinstance(content, list) and key in _LISTS else [content]
        if not all(isinstance(item, str) and "\0" not in item for item in listed):
            raise self.error(key, f"{key} must be {'a list of names' if key in _LISTS else 'text'}")
        if key == "external-data" and content not in EXTERNAL_DATA:
            near = text.suggest(content, EXTERNAL_DATA)
            raise self.error(key, f"{key} cannot be {content!r}{near}")
        if key == "rules":
            return [self.name_or_path(key, name) for name in options.names(listed)]
        if key == "target":
            return self.name_or_path(key, content)
        return options.names(listed) if key in _LISTS else content

    def pin(self, key: str, name: str, content: Any) -> Any:
        if isinstance(content, dict):  # what `input.1 = ...` means in TOML
            raise self.error(
                name, f'put a name with a dot in quotes: "{name}.{min(content, default="")}"'
            )
        try:
            if key == "shapes":
                return options.shape(content, name)
            return options.dim(content, name)
        except UsageError as error:
            raise self.error(name, str(error)) from None

    def name_or_path(self, key: str, name: str) -> str:
        """A path is relative to the config, wherever the command runs."""
        if not name.lower().endswith(_SUFFIXES) and not re.search(r"[/\\]", name):
            return name
        path = self.path.parent / name.replace("\\", "/")
        if not os.path.isfile(path):
            raise self.error(key, f"there is no file {name} beside the config")
        try:
            return os.path.relpath(path)  # so that a trace does not tell where the repo lies
        except ValueError:  # on another drive
            return str(path)
