"""What `compile` gives back, and the files that it leaves."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.base.records import Blocker
from onnx_rewrite.graph import skeleton
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.storage import atomic
from onnx_rewrite.tvm_side import weights_file
from onnx_rewrite.tvm_side.records import Library

SUFFIXES = (".so", ".dylib", ".dll", ".tar")
# TVM makes several copies of the weights that it puts into a library.
_MOST_WITHIN = 256 << 20

Contents = dict[Path, Path | bytes | None]  # a file to copy, some bytes, or nothing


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
    files: list[Path]  # the library comes first, and a bundle last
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
    cpus: list[str] = field(default_factory=list)  # that it chooses from, the best first
    timed_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of `latency`
    # For a decoder, `latency` is that of a prompt, and these are of a step on the caches of one.
    step_latency: dict[str, float] = field(default_factory=dict)
    step_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)


class Files(NamedTuple):
    library: Path
    manifest: Path
    trace: Path
    weights: Path
    runtime: Path

    @classmethod
    def named(cls, library: Path) -> Files:
        endings = ("", ".json", ".trace.json", ".weights.npz", ".runtime.so")
        return cls(*(library.with_name(library.name + ending) for ending in endings))

    @classmethod
    def beside(cls, library: Path) -> Files:
        if library.suffix not in SUFFIXES:
            raise UsageError(f"TVM loads a library by its suffix, so name it {library.stem}.so")
        files = cls.named(library)
        for path in files:
            atomic.check_writable(path)
        return files

    def refuse_input(self, record: Record) -> None:
        for path in self:
            if any(os.path.realpath(path) == os.path.realpath(f.path) for f in record.loaded.files):
                raise UsageError(f"cannot write {path}: the input model is stored in that file")


def bytes_of_weights(record: Record) -> int:
    return sum(weight.nbytes for weight in skeleton.big_weights(record.model, 0).values())


def has_weights_apart(record: Record) -> bool:
    mode = record.options.external_data
    return mode == "always" or (mode == "auto" and bytes_of_weights(record) > _MOST_WITHIN)


def contents(
    files: Files, library: Library, record: Record, manifest: str, runtime: str | None
) -> Contents:
    """To replace all that an earlier run has left. The manifest, without which nothing is loaded,
    comes last."""
    return {
        files.library: Path(library.path),
        files.weights: Path(weights_file.beside(library.path)) if library.weights else None,
        files.trace: record.trace.to_json().encode(),
        files.runtime: Path(runtime) if runtime else None,
        files.manifest: manifest.encode(),
    }


def deliver(files: Files, contents: Contents) -> list[Path]:
    atomic.replace_together(contents)
    order = files.library, files.weights, files.manifest, files.trace, files.runtime
    return [path for path in order if contents[path] is not None]
