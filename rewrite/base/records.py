"""What a rewrite reports: its steps and its blockers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from onnx_rewrite.base.text import printable

EXACTNESS = ("exact", "close", "assumed", "requested")


class NodeRecord(NamedTuple):
    """A node as it was when a step touched it. Names may repeat in a model; ids do not."""

    id: int
    name: str  # its first output, if the node has no name
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Step(NamedTuple):
    rule: str
    exactness: str
    removed: tuple[NodeRecord, ...]
    added: tuple[NodeRecord, ...]
    note: str = ""
    sources: tuple[int, ...] = ()  # the nodes that `added` serve, where none were removed


@dataclass(frozen=True)
class Blocker:
    """A node that an importer would refuse or get wrong."""

    node: str
    op: str
    reason: str
    hint: str
    importers: tuple[str, ...]
    location: str = ""  # in the source that the model was exported from

    def __str__(self) -> str:
        where = f" at {self.location}" if self.location else ""
        importers = " and ".join(name.capitalize() for name in self.importers)
        hint = f"; {self.hint}" if self.hint else ""
        return printable(f"{self.op} '{self.node}'{where} ({importers}): {self.reason}{hint}")
