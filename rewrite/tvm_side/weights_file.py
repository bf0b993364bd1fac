"""Weights that are not in memory, and the file beside a library that holds them.

The file is an uncompressed `.npz` whose arrays start at multiples of 64 bytes, so `numpy.load`
reads it and `mapped` needs no copy. Its last array is the stamp, a hash of the others. The library
takes it as its last input, and refuses any other. This module needs numpy alone.
"""

from __future__ import annotations

import hashlib
import math
import struct
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

STAMP = "stamp_of_the_weights_that_belong_to_this_library"  # TVM's error shows the name
LEAST_BYTES = 16 << 10  # smaller constants may be operands that TVM has to read as it builds

_ALIGNMENT = 64
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends in the lengths of the name and of the extra fields
_ZIP64_FIELD = 20
_PADDING_FIELD = 0xD935  # as Android's zipalign has it


@dataclass(frozen=True)
class Handle:
    """An array that is read or computed each time that it is needed."""

    shape: tuple[int, ...]
    dtype: str
    parts: Callable[[], Iterable[Any]]  # arrays that hold its elements, in order

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * int(np.dtype(self.dtype).itemsize)

    def read(self) -> Any:
        parts = [np.asarray(part, self.dtype).reshape(-1) for part in self.parts()]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(self.shape)


def beside(library: str) -> str:
    return f"{library}.weights.npz"


def write(path: str, weights: Iterable[Handle], stamps_values: bool = False) -> list[int]:
    """With one part of one weight in memory at a time. Gives the numbers of the stamp.

    They are the dims of an empty array, which Relax checks on any device. With `stamps_values`
    they are its elements, for Relay's graph executor, which looks at the size of an input alone.
    """
    digest = hashlib.sha256()
    with open(path, "wb") as file, zipfile.ZipFile(file, "w") as archive:

        def add(weight: Handle) -> None:
            info = zipfile.ZipInfo(f"arr_{len(archive.filelist)}.npy")
            start = file.tell() + _LOCAL_HEADER.size + len(info.filename) + _ZIP64_FIELD + 4
            padding = -start % _ALIGNMENT
            info.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
            header = {"descr": np.dtype(weight.dtype).str, "fortran_order": False}
            digest.update(f"{weight.dtype}{weight.shape}".encode())
            with archive.open(info, "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, {**header, "shape": weight.shape})
                for part in weight.parts():
                    content = np.ascontiguousarray(part, weight.dtype).reshape(-1).view("uint8")
                    digest.update(content.data)
                    member.write(content.data)

        for weight in weights:
            add(weight)
        stamp = [0, *(2 + word % 2**20 for word in struct.unpack_from("<3I", digest.digest()))]
        by_value = Handle((len(stamp),), "int32", lambda: [stamp])
        add(by_value if stamps_values else Handle(tuple(stamp), "uint8", list))
    return stamp


def mapped(path: str) -> list[Any]:
    """The arrays, the stamp too. TVM takes no read-only array, so they are copied on write."""
    whole = np.memmap(path, "uint8", "c")
    return [np.ndarray(shape, dtype, whole, offset) for shape, dtype, offset in places(path)]


def places(path: str) -> list[tuple[tuple[int, ...], Any, int]]:
    """The shape, the dtype and the offset of each array."""
    found = []
    with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            file.seek(info.header_offset)
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            found.append((shape, dtype, file.tell()))
    return found
