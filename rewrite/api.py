"""The public names of the library."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.base.records import Blocker
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.pipeline import options as parse
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.pipeline.run import rewrite_model

if TYPE_CHECKING:
    from onnx_rewrite.compile.outputs import Compiled


class Result:
    """A rewritten model. Its weights are read from the input when they are first needed."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.blockers: list[Blocker] = record.blockers
        self.trace = record.trace

    @property
    def model(self) -> ModelProto:
        """The model with all its weights in memory."""
        return self._record.proto

    def save(self, path: str | os.PathLike[str], *, external_data: str | None = None) -> list[Path]:
        """Write the model, and give the files that it takes. `path` may be the input's."""
        return self._record.save(path, external_data)

    def to_relay(self, *, force: bool = False, **options: Any) -> tuple[Any, dict[str, Any]]:
        """`(mod, params)` from `relay.frontend.from_onnx`, which gets the options."""
        from onnx_rewrite.backends import handoff

        return handoff.to_relay(self._record, force, options)

    def to_relax(self, *, force: bool = False, **options: Any) -> Any:
        """The IRModule from Relax's `from_onnx`, which gets the options."""
        from onnx_rewrite.backends import handoff

        return handoff.to_relax(self._record, force, options)

    def compile(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        bundle: str | os.PathLike[str] | None = None,
        tvm_runtime: str | os.PathLike[str] | None = None,
        tvm_target: str | None = None,
        cpus: str | Sequence[str] | None = None,
        tvm_python: str | os.PathLike[str] | None = None,
        cc: str | None = None,
        pipeline: str | None = None,
        profile: bool = False,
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
        from onnx_rewrite.compile.run import compile_model
        from onnx_rewrite.compile.settings import Settings

        settings = Settings(
            tvm_target=tvm_target, cpus=cpus, tvm_python=tvm_python, cc=cc, force=force,
            pipeline=pipeline, profile=profile, bundle=bundle, tvm_runtime=tvm_runtime,
            tune=tune, tuning_log=tuning_log, jobs=jobs, rpc_tracker=rpc_tracker, rpc_key=rpc_key,
            inputs=inputs, rtol=rtol, atol=atol,
        )  # fmt: skip
        record, status = self._record, progress or (lambda _: None)

        def rewritten(options: Options) -> Record:
            return record if options == record.options else rewrite_model(record.loaded, options)

        library = None if path is None else Path(path)
        return compile_model(rewritten, record.options, library, settings, status)


def relax_pipeline(target: Any) -> Any:
    """The passes of `compile`, for `tvm.compile(mod, target, relax_pipeline=...)`."""
    from onnx_rewrite.backends import handoff

    return handoff.relax_pipeline(target)


def rewrite(
    model: Any,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    *,
    rules: Any = "default",
    skip: str | Iterable[str] = (),
    target: str | os.PathLike[str] = "tvm",
    dims: Mapping[str, int | str] | None = None,
    outputs: str | Iterable[str] | None = None,
    allow: str | Iterable[str] = (),
    append_softmax: bool | str | Iterable[str] = False,
    external_data: str = "auto",
    data_dir: str | os.PathLike[str] | None = None,
) -> Result:
    """Rewrite a model for TVM. The model itself is left untouched.

    `model` is a path, an `onnx.ModelProto`, an `onnx_ir.Model` or a GraphSurgeon `Graph`. `shapes`
    pins inputs, by name. The rest mirror the command's flags; see `docs/usage.md`.
    """
    if not isinstance(shapes or {}, Mapping) or not isinstance(dims or {}, Mapping):
        raise UsageError("shapes and dims are dicts, such as {'x': (1, 3)} and {'batch': 1}")
    options = Options(
        shapes={name: parse.shape(shape, name) for name, shape in (shapes or {}).items()},
        dims={name: parse.dim(size, name) for name, size in (dims or {}).items()},
        rules=_with_passes(rules),
        skip=parse.names(skip),
        target=target,
        outputs=parse.names(outputs) if isinstance(outputs, str) else tuple(outputs or ()),
        allow=parse.names(allow),
        append_softmax=(
            append_softmax if isinstance(append_softmax, bool) else parse.names(append_softmax)
        ),
        external_data=external_data,
        data_dir=data_dir,
    )
    return Result(rewrite_model(model, options))


def _with_passes(rules: Any) -> Any:
    """A bare function among the rules is one on a GraphSurgeon graph."""
    listed = rules if isinstance(rules, list | tuple) else [rules]
    if not any(map(callable, listed)):
        return rules
    from onnx_rewrite.extending.graphsurgeon import graphsurgeon_pass

    return [graphsurgeon_pass(rule) if callable(rule) else rule for rule in listed]
