"""Open a model from a path or from memory, leaving its big weights where they are."""

from __future__ import annotations

import itertools
import os
import struct
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from onnx_rewrite.base.errors import ModelError, UsageError
from onnx_rewrite.graph import tensor
from onnx_rewrite.graph.flaws import Flaw
from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.protos import ModelProto, TensorProto
from onnx_rewrite.graph.reader import read_model
from onnx_rewrite.graph.tensor import SMALL_BYTES, Computed, Source
from onnx_rewrite.storage import external, foreign, proto_text, sniff, strings, syntax, wire
from onnx_rewrite.storage.files import File, FileRange
from onnx_rewrite.storage.syntax import parse_text

_MOST_FIELDS = 256  # a tensor with more has a field for each element
_PLACE = struct.Struct("<QQ")


class Loaded:
    """A model as it came: its structure in `proto`, and the way to its weights."""

    def __init__(self, proto: ModelProto, folder: Path | None) -> None:
        self.proto = proto
        self.data = external.DataFiles(folder)
        self.file: File | None = None
        self.is_text = False
        self.token = os.urandom(16)  # starts raw data that we swapped out; no file can hold it
        self.borrowed = foreign.Borrowed()

    @property
    def files(self) -> list[File]:
        return [*filter(None, [self.file]), *self.data.files.values()]

    @property
    def had_external_data(self) -> bool:
        return bool(self.data.files)

    @property
    def nbytes(self) -> int | None:
        """On disk, with its data files."""
        return sum(file.size for file in self.files) if self.file else None

    def read(self) -> Model:
        """A new working graph."""
        self.data.rewind()
        try:
            model = read_model(self.proto, self.locate)
            self._embed_stray_data(model)
        except ModelError as error:
            raise type(error)(f"{self.file.name}: {error}" if self.file else str(error)) from None
        for node in model.graph.walk():
            if node.domain not in model.opsets:  # exporters forget the import of custom domains
                model.opsets[node.domain] = 1
                model.flaws.add(Flaw.DOMAIN_MISSING, node.domain)
        return model

    def locate(self, proto: TensorProto) -> bytes | Source | None:
        found: Source
        if proto.data_location == TensorProto.EXTERNAL:
            location = external.entries(proto).get("location", "")
            folder = self.borrowed.folders.get((proto.name, location))
            found = self.borrowed.sources.get(location) or self.data.locate(proto, folder)
        elif not (raw := proto.raw_data):
            return None
        elif self.file is None and len(raw) > SMALL_BYTES:
            tensor.check_length(proto, len(raw))
            return Computed(lambda: proto.raw_data)  # a copy of it lasts only while it is used
        elif self.file is not None and raw.startswith(self.token):
            offset, length = _PLACE.unpack(raw[len(self.token) :])
            tensor.check_length(proto, length)
            found = FileRange(self.file, offset)
        else:
            return raw
        count = tensor.byte_count(proto)
        return found.read(0, count) if count <= SMALL_BYTES else found

    def _embed_stray_data(self, model: Model) -> None:
        """Functions and training graphs are written out as they came, so they must be whole."""
        if self.proto.training_info and model.proto is self.proto:
            model.proto = ModelProto()
            model.proto.CopyFrom(self.proto)
        for key, function in model.functions.items():
            model.functions[key] = type(function).FromString(function.SerializeToString())
        for holder in (*model.functions.values(), *model.proto.training_info):
            for proto in external.tensors_in(holder):
                if proto.data_location == TensorProto.EXTERNAL:
                    content = tensor.from_proto(proto, self.locate).tobytes()
                    proto.ClearField("external_data")
                    proto.ClearField("data_location")
                    proto.raw_data = content


def load(source: Any, data_dir: str | os.PathLike[str] | None = None) -> Loaded:
    folder = None if data_dir is None else Path(data_dir)
    if folder is not None and not os.path.isdir(folder):
        raise UsageError(f"the data folder {folder} does not exist")
    if isinstance(source, str | os.PathLike):
        return _load_file(Path(source), folder)
    if isinstance(source, ModelProto):
        return Loaded(source, folder)
    proto, borrowed = foreign.convert(source)
    loaded = Loaded(proto, folder)
    loaded.borrowed = borrowed
    return loaded


def _load_file(path: Path, folder: Path | None) -> Loaded:
    loaded = Loaded(ModelProto(), folder or path.parent)
    try:
        file = loaded.file = File(path)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        if isinstance(error, FileNotFoundError) and os.path.islink(path):
            cause = f"it is a symlink to {os.readlink(path)}, which does not exist"
        raise ModelError(f"cannot read {path}: {cause}") from None
    head = file.read(0, min(file.size, sniff.HEAD_BYTES))
    if not head:
        raise ModelError(f"{path} is empty")
    try:
        if path.suffix.lower() in syntax.SUFFIXES and not sniff.is_foreign_to_text(head):
            loaded.proto, loaded.is_text = parse_text(file.read(0, file.size), str(path)), True
        elif path.suffix in proto_text.FORMATS and not sniff.is_foreign_to_text(head, True):
            loaded.proto = proto_text.parse(file.read(0, file.size), path.suffix, str(path))
            loaded.is_text = True
        else:
            _parse(file, loaded)
        if loaded.proto.HasField("graph"):
            return loaded
        problem = "it has no graph"
    except wire.NestingError as error:
        raise ModelError(f"{path}: {error}") from None
    except (wire.WireError, DecodeError, UnicodeDecodeError) as error:
        problem = str(error)
    if kind := sniff.describe(head):
        refusal = sniff.NotPulledError if sniff.is_lfs_pointer(head) else ModelError
        raise refusal(f"{path} is not an ONNX model: it is {kind}")
    raise ModelError(f"{path} is cut short, corrupt, or not an ONNX model: {problem}")


def _parse(file: File, loaded: Loaded) -> None:
    data = skeleton(file.read, file.size, loaded.token)
    try:
        loaded.proto.ParseFromString(data)
    except DecodeError:
        # Protobuf does not say where or why; walking the small messages too may.
        wire.splice(file.read, file.size, 0, lambda _: True, lambda *_: None)
        raise
    if problem := strings.first_bad(loaded.proto, data):
        raise DecodeError(problem)


def skeleton(read: wire.Read, size: int, token: bytes) -> bytes:
    """The model's bytes, with `token`, offset and length in place of each big tensor's data."""

    def swap_out(start: int, end: int) -> list[Any] | None:
        found = list(itertools.islice(wire.fields(read, start, end), _MOST_FIELDS))
        if len(found) == _MOST_FIELDS:
            return None
        types = [f.content for f in found if f.number == wire.DATA_TYPE and not f.is_delimited]
        # Packed floats are laid out as raw data is.
        typed = {TensorProto.FLOAT: wire.FLOAT_DATA, TensorProto.DOUBLE: wire.DOUBLE_DATA}
        numbers = wire.RAW_DATA, typed.get(types[-1]) if types else None  # type: ignore[call-overload]
        data = [field for field in found if field.number in numbers]
        if (
            len(data) != 1
            or not data[0].is_delimited
            or data[0].end - data[0].content <= SMALL_BYTES
        ):
            return None
        place = _PLACE.pack(data[0].content, data[0].end - data[0].content)
        return wire.with_raw_data(start, end, data[0], token + place)

    pieces = wire.splice(read, size, SMALL_BYTES, lambda _: True, swap_out)
    return b"".join(piece if isinstance(piece, bytes) else read(*piece) for piece in pieces)
