"""The trace of a rewrite, and the file that holds it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.base.records import Blocker, NodeRecord, Step

VERSION = 1


class Trace(list[Step]):
    """The steps of a rewrite, in order."""

    def __init__(
        self,
        steps: Iterable[Step],
        options: dict[str, Any],
        blockers: list[Blocker],
        hashes: Callable[[], tuple[str, str]],
    ) -> None:
        super().__init__(steps)
        self.options = options
        self.blockers = blockers
        self.hashes = hashes  # of the model before and after

    def to_json(self) -> str:
        before, after = self.hashes()
        head = {
            "version": VERSION,
            "hashes": {"before": before, "after": after},
            "options": self.options,
            "blockers": [asdict(blocker) for blocker in self.blockers],
        }
        # A step to a line: quick to write, and good to grep and diff.
        steps = ",\n  ".join(json.dumps(_step_as_dict(step)) for step in self)
        return f'{json.dumps(head, indent=1)[:-2]},\n "steps": [\n  {steps}\n ]\n}}\n'

    @classmethod
    def from_json(cls, text: str) -> Trace:
        try:
            data = json.loads(text)
            if data["version"] != VERSION:
                raise UsageError(f"the trace has version {data['version']}; update onnx-rewrite")
            steps = [_step_from_dict(step) for step in data["steps"]]
            blockers = [
                Blocker(**b | {"importers": tuple(b["importers"])}) for b in data["blockers"]
            ]
            hashes = data["hashes"]["before"], data["hashes"]["after"]
            return cls(steps, data["options"], blockers, lambda: hashes)
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"this is not a trace of onnx-rewrite: {error!r}") from None


def _step_as_dict(step: Step) -> dict[str, Any]:
    nodes = {side: [n._asdict() for n in getattr(step, side)] for side in ("removed", "added")}
    return step._asdict() | nodes


def _step_from_dict(data: dict[str, Any]) -> Step:
    removed, added = (
        tuple(
            NodeRecord(n["id"], n["name"], n["op"], tuple(n["inputs"]), tuple(n["outputs"]))
            for n in data[side]
        )
        for side in ("removed", "added")
    )
    return Step(
        data["rule"], data["exactness"], removed, added, data["note"], tuple(data["sources"])
    )
