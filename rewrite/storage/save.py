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

from google.protobuf.message import EncodeError

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import ModelError, SaveError, UsageError
from onnx_rewrite.graph import internal_errors
from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.protos import ModelProto, TensorProto
from onnx_rewrite.graph.tensor import Tensor
from onnx_rewrite.graph.writer import write_model
from onnx_rewrite.storage import EXTERNAL_DATA, atomic, ownership, proto_text, sniff, syntax, wire
from onnx_rewrite.storage.files import File, FileRange
from onnx_rewrite.storage.load import Loaded

PROTOBUF_LIMIT = 2**31 - 1
NEAR_LIMIT = PROTOBUF_LIMIT - (128 << 20)
_KEPT_WASTE = 0.125  # of a data file that stays: its unused bytes, and the weights not in it

Placed = list[tuple[Tensor, TensorProto]]


def save(model: Model, origin: Loaded, path: Path, external_data: str = "auto") -> list[Path]:
    """Gives the files that make up the model."""
    if external_data not in EXTERNAL_DATA:
        near = text.suggest(external_data, EXTERNAL_DATA)
        raise UsageError(f"external data cannot be {external_data!r}{near}")
    atomic.check_writable(path)
    ownership.refuse_harm(origin, path)
    placed: Placed = []
    with internal_errors.reported():
        proto = write_model(model, lambda tensor, slot, _: placed.append((tensor, slot)))
    size = _structure_size(proto) + sum(tensor.nbytes + 16 for tensor, _ in placed)
    is_text = path.suffix.lower() in syntax.SUFFIXES or path.suffix in proto_text.FORMATS
    if (external_data == "never" or is_text) and size > PROTOBUF_LIMIT:
        raise UsageError(
            f"the model takes {text.byte_size(size)}, more than one protobuf file can hold; "
            "write an .onnx file with --external-data auto"
        )
    if is_text:
        return _save_text(write_model(model), origin, path)
    is_split = external_data == "always" or origin.had_external_data or size > NEAR_LIMIT
    with atomic.alone_in(path.parent):
        try:
            return _save_binary(proto, placed, origin, path, external_data if is_split else "never")
        except OSError as error:
            raise SaveError(f"cannot write {path}: {error.strerror}") from None


def _save_binary(
    proto: ModelProto, placed: Placed, origin: Loaded, path: Path, external_data: str
) -> list[Path]:
    replaced = ownership.own_data_files(origin, path)
    if external_data == "never" or not placed:
        written = _save_whole(proto, placed, path)
    elif external_data == "auto" and (kept := _data_to_keep(origin, placed, path)):
        written = _save_over_data(proto, placed, path, kept)
    else:
        written = _save_split(proto, placed, path, replaced)
    for old in set(replaced) - set(written):
        ownership.remove_unless_shared(old, path)
    return written


def _structure_size(proto: ModelProto) -> int:
    try:
        size = proto.ByteSize()
    except (EncodeError, ValueError):
        size = PROTOBUF_LIMIT
    if size >= PROTOBUF_LIMIT:
        raise ModelError("even without its weights the model is larger than protobuf's 2 GB")
    return int(size)


def _save_text(proto: ModelProto, origin: Loaded, path: Path) -> list[Path]:
    other = proto_text.FORMATS.get(path.suffix)
    printed = proto_text.exact_text(proto, path.suffix) if other else syntax.exact_text(proto)
    if printed is None:
        kind = other or "ONNX's text syntax"
        raise SaveError(
            f"cannot write {path}: {kind} would lose details of this model; write an .onnx file"
        )
    if (
        origin.file
        and origin.is_text
        and proto_text.FORMATS.keys().isdisjoint((path.suffix, origin.file.path.suffix))
    ):
        printed = syntax.comments(text.decode(origin.file.read(0, origin.file.size))) + printed
    atomic.write_text(path, printed)
    return [path]


def _data_to_keep(origin: Loaded, placed: Placed, path: Path) -> File | None:
    """In place, the model's data file stays as it is if the rewrite hardly touched the weights."""
    if not ownership.is_in_place(origin, path) or len(origin.data.files) != 1:
        return None
    (file,) = origin.data.files.values()
    ranges = {s.offset: t.nbytes for t, _ in placed if (s := _range_in(t, file))}
    others = sum(tensor.nbytes for tensor, _ in placed if not _range_in(tensor, file))
    waste = file.size - sum(ranges.values()) + others
    is_beside = file.path.name.startswith(path.name) and file.is_at(path.with_name(file.path.name))
    return file if is_beside and waste <= min(file.size * _KEPT_WASTE, NEAR_LIMIT // 2) else None


def _range_in(tensor: Tensor, file: File) -> FileRange | None:
    source = tensor.source
    return source if isinstance(source, FileRange) and source.file is file else None


def _save_over_data(proto: ModelProto, placed: Placed, path: Path, data: File) -> list[Path]:
    inline = []
    for tensor, slot in placed:
        if source := _range_in(tensor, data):
            _point(slot, data.path.name, source.offset, tensor.nbytes)
        else:
            inline.append((tensor, slot))
    return [*_save_whole(proto, inline, path), path.with_name(data.path.name)]


def _point(slot: TensorProto, name: str, offset: int, length: int) -> None:
    slot.data_location = TensorProto.EXTERNAL
    for key, value in (("location", name), ("offset", offset), ("length", length)):
        slot.external_data.add(key=key, value=str(value))


def _save_whole(proto: ModelProto, placed: Placed, path: Path) -> list[Path]:
    token = os.urandom(16)
    for index, (_, slot) in enumerate(placed):
        slot.raw_data = token + index.to_bytes(8, "little")
    data: bytes = proto.SerializeToString(deterministic=True)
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
    if path.name.encode(errors="replace").decode() != path.name:
        raise SaveError(f"cannot write {path}: a model cannot name a data file that is not UTF-8")
    pieces: list[bytes | Tensor] = [sniff.DATA_MARK]
    offsets, end = [], len(sniff.DATA_MARK)
    for tensor, _ in placed:
        padding = -end % (4096 if tensor.nbytes >= 1 << 20 else 64)  # so that it can be mapped
        pieces += [bytes(padding), tensor]
        offsets.append(end + padding)
        end += padding + tensor.nbytes
    unchanged = next((old for old in replaced if _holds(old, pieces, end)), None)
    data = unchanged or next(name for name in _data_names(path) if not os.path.lexists(name))
    for (tensor, slot), offset in zip(placed, offsets, strict=True):
        _point(slot, data.name, offset, tensor.nbytes)
    content = proto.SerializeToString(deterministic=True)
    written = None
    try:
        with atomic.staged(path) as model_file:
            model_file.write(content)
            model_file.flush()
            if not unchanged:
                with atomic.staged(data, beside=path) as data_file:
                    written = os.fstat(data_file.fileno())
                    _write(pieces, data_file)
    except BaseException:
        with suppress(OSError):  # Ctrl-C can also come just after the model has taken its name
            is_ours = written and os.path.samestat(written, data.lstat())
            if is_ours and not _holds(path, [content], len(content)):
                data.unlink()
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
            left, offset = min(tensor.nbytes - done, 64 << 20), source.offset + done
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
