"""The model's metadata, where a requested change of interface is put on record."""

from __future__ import annotations

from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.protos import ModelProto


def get(model: Model, key: str) -> str:
    return next((entry.value for entry in model.proto.metadata_props if entry.key == key), "")


def put(model: Model, key: str, content: str) -> None:
    own = ModelProto()  # the proto that was read is the caller's
    own.CopyFrom(model.proto)
    entries = (entry for entry in own.metadata_props if entry.key == key)
    (next(entries, None) or own.metadata_props.add(key=key)).value = content
    model.proto = own
