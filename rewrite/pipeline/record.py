"""The record of one rewrite, which every tool reads."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from pathlib import Path

from onnx_rewrite.base.records import Blocker, Step
from onnx_rewrite.graph import internal_errors
from onnx_rewrite.graph.fingerprint import fingerprint
from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.graph.reader import read_model
from onnx_rewrite.graph.tensor import Computed
from onnx_rewrite.graph.writer import write_model
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.trace import Trace
from onnx_rewrite.storage.load import Loaded
from onnx_rewrite.storage.save import save
from onnx_rewrite.targets.target import Targets


@dataclass(eq=False)
class Record:
    loaded: Loaded  # the input, which still holds the weights
    options: Options
    targets: Targets
    model: Model  # rewritten
    steps: list[Step]
    blockers: list[Blocker]
    nodes_before: int

    @functools.cached_property
    def trace(self) -> Trace:
        return Trace(self.steps, self.options.as_json(), self.blockers, self._hashes)

    @functools.cached_property
    def proto(self) -> ModelProto:
        """The rewritten model with all its weights in memory."""
        with internal_errors.reported():
            return write_model(self.model)

    def save(self, path: str | os.PathLike[str], external_data: str | None = None) -> list[Path]:
        mode = external_data or self.options.external_data
        return save(self.model, self.loaded, Path(path), mode)

    @internal_errors.reported()
    def _hashes(self) -> tuple[str, str]:
        skeleton = write_model(self.model, lambda *_: None)
        after = read_model(
            skeleton, lambda t: t.raw_data if t.HasField("raw_data") else Computed(bytes)
        )
        return fingerprint(self.loaded.read()), fingerprint(after)
