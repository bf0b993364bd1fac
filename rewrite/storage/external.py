"""Find the bytes of tensors that a model keeps in other files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from onnx_rewrite.errors import ModelError
from onnx_rewrite.graph import tensor
from onnx_rewrite.graph.protos import ModelProto, TensorProto
from onnx_rewrite.storage import sniff
from onnx_rewrite.storage.files import File, FileRange

_MOST_HELD = 64  # a model with a file for each tensor must not use up the descriptors


def entries(proto: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in proto.external_data}


def tensors_in(message: Any) -> Iterator[TensorProto]:
    """Every TensorProto anywhere within a message."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, content in message.ListFields():
        if field.message_type is not None and field.message_type.name != "ValueInfoProto":
            for item in [content] if hasattr(content, "ListFields") else content:
                yield from tensors_in(item)


def locations(model: ModelProto) -> set[str]:
    external = (t for t in tensors_in(model) if t.data_location == TensorProto.EXTERNAL)
    return {entries(proto).get("location", "") for proto in external}


class DataFiles:
    """The data files of one model."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.files: dict[str, File] = {}

    def locate(self, proto: TensorProto) -> FileRange:
        stated = entries(proto)
        location, needed = stated.get("location", ""), tensor.byte_count(proto)
        if location not in self.files:
            self.files[location] = self._open(location, proto.name)
        file = self.files[location]
        try:
            offset, length = int(stated.get("offset") or 0), int(stated.get("length") or needed)
        except ValueError:
            offset = length = -1
        if offset < 0 or length < 0:
            raise ModelError(f"tensor {proto.name!r} is corrupt: its offset or length is no size")
        if length not in (needed, 0):
            raise tensor.size_mismatch(proto, length)
        if offset + needed > file.size:
            if sniff.is_lfs_pointer(file.read(0, min(file.size, 64))):
                raise ModelError(
                    f"the data file {location} is a Git LFS pointer; run `git lfs pull`"
                )
            raise ModelError(
                f"the data file {location} is cut short: it has {file.size:,} bytes, "
                f"and tensor {proto.name!r} ends at {offset + needed:,}"
            )
        return FileRange(file, offset)

    def _open(self, location: Any, name: str) -> File:
        if not isinstance(location, str) or not location or "\0" in location:
            raise ModelError(f"tensor {name!r} is corrupt: it is external, but names no file")
        relative = PurePosixPath(location.replace("\\", "/"))
        if relative.is_absolute() or PureWindowsPath(location).drive or ".." in relative.parts:
            raise ModelError(
                f"tensor {name!r} has its data at {location}, outside the model's folder; "
                "such a location is never read"
            )
        if self.folder is None:
            raise ModelError(
                f"tensor {name!r} has its data in {location}; say which folder with data_dir"
            )
        path = self.folder / (location if os.path.lexists(self.folder / location) else relative)
        try:
            return File(path, hold=len(self.files) < _MOST_HELD)
        except OSError as error:
            raise ModelError(
                f"cannot read the data file {location} in {self.folder}: {error.strerror}; "
                "if the weights are in another folder, name it with --data-dir"
            ) from None
