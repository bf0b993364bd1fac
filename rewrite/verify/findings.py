"""What a verification found, in the words that the terminal and the report share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from onnx_rewrite.base import text
from onnx_rewrite.graph.model import Node

# A gap is something that could not be verified.
Level = Literal["heading", "agrees", "note", "gap", "wrong"]


class Finding(NamedTuple):
    level: Level
    words: str


class Findings(list[Finding]):
    def add(self, level: Level, words: str) -> None:
        if level in ("heading", "agrees") or Finding(level, words) not in self:
            self.append(Finding(level, words))

    def _has(self, level: Level) -> bool:
        return any(finding.level == level for finding in self)

    @property
    def failed(self) -> bool:
        return self._has("wrong")

    @property
    def complete(self) -> bool:
        return self._has("agrees") and not self._has("gap")

    @property
    def verdict(self) -> str:
        if self.failed:
            return "Verification failed"
        if self.complete:
            return "Verified"
        return "Only partly verified" if self._has("agrees") else "Not verified"


def named(node: Node) -> str:
    return f"{node.kind} {node.label!r}"


def shapes_of(feeds: Mapping[str, Any]) -> str:
    return text.listing((f"{name}{list(np.shape(a))}" for name, a in feeds.items()), 4) or "none"
