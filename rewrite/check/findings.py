"""What `check` says about a model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Status = Literal["fit", "findings", "fixed", "skipped", "error"]


@dataclass(frozen=True)
class Finding:
    kind: Literal["blocker", "hazard"]
    node: str
    op: str
    reason: str
    importers: tuple[str, ...] = ()  # none for a hazard, which goes wrong in any runtime
    location: str = ""
    fixable: bool = False  # by `--fix`, with the settings as they are
    rule: str = ""  # that fixes it, where one can be named
    needs_accept: tuple[str, ...] = ()  # assumed rules with which it would be fixable
    hint: str = ""  # if it is not fixable


@dataclass
class Report:
    path: str
    status: Status
    message: str = ""  # the verdicts, or why the model was skipped or refused
    findings: list[Finding] = field(default_factory=list)  # in the model as it was
    assumed: list[str] = field(default_factory=list)  # what a fix took for granted
    written: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # worth knowing, and no reason to fail
