"""A temporary folder for the pieces of a model."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

from onnx_rewrite.base.errors import SaveError
from onnx_rewrite.graph.protos import ModelProto, TensorProto
from onnx_rewrite.graph.tensor import Tensor
from onnx_rewrite.storage.files import FileRange

_INLINE_BYTES = 64 << 10  # shape inference cannot read operands that are external


_WEIGHTS = "weights.data"


class Scratch:
    """A temporary folder of pieces, and the weights that they share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._offsets: dict[Hashable, int] = {}
        self._numbers = itertools.count()

    def place(self, tensor: Tensor, proto: TensorProto, is_initializer: bool = True) -> None:
        if tensor.nbytes <= _INLINE_BYTES:
            if tensor.dtype != "string":
                proto.raw_data = tensor.tobytes()
            return
        source = tensor.source
        key = (source, tensor.nbytes) if isinstance(source, FileRange) else tensor
        if key not in self._offsets:
            with _room(), (self.folder / _WEIGHTS).open("ab") as file:
                file.write(bytes(-file.tell() % 4096))
                self._offsets[key] = file.tell()
                file.writelines(tensor.chunks())
        proto.data_location = TensorProto.EXTERNAL
        entries = {"location": _WEIGHTS, "offset": self._offsets[key], "length": tensor.nbytes}
        for name, content in entries.items():
            proto.external_data.add(key=name, value=str(content))

    def write(self, piece: ModelProto) -> Path:
        path = self.folder / f"piece{next(self._numbers)}.onnx"
        with _room():
            path.write_bytes(piece.SerializeToString())
        return path


@contextmanager
def _room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SaveError(
            f"cannot write the temporary files that verifying needs: {error.strerror}; "
            "set TMPDIR to a folder with room for the model's weights"
        ) from None


@contextmanager
def scratch_folder() -> Iterator[Scratch]:
    with _room():
        folder = tempfile.TemporaryDirectory(prefix="onnx-rewrite-", ignore_cleanup_errors=True)
    with folder:
        yield Scratch(Path(folder.name))
