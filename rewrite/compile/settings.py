"""The options of `compile`, in the command and in the library; see `docs/compile.md`."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.pipeline import options

PathLike = str | os.PathLike[str]
PIPELINES = ("fast", "stock")


@dataclass(frozen=True)
class Settings:
    tvm_target: str | None = None
    cpus: str | Sequence[str] | None = None
    tvm_python: PathLike | None = None
    cc: str | None = None
    bundle: PathLike | None = None
    tvm_runtime: PathLike | None = None
    pipeline: str | None = None
    profile: bool = False
    tune: int = 0
    tuning_log: PathLike | None = None
    jobs: int | None = None
    rpc_tracker: str | None = None
    rpc_key: str | None = None
    inputs: PathLike | None = None
    rtol: float | None = None
    atol: float | None = None
    force: bool = False

    def __post_init__(self) -> None:
        options.size(self.tune, "the trials to tune for")
        if self.pipeline not in (None, *PIPELINES):
            raise UsageError(f"the pipeline is 'fast' or 'stock', not {self.pipeline!r}")
        if self.jobs is not None and not options.size(self.jobs, "the number of jobs"):
            raise UsageError("the number of jobs must be at least 1")
        if not all(limit is None or 0 <= limit < math.inf for limit in (self.rtol, self.atol)):
            raise UsageError("a tolerance is a finite number, and not negative")
        if self.tuning_log is not None and not self.tune and not os.path.exists(self.tuning_log):
            raise UsageError(f"there is no tuning log {self.tuning_log}; --tune makes one")
        if self.tvm_runtime is not None and self.bundle is None:
            raise UsageError("--tvm-runtime goes with --bundle")
        self.tracker()

    def tracker(self) -> tuple[str, int, str] | None:
        if not (self.rpc_tracker or self.rpc_key):
            return None
        if not (self.rpc_tracker and self.rpc_key):
            raise UsageError("--rpc-tracker and --rpc-key go together")
        host, _, port = self.rpc_tracker.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            raise UsageError(f"--rpc-tracker takes HOST:PORT, not {self.rpc_tracker!r}")
        return host.strip("[]"), int(port), self.rpc_key
