"""Give a rewritten model to the TVM of this process."""

from __future__ import annotations

import inspect
import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any

from onnx_rewrite.backends import gate
from onnx_rewrite.backends.process import GET_RELAX, GET_RELAY
from onnx_rewrite.backends.recipe import is_build_target
from onnx_rewrite.backends.releases import Release
from onnx_rewrite.base import text
from onnx_rewrite.base.errors import RewriteError, TVMError, UsageError
from onnx_rewrite.graph import skeleton
from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.protos import TensorProto
from onnx_rewrite.graph.writer import write_model
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.tvm_side import compat

TRACE = "onnx_rewrite.trace"
INPUT_NAMES = "onnx_rewrite.input_names"
# Below this a copy costs little, and a true ModelProto suits whatever a vendor's importer does.
STREAMED_BYTES = 64 << 20
_LEAST_STREAMED = 4096


def to_relay(record: Record, force: bool, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    mod, params = _imported(record, "relay", force, options)
    names = {name: name for name in gate.input_names(record)}
    return _annotated(mod, record, names), params


def to_relax(record: Record, force: bool, options: Mapping[str, Any]) -> Any:
    mod = _imported(record, "relax", force, options)
    # Any parameters past the model's inputs are its weights.
    names = dict(zip(gate.input_names(record), compat.parameter_names(mod), strict=False))
    if renamed := [f"{ours!r} is {its!r}" for ours, its in names.items() if ours != its]:
        warnings.warn(
            f"Relax renamed inputs: {text.listing(renamed)}; see mod.attrs[{INPUT_NAMES!r}]",
            stacklevel=3,
        )
    return _annotated(mod, record, names)


def relax_pipeline(target: Any) -> Any:
    _frontend("relax", force=False)
    _require_fast_pipeline()
    from onnx_rewrite.tvm_side import machine, pipelines
    from onnx_rewrite.tvm_side.messages import Refusal

    try:
        resolved = machine.parse_target(
            json.dumps(target) if isinstance(target, dict) else str(target)
        )
    except Refusal as refusal:
        raise UsageError(str(refusal)) from None
    if not pipelines.has_schedules(resolved):
        raise UsageError(f"the fast pipeline has no schedules for {resolved.kind.name}")
    return pipelines.relax_pipeline(resolved)


def _annotated(mod: Any, record: Record, names: Mapping[str, str]) -> Any:
    # Text, because that is the one kind of attribute that every TVM keeps and saves alike.
    convert = import_module("tvm.runtime").convert
    mod = mod.with_attr(TRACE, convert(record.trace.to_json()))
    return mod.with_attr(INPUT_NAMES, convert(json.dumps(names)))


def _imported(record: Record, importer: str, force: bool, options: Mapping[str, Any]) -> Any:
    release = Release(importer, _version())
    if not force:
        gate.refuse_blockers(record, release, "pass force=True to import it anyway")
    from_onnx = _frontend(importer, force)
    if warning := release.warning(record.targets):
        warnings.warn(warning, stacklevel=4)
    if importer == "relax" and any(is_build_target(target.name) for target in record.targets):
        from_onnx = _our_importer(record.targets[0].data.device)
    _check_options(from_onnx, options, gate.input_names(record))
    model = record.model
    size = sum(weight.nbytes for weight in skeleton.big_weights(model, _LEAST_STREAMED).values())
    is_streamed = size >= STREAMED_BYTES and not options.get("export_node_renamed_model_path")
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
            warnings.filterwarnings("ignore", "Renaming name ")  # we say it once, for all inputs
            return from_onnx(_ModelView(model) if is_streamed else write_model(model), **options)
    except (RewriteError, MemoryError):
        raise
    except Exception as error:
        lines = str(error).strip().splitlines() or [""]
        cause = f"{type(error).__name__}: {lines[-1 if importer == 'relay' else 0].strip()}"
        raise TVMError(f"{importer.capitalize()} could not import the model: {cause}") from error


def _our_importer(device: str) -> Callable[..., Any]:
    """Its module may call kernels that only `relax_pipeline` has."""
    _require_fast_pipeline()
    from onnx_rewrite.tvm_side.importing import converters, importer, onnx_file

    def from_onnx(model: Any) -> Any:
        names = onnx_file.name_nodes_after_outputs(model.graph)
        table = converters.BY_DEVICE["llvm" if device == "cpu" else device]
        return importer.from_onnx(model, names, table, runs_control=device == "cpu")

    return from_onnx


def _require_fast_pipeline() -> None:
    if not compat.has_shared_expressions():
        raise TVMError(f"the fast pipeline needs TVM 0.27, and this is {_version()}")


def _version() -> str:
    """Empty without a TVM, which is said later: blockers come first."""
    try:
        return str(import_module("tvm").__version__)
    except Exception:
        return ""


def _frontend(importer: str, force: bool) -> Callable[..., Any]:
    advice = GET_RELAY if importer == "relay" else GET_RELAX
    try:
        tvm = import_module("tvm")
    except Exception as error:  # a TVM without its shared library raises all sorts
        raise TVMError(f"TVM cannot be imported ({error}); {advice}") from error
    if importer == "relax" and not force and compat.importer() == "relay":
        raise TVMError(
            f"TVM {tvm.__version__} has an early Relax, whose defects we do not know; call "
            f"to_relay(), pass force=True, or get another TVM: {advice}"
        )
    try:
        from_onnx: Callable[..., Any] = import_module(f"tvm.{importer}.frontend.onnx").from_onnx
    except ImportError as error:
        if not (error.name or "").startswith(f"tvm.{importer}"):
            raise TVMError(f"TVM's importer cannot be loaded: {error}") from error
        other = "relax" if importer == "relay" else "relay"
        raise TVMError(
            f"TVM {getattr(tvm, '__version__', '')} has no {importer.capitalize()} importer; "
            f"call to_{other}(), or get another TVM: {advice}"
        ) from None
    return from_onnx


def _check_options(
    from_onnx: Callable[..., Any], options: Mapping[str, Any], inputs: list[str]
) -> None:
    parameters = list(inspect.signature(from_onnx).parameters.values())[1:]
    known = [parameter.name for parameter in parameters]
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
        for name in (name for name in options if name not in known):
            raise UsageError(f"TVM's from_onnx has no option {name!r}{text.suggest(name, known)}")
    for name in options.get("shape_dict") or options.get("shape") or ():
        if name not in inputs:  # Relax would ignore it
            raise UsageError(f"the model has no input {name!r}{text.suggest(name, inputs)}")


class _ModelView:
    """Reads as a ModelProto whose big weights exist one at a time, as the importer copies them."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._weights = skeleton.big_weights(model, _LEAST_STREAMED)
        self._proto = skeleton.without(model, self._weights)
        self.graph = _GraphView(self._proto.graph, self._initializers)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._proto, name)

    def SerializeToString(self) -> bytes:  # noqa: N802
        """For onnx's checker, which the importers call, and which needs no weights."""
        return bytes(skeleton.with_inputs_for(self._model, self._weights).SerializeToString())

    def _initializers(self) -> Iterator[TensorProto]:
        for proto in self._proto.graph.initializer:
            if proto.name in self._weights:
                name, proto = proto.name, self._weights[proto.name].to_proto()
                proto.name = name
            yield proto


class _GraphView:
    def __init__(self, proto: Any, initializers: Callable[[], Iterator[TensorProto]]) -> None:
        self._proto = proto
        self._initializers = initializers

    def __getattr__(self, name: str) -> Any:
        return self._initializers() if name == "initializer" else getattr(self._proto, name)
