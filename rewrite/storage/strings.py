"""Refuse names that are not UTF-8. ONNX's protobuf classes let them in, and fail on them later."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.storage import wire

_SYNTAX = 12  # the field of a FileDescriptorProto


@functools.cache
def _strict_model() -> Any:
    """ModelProto as proto3, whose parser checks every string; far quicker than a walk in Python."""
    pool = descriptor_pool.DescriptorPool()
    described = ModelProto.DESCRIPTOR
    pool.AddSerializedFile(described.file.serialized_pb + wire.header(_SYNTAX, 6) + b"proto3")
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(described.full_name))


def first_bad(proto: ModelProto, data: bytes) -> str:
    """Words for the first string of `proto`, parsed from `data`, that is not UTF-8; else empty."""
    try:
        _strict_model().FromString(data)
        return ""
    except (DecodeError, TypeError, AttributeError):  # or this protobuf cannot make the class
        todo: list[Any] = [proto]
    while todo:
        for field, content in todo.pop().ListFields():
            if field.type == field.TYPE_MESSAGE:
                todo += [content] if hasattr(content, "ListFields") else content
            elif field.type == field.TYPE_STRING:
                for item in [content] if isinstance(content, str | bytes) else content:
                    if isinstance(item, bytes):
                        return f"the {field.name} {item[:60]!r} is not UTF-8 text"
    return ""
