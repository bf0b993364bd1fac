"""Read what a model says of itself: its opsets, its IR version and its metadata."""

from __future__ import annotations

from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.graph import schema
from onnx_rewrite.graph.flaws import Flaw
from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.protos import ModelProto

_FIRST_IR_WITH_OPSETS = 3
_LIKELIEST_OPSET = 13


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def read(model: Model) -> None:
    _read_opsets(model)
    if model.ir_version < _FIRST_IR_WITH_OPSETS:
        model.ir_version = schema.ir_version_for(model.opset)
        model.flaws.add(Flaw.OLD_IR, "(model)")
    keys = [entry.key for entry in model.proto.metadata_props]
    if len(set(keys)) < len(keys):
        _tell_keys_apart(model, set(keys))


def _read_opsets(model: Model) -> None:
    proto = model.proto
    imports: dict[str, list[int]] = {}
    for entry in proto.opset_import:
        domain, version = domain_of(entry.domain), entry.version
        if not isinstance(domain, str) or not 0 <= version < 2**31 or (not domain and not version):
            raise ModelError(f"the model is corrupt: it imports opset {version} of {domain!r}")
        imports.setdefault(domain, []).append(version)
    if not imports and proto.ir_version >= _FIRST_IR_WITH_OPSETS:
        raise ModelError("the model is incomplete: it does not say which opset it uses")
    for domain, versions in imports.items():
        model.opsets[domain] = last = versions[-1]  # as onnxruntime has it; ONNX says the newest
        if len(versions) > 1:
            alike = Flaw.OPSET_REPEATED if versions[0] == last else Flaw.OPSET_SUPERSEDED
            flaw = alike if last == max(versions) else Flaw.OPSET_DISPUTED
            model.flaws.add(flaw, f"{domain or 'ai.onnx'} {last}")
    if "" not in imports:  # a model of custom ops alone need not import it; its functions will
        inner = (entry for function in proto.functions for entry in function.opset_import)
        wanted = (entry.version for entry in inner if not domain_of(entry.domain))
        model.opsets[""] = max(wanted, default=_LIKELIEST_OPSET if imports else 1)
        if imports and any(not domain_of(node.domain) for node in proto.graph.node):
            model.flaws.add(Flaw.OPSET_MISSING, f"ai.onnx {model.opset}")


def _tell_keys_apart(model: Model, taken: set[str]) -> None:
    """The last entry keeps its key, as it is the one that readers see."""
    own, seen = ModelProto(), set()  # the proto that was read is the caller's
    own.CopyFrom(model.proto)
    for entry in reversed(own.metadata_props):
        if entry.key in seen:
            model.flaws.add(Flaw.METADATA_REPEATED, entry.key)
            while entry.key in taken:
                entry.key += "_"
            taken.add(entry.key)
        seen.add(entry.key)
    model.proto = own
