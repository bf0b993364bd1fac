"""Constant tensors. Their bytes stay where they are until somebody asks for them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from onnx_rewrite.base import limits
from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.graph import dtypes, unknown_fields
from onnx_rewrite.graph.protos import SparseTensorProto, TensorProto

Array = NDArray[Any]
SMALL_BYTES = 1024  # up to here a tensor is kept in memory, and in the model file


class Source(Protocol):
    """Where the little-endian bytes of a tensor are."""

    def read(self, start: int, count: int) -> bytes: ...


class Computed:
    """Bytes that are made anew each time, so that folded weights are never all in memory."""

    def __init__(self, make: Callable[[], bytes], steps: int = 1) -> None:
        self.make = make
        self.steps = steps  # this computation, and those of its operands

    def read(self, start: int, count: int) -> bytes:
        return self.make()[start : start + count]


class Tensor:
    """An immutable array."""

    __slots__ = ("_array", "dtype", "nbytes", "proto", "shape", "size", "source", "sparse")

    def __init__(self, dtype: str, shape: tuple[int, ...], source: bytes | Source) -> None:
        self.dtype = dtype
        self.shape = shape
        self.source = source
        self.size = math.prod(shape)
        self.nbytes = (self.size * dtypes.BITS[dtype] + 7) // 8
        self.proto: TensorProto | None = None  # as read: has the doc string, and any strings
        self.sparse: SparseTensorProto | None = None
        self._array: Array | None = None

    @classmethod
    def of(cls, array: Array) -> Tensor:
        return cls(array.dtype.name, array.shape, array.tobytes())

    @classmethod
    def lazy(
        cls,
        dtype: str,
        shape: tuple[int, ...],
        make: Callable[[], Array],
        operands: Iterable[Tensor] = (),
    ) -> Tensor:
        """A tensor that is computed when it is needed, unless it is small or ends a long chain."""
        steps = 1 + sum(t.source.steps for t in operands if isinstance(t.source, Computed))
        source = Computed(lambda: make().astype(dtype, copy=False).tobytes(), steps)
        tensor = cls(dtype, shape, source)
        if tensor.nbytes <= SMALL_BYTES or steps > limits.LAZY_FOLDS:
            tensor.source = source.make()
        return tensor

    def tobytes(self) -> bytes:
        source = self.source
        return source if isinstance(source, bytes) else source.read(0, self.nbytes)

    def chunks(self, size: int = 8 << 20) -> Iterator[bytes]:
        if isinstance(self.source, bytes | Computed):
            yield self.tobytes()
        else:
            for start in range(0, self.nbytes, size):
                yield self.source.read(start, min(size, self.nbytes - start))

    def head(self, count: int) -> bytes:
        source, count = self.source, min(count, self.nbytes)
        return source[:count] if isinstance(source, bytes) else source.read(0, count)

    def numpy(self) -> Array:
        """The values. Types that numpy lacks are widened to int8, uint8 or float32."""
        if self._array is not None:
            return self._array
        if self.dtype in dtypes.PLAIN:
            array = np.frombuffer(self.tobytes(), self.dtype).reshape(self.shape)
        else:
            array = self._widened().reshape(self.shape)
        if self.nbytes <= SMALL_BYTES:
            self._array = array
        return array

    def _widened(self) -> Array:
        bits = dtypes.BITS[self.dtype]
        if self.dtype == "bfloat16":
            return (np.frombuffer(self.tobytes(), np.uint16).astype(np.uint32) << 16).view("f4")
        if "int" in self.dtype:
            shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
            top = (np.frombuffer(self.tobytes(), np.uint8)[:, None] << shifts).ravel()[: self.size]
            return (top if self.dtype.startswith("u") else top.view(np.int8)) >> (8 - bits)
        from onnx import numpy_helper

        array = numpy_helper.to_array(self.to_proto())
        return array.astype(np.float32) if dtypes.is_float(self.dtype) else array

    def to_proto(self) -> TensorProto:
        proto = TensorProto()
        self.describe(proto)
        if self.dtype != "string":
            proto.raw_data = self.tobytes()
        return proto

    def describe(self, proto: TensorProto) -> None:
        """Fill in all of `proto` but its name and raw bytes."""
        proto.dims.extend(self.shape)
        proto.data_type = dtypes.CODES[self.dtype]
        if (original := self.proto) is not None:
            proto.string_data.extend(original.string_data)
            if original.doc_string:
                proto.doc_string = original.doc_string
            proto.metadata_props.extend(original.metadata_props)
            unknown_fields.copy(original, proto)

    @property
    def documented(self) -> bool:
        if (proto := self.proto) is None:
            return False
        return bool(proto.doc_string or proto.metadata_props) or unknown_fields.has_any(proto)

    @property
    def key(self) -> object:
        """Equal for small tensors with the same contents; big ones only equal themselves."""
        if self.nbytes > SMALL_BYTES or self.dtype == "string":
            return self
        return self.dtype, self.shape, self.tobytes()

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


Locate = Callable[[TensorProto], "bytes | Source | None"]


def inline_bytes(proto: TensorProto) -> bytes | None:
    return proto.raw_data or None


def from_proto(proto: TensorProto, locate: Locate = inline_bytes) -> Tensor:
    """`locate` gives the tensor's raw bytes or their place, or None if it has typed fields."""
    dtype, shape = dtypes.NAMES.get(proto.data_type), tuple(proto.dims)
    if dtype is None:
        raise ModelError(f"tensor {proto.name!r} has the unknown element type {proto.data_type}")
    if shape:
        _check_dims(shape, proto.name)
    source = locate(proto)
    tensor = Tensor(dtype, shape, _typed_bytes(proto, dtype) if source is None else source)
    tensor.proto = proto
    held = len(tensor.source) if isinstance(tensor.source, bytes) else tensor.nbytes
    if held != tensor.nbytes or (dtype == "string" and len(proto.string_data) != tensor.size):
        raise size_mismatch(proto, held)
    return tensor


def _check_dims(shape: tuple[int, ...], name: str) -> None:
    if len(shape) > limits.RANK:
        raise ModelError(f"tensor {name!r} has more dims than the limit of {limits.RANK}")
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >> 58:
        raise ModelError(f"tensor {name!r} is corrupt: no tensor has the dims {list(shape)}")


def byte_count(proto: TensorProto) -> int:
    """The bytes that the tensor's dims call for."""
    return (math.prod(proto.dims) * dtypes.BITS[dtypes.NAMES[proto.data_type]] + 7) // 8


def check_length(proto: TensorProto, held: int) -> None:
    if held != byte_count(proto):
        raise size_mismatch(proto, held)


def size_mismatch(proto: TensorProto, held: int) -> ModelError:
    return ModelError(
        f"tensor {proto.name!r} is corrupt: its dims {list(proto.dims)} call for "
        f"{byte_count(proto):,} bytes, but it holds {held:,}"
    )


def _typed_bytes(proto: TensorProto, dtype: str) -> bytes:
    if dtype == "string":
        return b""
    if dtype in ("float32", "complex64"):
        return np.array(proto.float_data, np.float32).tobytes()
    if dtype in ("float64", "complex128"):
        return np.array(proto.double_data, np.float64).tobytes()
    if dtype == "int64":
        return np.array(proto.int64_data, np.int64).tobytes()
    if dtype in ("uint32", "uint64"):
        return np.array(proto.uint64_data, np.uint64).astype(dtype).tobytes()
    words = np.array(proto.int32_data, np.int32)
    if dtypes.BITS[dtype] == 6:  # one to an entry here, but packed in raw bytes
        bits = np.unpackbits(words.astype(np.uint8)[:, None], axis=1, bitorder="little")
        return np.packbits(bits[:, :6], bitorder="little").tobytes()
    return words.astype(f"u{max(dtypes.BITS[dtype] // 8, 1)}").tobytes()


class _Scattered:
    """The dense bytes of a sparse tensor, made a range at a time."""

    def __init__(self, places: Array, rows: Array) -> None:
        order = np.argsort(places, kind="stable")
        self.places, self.rows = places[order], rows[order]

    def read(self, start: int, count: int) -> bytes:
        width = self.rows.shape[1]
        first, last = start // width, -(-(start + count) // width)
        low, high = np.searchsorted(self.places, [first, last])
        dense = np.zeros((last - first, width), np.uint8)
        dense[self.places[low:high] - first] = self.rows[low:high]
        return dense.ravel()[start % width :][:count].tobytes()


def from_sparse(proto: SparseTensorProto, locate: Locate = inline_bytes) -> Tensor:
    shape, name = tuple(proto.dims), proto.values.name
    _check_dims(shape, name)
    values = from_proto(proto.values, locate)
    if not (width := dtypes.BITS[values.dtype] // 8):
        raise ModelError(f"sparse tensor {name!r} is {values.dtype}, which we cannot store densely")
    whole = SparseTensorProto(dims=shape, values=values.to_proto())  # without external data
    whole.values.name = name
    places = np.zeros(0, np.int64)
    if values.size or proto.HasField("indices"):
        indices = from_proto(proto.indices, locate)
        whole.indices.CopyFrom(indices.to_proto())
        places = _flat_places(indices, values.size, shape, name)
    rows = np.frombuffer(whole.values.raw_data, np.uint8).reshape(-1, width)
    tensor = Tensor(values.dtype, shape, _Scattered(places, rows))
    tensor.proto, tensor.sparse = proto.values, whole
    return tensor


def _flat_places(indices: Tensor, count: int, shape: tuple[int, ...], name: str) -> Array:
    bounds = {(count,): (math.prod(shape),), (count, len(shape)): shape}.get(indices.shape)
    if bounds and indices.dtype in dtypes.SIGNED:
        columns = indices.numpy().astype(np.int64).reshape(count, len(bounds))
        if ((columns >= 0) & (columns < bounds)).all():
            strides = [math.prod(bounds[i + 1 :]) for i in range(len(bounds))]
            return np.asarray(columns @ np.array(strides, np.int64))
    raise ModelError(f"sparse tensor {name!r} is corrupt: its indices do not fit its dims")
