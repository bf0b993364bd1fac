"""Find the bytes of tensors that a model keeps in other files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from onnx_rewrite.base import limits
from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.graph import tensor
from onnx_rewrite.graph.protos import ModelProto, TensorProto
from onnx_rewrite.storage import sniff
from onnx_rewrite.storage.files import File, FileRange

_MOST_HELD = 64  # a model with a file for each tensor must not use up the descriptors


def entries(proto: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in proto.external_data}


def tensors_in(message: Any) -> Iterator[TensorProto]:
    """Every TensorProto anywhere within a message."""
    todo = [message]
    while todo:
        if isinstance(message := todo.pop(), TensorProto):
            yield message
            continue
        for field, content in message.ListFields():
            if field.message_type is not None and field.message_type.name != "ValueInfoProto":
                todo += [content] if hasattr(content, "ListFields") else content


def locations(model: ModelProto) -> set[str]:
    external = (t for t in tensors_in(model) if t.data_location == TensorProto.EXTERNAL)
    return {entries(proto).get("location", "") for proto in external}


class DataFiles:
    """The data files of one model."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.files: dict[Path, File] = {}
        self._opened: dict[tuple[Path | None, str], File] = {}
        self._surplus = 0  # bytes that tensors have asked for, less those that the files have

    def rewind(self) -> None:
        """Before all tensors are located again."""
        self._surplus = -sum(file.size for file in self.files.values())

    def locate(self, proto: TensorProto, folder: Path | None = None) -> FileRange:
        """`folder` is the tensor's own, which counts unless the user named another."""
        stated, folder = entries(proto), self.folder or folder
        location, needed = stated.get("location", ""), tensor.byte_count(proto)
        if (file := self._opened.get((folder, location))) is None:
            file = self._opened[folder, location] = self._open(folder, location, proto.name)
        try:
            offset, length = int(stated.get("offset") or 0), int(stated.get("length") or needed)
        except ValueError:
            offset = length = -1
        if offset < 0 or length < 0:
            raise ModelError(f"tensor {proto.name!r} is corrupt: its offset or length is no size")
        if length not in (needed, 0):
            raise tensor.size_mismatch(proto, length)
        if offset + needed > file.size:
            raise ModelError(
                f"the data file {location} is cut short: it has {file.size:,} bytes, "
                f"and tensor {proto.name!r} ends at {offset + needed:,}"
            )
        self._surplus += needed
        if self._surplus > limits.ALIASED_BYTES:
            raise ModelError(
                f"the tensors in {location} overlap by more than the limit of "
                f"{limits.ALIASED_BYTES:,} bytes"
            )
        return FileRange(file, offset)

    def _open(self, folder: Path | None, location: Any, name: str) -> File:
        if not isinstance(location, str) or not location or "\0" in location:
            raise ModelError(f"tensor {name!r} is corrupt: it is external, but names no file")
        relative = PurePosixPath(location.replace("\\", "/"))
        if relative.is_absolute() or PureWindowsPath(location).drive or ".." in relative.parts:
            raise ModelError(
                f"tensor {name!r} has its data at {location}, outside the model's folder; "
                "such a location is never read"
            )
        if folder is None:
            raise ModelError(
                f"tensor {name!r} has its data in {location}; say which folder with data_dir"
            )
        path = folder / (location if os.path.lexists(folder / location) else relative)
        if path in self.files:
            return self.files[path]
        try:
            file = self.files[path] = File(path, hold=len(self.files) < _MOST_HELD)
        except OSError as error:
            raise ModelError(
                f"cannot read the data file {location} in {folder}: {error.strerror}; "
                "if the weights are in another folder, name it with --data-dir"
            ) from None
        if sniff.is_lfs_pointer(file.read(0, min(file.size, 64))):
            raise sniff.NotPulledError(
                f"the data file {location} is a Git LFS pointer; run `git lfs pull`"
            )
        self._surplus -= file.size
        return file
