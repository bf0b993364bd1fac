"""Carry over the protobuf fields that the installed onnx does not know, as a newer one writes."""

from __future__ import annotations

import struct
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

_VARINT, _FIXED64, _DELIMITED, _GROUP, _GROUP_END = range(5)


def has_any(message: Any) -> bool:
    return len(UnknownFieldSet(message)) > 0


def copy(source: Any, target: Any) -> None:
    if len(fields := UnknownFieldSet(source)):
        target.MergeFromString(_encoded(fields))


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def _encoded(fields: Any) -> bytes:
    return b"".join(varint(f.field_number << 3 | f.wire_type) + _payload(f) for f in fields)


def _payload(field: Any) -> bytes:
    if field.wire_type == _VARINT:
        return varint(field.data)
    if field.wire_type == _DELIMITED:
        return varint(len(field.data)) + bytes(field.data)
    if field.wire_type == _GROUP:
        return _encoded(field.data) + varint(field.field_number << 3 | _GROUP_END)
    return struct.pack("<Q" if field.wire_type == _FIXED64 else "<I", field.data)
