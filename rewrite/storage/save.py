"""Write a model, streaming each weight from where it is to where it goes."""

from __future__ import annotations

import bisect
import errno
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from onnx_rewrite import text
from onnx_rewrite.errors import ModelError, SaveError, UsageError
from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.protos import ModelProto, TensorProto
from onnx_rewrite.graph.tensor import Tensor
from onnx_rewrite.graph.writer import write_model
from onnx_rewrite.options import EXTERNAL_DATA
from onnx_rewrite.storage import atomic, external, wire
from onnx_rewrite.storage.files import FileRange
from onnx_rewrite.storage.load import TEXT_SUFFIXES, Loaded, load

PROTOBUF_LIMIT = 2**31 - 1
NEAR_LIMIT = PROTOBUF_LIMIT - (128 << 20)
_MARK = b"onnx-rewrite weights, format 1\n".ljust(64, b"\0")  # tells us that a file is ours

Placed = list[tuple[Tensor, TensorProto]]


def save(model: Model, origin: Loaded, path: Path, external_data: str = "auto") -> list[Path]:
    """Gives the files that make up the model."""
    if external_data not in EXTERNAL_DATA:
        near = text.suggest(external_data, EXTERNAL_DATA)
        raise UsageError(f"external data cannot be {external_data!r}{near}")
    if path.suffix.lower() in TEXT_SUFFIXES:
        raise SaveError(f"cannot write {path}: ONNX's text syntax drops details; name it .onnx")
    atomic.check_writable(path)
    _refuse_harm(origin, path)
    placed: Placed = []
    proto = write_model(model, lambda tensor, slot, _: placed.append((tensor, slot)))
    size = proto.ByteSize() + sum(tensor.nbytes + 16 for tensor, _ in placed)
    if external_data == "auto":
        external_data = "always" if origin.had_external_data or size > NEAR_LIMIT else "never"
    if external_data == "never" and size > PROTOBUF_LIMIT:
        raise UsageError(
            f"the model takes {text.byte_size(size)}, more than one protobuf file can hold; "
            "use --external-data auto"
        )
    replaced = _own_data_files(origin, path)
    if external_data == "never" or not placed:
        written = _save_whole(proto, placed, path)
    else:
        written = _save_split(proto, placed, path, replaced)
    for old in set(replaced) - set(written):
        with suppress(OSError):
            old.unlink()
    return written


def _entry(path: Path) -> Path:
    """The name in its real folder: what a rename replaces, be it a symlink or not."""
    return path.parent.resolve() / path.name


def _is_in_place(origin: Loaded, path: Path) -> bool:
    return origin.file is not None and _entry(origin.file.path) == _entry(path)


def _is_read(origin: Loaded, path: Path) -> bool:
    return any(_entry(path) in (_entry(f.path), f.path.resolve()) for f in origin.files)


def _refuse_harm(origin: Loaded, path: Path) -> None:
    if _is_read(origin, path) and not _is_in_place(origin, path):
        raise SaveError(f"cannot write {path}: the input model is stored in that file")


def _own_data_files(origin: Loaded, path: Path) -> list[Path]:
    """The data files that we wrote for the model at `path`, and that go when it goes."""
    if path.is_symlink() or not path.is_file() or path.stat().st_nlink > 1:
        return []
    ours = re.compile(re.escape(path.name) + r"(\.\d+)?\.data")
    if not any(map(ours.fullmatch, os.listdir(path.parent))):
        return []
    try:
        names = external.locations(load(path).proto)
    except ModelError:
        return []
    found = []
    for data in (path.with_name(name) for name in sorted(names) if ours.fullmatch(name)):
        if data.is_symlink() or (_is_read(origin, data) and not _is_in_place(origin, path)):
            continue
        with suppress(OSError), data.open("rb") as file:
            if file.read(len(_MARK)) == _MARK:
                found.append(data)
    return found


def _save_whole(proto: ModelProto, placed: Placed, path: Path) -> list[Path]:
    token = os.urandom(16)
    for index, (_, slot) in enumerate(placed):
        slot.raw_data = token + index.to_bytes(8, "little")
    data = proto.SerializeToString(deterministic=True)
    marks = [found.start() for found in re.finditer(re.escape(token), data)]

    def read(start: int, count: int) -> bytes:
        return data[start : start + count]

    def has_token(field: wire.Field) -> bool:
        return bisect.bisect(marks, field.start) < bisect.bisect(marks, field.end)

    def swap_in(start: int, end: int) -> list[Any]:
        field = next(f for f in wire.fields(read, start, end) if f.number == wire.RAW_DATA)
        index = int.from_bytes(data[field.end - 8 : field.end], "little")
        return wire.with_raw_data(start, end, field, placed[index][0])

    pieces = wire.splice(read, len(data), len(token), has_token, swap_in) if marks else [data]
    with atomic.staged(path) as file:
        _write([read(*piece) if isinstance(piece, wire.Span) else piece for piece in pieces], file)
    return [path]


def _save_split(proto: ModelProto, placed: Placed, path: Path, replaced: list[Path]) -> list[Path]:
    """The weights go to a name that is free, and only then does the model point there."""
    pieces: list[bytes | Tensor] = [_MARK]
    offsets, end = [], len(_MARK)
    for tensor, _ in placed:
        padding = -end % (4096 if tensor.nbytes >= 1 << 20 else 64)  # so that it can be mapped
        pieces += [bytes(padding), tensor]
        offsets.append(end + padding)
        end += padding + tensor.nbytes
    unchanged = next((old for old in replaced if _holds(old, pieces, end)), None)
    data = unchanged or next(name for name in _data_names(path) if not os.path.lexists(name))
    for (tensor, slot), offset in zip(placed, offsets, strict=True):
        slot.data_location = TensorProto.EXTERNAL
        for key, value in (("location", data.name), ("offset", offset), ("length", tensor.nbytes)):
            slot.external_data.add(key=key, value=str(value))
    content = proto.SerializeToString(deterministic=True)
    try:
        with atomic.staged(path) as model_file:
            model_file.write(content)
            model_file.flush()
            if not unchanged:
                with atomic.staged(data, sync=os.path.lexists(path)) as data_file:
                    _write(pieces, data_file)
    except BaseException:
        if not unchanged and not _holds(path, [content], len(content)):
            data.unlink(missing_ok=True)
        raise
    return [path, data]


def _data_names(path: Path) -> Iterator[Path]:
    yield path.with_name(f"{path.name}.data")
    yield from (path.with_name(f"{path.name}.{number}.data") for number in itertools.count(1))


def _holds(path: Path, pieces: Sequence[bytes | Tensor], size: int) -> bool:
    if not path.is_file() or path.stat().st_size != size:
        return False
    chunks = (chunk for p in pieces for chunk in ([p] if isinstance(p, bytes) else p.chunks()))
    with path.open("rb") as file:
        return all(file.read(len(chunk)) == chunk for chunk in chunks)


def _write(pieces: Sequence[bytes | Tensor], file: BinaryIO) -> None:
    for piece in pieces:
        if isinstance(piece, bytes):
            file.write(piece)
        elif not _copy_in_kernel(piece, file):
            for chunk in piece.chunks():
                file.write(chunk)


def _copy_in_kernel(tensor: Tensor, file: BinaryIO) -> bool:
    source = tensor.source
    if not isinstance(source, FileRange) or not hasattr(os, "copy_file_range"):
        return False
    file.flush()
    done = 0
    with source.file.opened() as handle:
        while done < tensor.nbytes:
            left, offset = tensor.nbytes - done, source.offset + done
            try:
                copied = os.copy_file_range(handle.fileno(), file.fileno(), left, offset)
            except OSError as error:
                if done or error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
                    raise
                return False  # not between these two file systems
            if not copied:
                if not done:
                    return False
                raise ModelError(f"{source.file.name} is cut short")
            done += copied
    return True
