"""What a rewrite gives back."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_rewrite import surprises
from onnx_rewrite.graph.fingerprint import fingerprint
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.graph.reader import read_model
from onnx_rewrite.graph.tensor import Computed
from onnx_rewrite.graph.writer import write_model
from onnx_rewrite.options import Options
from onnx_rewrite.pipeline import Outcome
from onnx_rewrite.storage.load import Loaded
from onnx_rewrite.storage.save import save
from onnx_rewrite.trace import Blocker, Trace

if TYPE_CHECKING:
    from onnx_rewrite.backends.compiled import Compiled


class Result:
    """A rewritten model. Its weights are read from the input when they are first needed."""

    def __init__(
        self, loaded: Loaded, outcome: Outcome, options: Options, nodes_before: int
    ) -> None:
        self.blockers: list[Blocker] = outcome.blockers
        self.trace = Trace(outcome.steps, options.as_json(), self.blockers, self._hashes)
        # For the command and our other tools; no part of the public interface.
        self._loaded = loaded
        self._outcome = outcome
        self._options = options
        self._nodes_before = nodes_before

    @functools.cached_property
    def model(self) -> ModelProto:
        """The model with all its weights in memory."""
        with surprises.as_errors():
            return write_model(self._outcome.model)

    def save(self, path: str | os.PathLike[str], *, external_data: str | None = None) -> list[Path]:
        """Write the model, and give the files that it takes. `path` may be the input's."""
        mode = external_data or self._options.external_data
        return save(self._outcome.model, self._loaded, Path(path), mode)

    def to_relay(self, *, force: bool = False, **options: Any) -> tuple[Any, dict[str, Any]]:
        """`(mod, params)` from `relay.frontend.from_onnx`, which gets the options."""
        from onnx_rewrite.backends import handoff

        return handoff.to_relay(self, force, options)

    def to_relax(self, *, force: bool = False, **options: Any) -> Any:
        """The IRModule from Relax's `from_onnx`, which gets the options."""
        from onnx_rewrite.backends import handoff

        return handoff.to_relax(self, force, options)

    def compile(
        self,
        path: str | os.PathLike[str],
        *,
        tvm_target: str | None = None,
        tvm_python: str | os.PathLike[str] | None = None,
        cc: str | None = None,
        force: bool = False,
        tune: int = 0,
        tuning_log: str | os.PathLike[str] | None = None,
        jobs: int | None = None,
        rpc_tracker: str | None = None,
        rpc_key: str | None = None,
        inputs: str | os.PathLike[str] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> Compiled:
        """Build, tune and check a library, as the command does; see `docs/compile.md`."""
        from onnx_rewrite.backends.compiling import Settings, compile_result

        settings = Settings(
            tvm_target=tvm_target, tvm_python=tvm_python, cc=cc, force=force,
            tune=tune, tuning_log=tuning_log, jobs=jobs, rpc_tracker=rpc_tracker, rpc_key=rpc_key,
            inputs=inputs, rtol=rtol, atol=atol,
        )  # fmt: skip
        return compile_result(self, Path(path), settings, progress or (lambda _: None))

    @surprises.as_errors()
    def _hashes(self) -> tuple[str, str]:
        skeleton = write_model(self._outcome.model, lambda *_: None)
        after = read_model(
            skeleton, lambda t: t.raw_data if t.HasField("raw_data") else Computed(bytes)
        )
        return fingerprint(self._loaded.read()), fingerprint(after)
