"""What `compile` gives back, and the files that it leaves."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.base.records import Blocker
from onnx_rewrite.graph import skeleton
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.model import Value
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.storage import atomic
from onnx_rewrite.tvm_side import weights_file
from onnx_rewrite.tvm_side.records import Library

VERSION = 1
SUFFIXES = (".so", ".dylib", ".dll", ".tar")
# TVM makes several copies of the weights that it puts into a library.
_MOST_WITHIN = 256 << 20


class Tuning(NamedTuple):
    tuner: str
    log: Path
    tasks: int
    covered: int  # tasks for which the log has a schedule
    resumed: int  # trials of these tasks that the log had
    added: int


class Kernel(NamedTuple):
    name: str
    seconds: float  # of all its calls in one run
    share: float
    calls: int
    nodes: tuple[str, ...]  # of the user's model


class Unscheduled(NamedTuple):
    """A kernel that the fast pipeline has left with TVM's own loops."""

    name: str
    nodes: tuple[str, ...]
    cause: str  # how our schedule failed; empty if we have none for its kind


@dataclass
class Compiled:
    files: list[Path]  # the library comes first
    importer: str
    tvm_version: str
    tvm_target: str
    is_cross: bool = False  # it is for a machine that was out of reach
    verified: bool = False  # every output agrees with onnxruntime's
    checks: list[str] = field(default_factory=list)
    is_tuned: bool = False
    tuning: Tuning | None = None
    latency: dict[str, float] = field(default_factory=dict)  # untuned, tuned, onnxruntime; seconds
    notes: list[str] = field(default_factory=list)
    pipeline: str = "stock"
    profile: list[Kernel] = field(default_factory=list)  # the slowest first
    blockers: list[Blocker] = field(default_factory=list)  # that `force` overrode
    unscheduled: list[Unscheduled] = field(default_factory=list)


class Files(NamedTuple):
    library: Path
    manifest: Path
    trace: Path
    weights: Path

    @classmethod
    def beside(cls, library: Path) -> Files:
        if library.suffix not in SUFFIXES:
            raise UsageError(f"TVM loads a library by its suffix, so name it {library.stem}.so")
        endings = ("", ".json", ".trace.json", ".weights.npz")
        files = cls(*(library.with_name(library.name + ending) for ending in endings))
        for path in files:
            atomic.check_writable(path)
        return files

    def refuse_input(self, record: Record) -> None:
        for path in self:
            if any(os.path.realpath(path) == os.path.realpath(f.path) for f in record.loaded.files):
                raise UsageError(f"cannot write {path}: the input model is stored in that file")


def has_weights_apart(record: Record) -> bool:
    size = sum(weight.nbytes for weight in skeleton.big_weights(record.model, 0).values())
    mode = record.options.external_data
    return mode == "always" or (mode == "auto" and size > _MOST_WITHIN)


def deliver(files: Files, library: Library, record: Record, compiled: Compiled) -> list[Path]:
    """Replace all that an earlier run has left. Without the manifest nothing is loaded."""
    contents: dict[Path, Path | bytes | None] = {
        files.library: Path(library.path),
        files.weights: Path(weights_file.beside(library.path)) if library.weights else None,
        files.trace: record.trace.to_json().encode(),
        files.manifest: _manifest(record, compiled, library, files.weights).encode(),
    }
    atomic.replace_together(contents)
    order = files.library, files.weights, files.manifest, files.trace
    return [path for path in order if contents[path] is not None]


def _manifest(record: Record, compiled: Compiled, library: Library, weights: Path) -> str:
    graph = record.model.graph
    fed = [value for value in graph.inputs if value.default is None]
    apart = {"file": weights.name, "tvm_names": library.weights, "stamp": library.stamp}
    content = {
        "version": VERSION,
        "importer": compiled.importer,
        "executor": library.executor,
        "tvm_version": compiled.tvm_version,
        "tvm_target": compiled.tvm_target,
        "pipeline": compiled.pipeline,
        "tuned": compiled.is_tuned,
        "verified": compiled.verified,
        "inputs": [
            _port(v) | {"tvm_name": name} for v, name in zip(fed, library.inputs, strict=False)
        ],
        "outputs": [_port(value) | {"index": i} for i, value in enumerate(graph.outputs)],
        "weights": apart if library.weights else None,
    }
    return json.dumps(content, indent=1) + "\n"


def _port(value: Value) -> dict[str, Any]:
    shape = value.shape and [
        ((dim.atom and dim.atom.name) or None) if isinstance(dim, Expr) else dim
        for dim in value.shape
    ]
    return {"name": value.name, "dtype": value.dtype or None, "shape": shape}
