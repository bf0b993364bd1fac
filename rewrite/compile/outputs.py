"""What `compile` gives back, and the files that it leaves."""

from __future__ import annotations

import json
import os
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.base.records import Blocker
from onnx_rewrite.graph import dtypes, skeleton
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.model import Value
from onnx_rewrite.graph.tensor import Tensor
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.storage import atomic
from onnx_rewrite.storage.save import NEAR_LIMIT

VERSION = 1
SUFFIXES = (".so", ".dylib", ".dll", ".tar")
_LEAST_APART = 16 << 10  # smaller constants may be operands that TVM has to read as it builds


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


def weights_apart(record: Record) -> dict[str, Tensor]:
    """Those that stay out of the library, which a linker cannot make larger than 2 GB."""
    weights = skeleton.big_weights(record.model, _LEAST_APART)
    mode = record.options.external_data
    is_large = sum(weight.nbytes for weight in weights.values()) > NEAR_LIMIT
    if mode == "always" or (mode == "auto" and is_large):
        return {name: weight for name, weight in weights.items() if weight.dtype in dtypes.PLAIN}
    return {}


def write_weights(weights: Sequence[Tensor], path: Path) -> None:
    """As `numpy.savez` would, but with one in memory at a time."""
    with zipfile.ZipFile(path, "w") as archive:
        for index, weight in enumerate(weights):
            with archive.open(zipfile.ZipInfo(f"arr_{index}.npy"), "w", force_zip64=True) as file:
                np.save(file, weight.numpy())


def manifest(
    record: Record, compiled: Compiled, executor: str, names: Sequence[str], weights: Path | None
) -> str:
    """`names` are the parameters of the library's function: the inputs, and then any weights."""
    graph = record.model.graph
    fed = [value for value in graph.inputs if value.default is None]
    content = {
        "version": VERSION,
        "importer": compiled.importer,
        "executor": executor,
        "tvm_version": compiled.tvm_version,
        "tvm_target": compiled.tvm_target,
        "pipeline": compiled.pipeline,
        "tuned": compiled.is_tuned,
        "verified": compiled.verified,
        "inputs": [_port(v) | {"tvm_name": name} for v, name in zip(fed, names, strict=False)],
        "outputs": [_port(value) | {"index": i} for i, value in enumerate(graph.outputs)],
        "weights": weights and {"file": weights.name, "tvm_names": list(names[len(fed) :])},
    }
    return json.dumps(content, indent=1) + "\n"


def _port(value: Value) -> dict[str, Any]:
    shape = value.shape and [
        ((dim.atom and dim.atom.name) or None) if isinstance(dim, Expr) else dim
        for dim in value.shape
    ]
    return {"name": value.name, "dtype": value.dtype or None, "shape": shape}


def deliver(copies: Mapping[Path, Path], texts: Mapping[Path, str]) -> None:
    """Each file is written in full before the first takes its name."""
    with ExitStack() as stack:
        for path, content in texts.items():
            stack.enter_context(atomic.staged(path)).write(content.encode())
        for path, source in copies.items():
            with source.open("rb") as file:
                shutil.copyfileobj(file, stack.enter_context(atomic.staged(path)))
