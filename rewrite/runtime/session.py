"""onnxruntime's InferenceSession, for a model that `onnx-rewrite compile` has built.

A bundle has a copy of this file, which needs numpy alone:

    from session import InferenceSession

    outputs = InferenceSession("path/to/bundle").run(None, {"input": array})
"""

from __future__ import annotations

import ctypes
import json
import operator
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_ONNX_TYPES = {"float32": "float", "float64": "double"}
_WORTH_LENDING = 1 << 21  # bytes; an output that is not copied keeps the others of its run alive


@dataclass
class NodeArg:
    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]


@dataclass
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p), ("dtype", c_char_p), ("rank", c_int32), ("shape", POINTER(c_int64)),
        ("data", c_void_p), ("bytes", c_size_t), ("strides", POINTER(c_int64)),
    )  # fmt: skip


class _Outputs(ctypes.Structure):
    _fields_ = ("count", c_size_t), ("tensors", POINTER(_Tensor))


_SIGNATURES: dict[str, list[Any]] = {  # the result comes first
    "open": [c_void_p, c_char_p, c_int],
    "open_library": [c_void_p, c_char_p, POINTER(c_char_p), c_int],
    "run": [POINTER(_Outputs), c_void_p, POINTER(_Tensor), c_size_t],
    "release": [None, POINTER(_Outputs)],
    "last_error": [c_char_p],
    "close": [None, c_void_p],
    "open_stream": [c_void_p, c_void_p, POINTER(c_char_p), c_size_t],
    "run_stream": [POINTER(_Outputs), c_void_p, POINTER(_Tensor), c_size_t],
    "close_stream": [None, c_void_p],
}


def _interface(path: str) -> dict[str, Any]:
    """The functions of onnx_rewrite.h. ctypes lets go of the GIL while one runs."""
    library, functions = ctypes.CDLL(os.path.abspath(path)), {}
    for name, (result, *arguments) in _SIGNATURES.items():
        function = functions[name] = getattr(library, f"onnx_rewrite_{name}")
        function.restype, function.argtypes = result, arguments
    return functions


def _encoded(name: object) -> bytes:
    return str(name).encode("utf-8", "surrogatepass")


def _copy_of(tensor: _Tensor) -> Any:
    array = np.empty(tensor.shape[: tensor.rank], tensor.dtype.decode())
    if tensor.strides and array.size:
        strides = [step * array.itemsize for step in tensor.strides[: tensor.rank]]
        span = array.itemsize + sum((array.shape[i] - 1) * step for i, step in enumerate(strides))
        memory = (ctypes.c_char * span).from_address(tensor.data)
        array[...] = np.ndarray(array.shape, array.dtype, memoryview(memory), 0, strides)
    else:
        ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


class _Results:
    """The outputs of a run, which last as long as an array over one of them does."""

    def __init__(self, outputs: Any, release: Callable[[Any], None]) -> None:
        self._outputs, self._release = outputs, release

    def __del__(self) -> None:
        self._release(self._outputs)

    def arrays(self, wanted: Sequence[int], fresh: set[int]) -> list[Any]:
        """Those that are not `fresh` may be the library's own memory, or the caller's."""
        arrays = []
        for place in wanted:
            tensor = self._outputs.contents.tensors[place]
            is_large = tensor.bytes >= _WORTH_LENDING and place in fresh
            is_lent = is_large and wanted.count(place) == 1 and self._is_alone(tensor)
            arrays.append(self._array_over(tensor) if is_lent else _copy_of(tensor))
        return arrays

    def _is_alone(self, tensor: _Tensor) -> bool:
        made = self._outputs.contents
        starts = (made.tensors[place].data or 0 for place in range(made.count))
        return sum(0 <= start - tensor.data < tensor.bytes for start in starts) == 1

    def _array_over(self, tensor: _Tensor) -> Any:
        memory: Any = (ctypes.c_char * tensor.bytes).from_address(tensor.data)
        memory.owner = self
        return np.frombuffer(memory, tensor.dtype.decode()).reshape(tensor.shape[: tensor.rank])


class InferenceSession:
    """Any number of threads may call `run` at once."""

    _Refused: type[Exception] = ValueError  # a request
    _Failed: type[Exception] = RuntimeError  # to load

    def __init__(
        self, path: str | os.PathLike[str], sess_options: Any = None, providers: Any = None,
        provider_options: Any = None, *, threads: int | None = None,
    ) -> None:  # fmt: skip
        self._open_bundle(os.fspath(path), self._threads(sess_options, threads))

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:  # fmt: skip
        """The outputs of these names, or all, as arrays that are the caller's own."""
        return self._run("run", self._handle, self._fresh, output_names, input_feed)

    def stream(self, carry: Mapping[str, str] | None = None) -> Stream:
        """`carry` maps an input to the output that feeds it in the next run; by default each
        `past_key_values.X` to `present.X`."""
        if not isinstance(carry, (Mapping, type(None))):
            raise self._Refused("carry is a dict from the name of an input to that of an output")
        names = [_encoded(name) for pair in (carry or {}).items() for name in pair]
        pairs = None if carry is None else (c_char_p * len(names))(*names)
        handle = self._call("open_stream", self._Refused, self._handle, pairs, len(names) // 2)
        caches = (name for name in self._places if name.startswith("present."))
        fresh = self._fresh - {
            self._places[n] for n in (caches if carry is None else carry.values())
        }
        stream = Stream(lambda *request: self._run("run_stream", handle, fresh, *request))
        weakref.finalize(stream, self._c["close_stream"], handle).atexit = False
        return stream

    def get_inputs(self) -> list[NodeArg]:
        return self._ports("inputs")

    def get_outputs(self) -> list[NodeArg]:
        return self._ports("outputs")

    def get_modelmeta(self) -> ModelMetadata:
        fields = self._manifest.get("model", {})
        return ModelMetadata(**json.loads(json.dumps(fields)))

    def get_providers(self) -> list[str]:
        on_gpu = ["CUDAExecutionProvider"] if "cuda" in self._manifest["tvm_target"] else []
        return [*on_gpu, "CPUExecutionProvider"]

    def __reduce__(self) -> Any:
        raise TypeError("an InferenceSession cannot be copied or pickled; open another")

    def _threads(self, sess_options: Any, threads: int | None) -> int:
        asked = getattr(sess_options, "intra_op_num_threads", 0) if threads is None else threads
        if not isinstance(asked, (int, np.integer)) or not 0 <= asked < 2**31:
            raise self._Refused(f"threads is a whole number, and not negative; not {asked!r}")
        return operator.index(asked)

    def _open_bundle(self, folder: str, threads: int) -> None:
        runtime = os.path.join(folder, "libonnx_rewrite.so")
        if not os.path.isfile(runtime):
            raise self._Failed(f"{folder} is not a bundle: it has no libonnx_rewrite.so")
        self._open(runtime, os.path.join(folder, "model.so"), "open", os.fsencode(folder), threads)

    def _open_library(
        self, runtime: str, library: str, tvm_files: Sequence[str], threads: int
    ) -> None:
        files = (c_char_p * (len(tvm_files) + 1))(*map(os.fsencode, tvm_files))
        self._open(runtime, library, "open_library", os.fsencode(library), files, threads)

    def _open(self, runtime: str, library: str, opener: str, *arguments: Any) -> None:
        try:
            self._c = _interface(runtime)
        except OSError as error:
            raise self._Failed(f"cannot load the runtime of {library}: {error}") from None
        self._handle = self._call(opener, self._Failed, *arguments)
        # At exit another thread may still be running it.
        weakref.finalize(self, self._c["close"], self._handle).atexit = False
        with open(f"{library}.json", encoding="utf-8") as file:
            self._manifest = json.load(file)
        self._dtypes = {port["name"]: port["dtype"] for port in self._manifest["inputs"]}
        self._places = {port["name"]: i for i, port in enumerate(self._manifest["outputs"])}
        self._fresh = {i for i, port in enumerate(self._manifest["outputs"]) if port.get("fresh")}

    def _call(self, name: str, error: type[Exception], *arguments: Any) -> Any:
        result = self._c[name](*arguments)
        if not result:
            raise error(self._c["last_error"]().decode(errors="replace"))
        return result

    def _ports(self, side: str) -> list[NodeArg]:
        return [
            NodeArg(
                port["name"],
                f"tensor({_ONNX_TYPES.get(port['dtype'], port['dtype'])})",
                list(port.get("declared_shape", port["shape"]) or ()),
            )
            for port in self._manifest[side]
        ]

    def _array(self, name: str, given: Any) -> Any:
        """As in onnxruntime, a list takes the input's dtype, and an array has to have it."""
        try:
            dtype = self._dtypes.get(name) if isinstance(given, (list, tuple)) else None
            array = np.asarray(given, dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise self._Refused(f"the input {name!r} is not an array: {error}") from None
        return np.asarray(array, array.dtype.newbyteorder("="), order="C")

    def _wanted(self, names: Sequence[str] | None) -> Sequence[int]:
        if isinstance(names, str):
            raise self._Refused(f"the output names are a list, such as [{names!r}], or None")
        for name in names or ():
            if name not in self._places:
                known = ", ".join(map(repr, list(self._places)[:8]))
                more = f" and {len(self._places) - 8} more" if len(self._places) > 8 else ""
                raise self._Refused(f"the model has no output {name!r}; it has {known}{more}")
        every = range(len(self._manifest["outputs"]))
        return [self._places[name] for name in names] if names else every

    def _run(
        self, runner: str, handle: int, fresh: set[int], names: Sequence[str] | None,
        feeds: Mapping[str, Any],
    ) -> list[Any]:  # fmt: skip
        if not isinstance(feeds, Mapping):
            raise self._Refused("the inputs are a dict from each name to an array")
        wanted, tensors = self._wanted(names), (_Tensor * len(feeds))()
        arrays = {name: self._array(name, given) for name, given in feeds.items()}
        for i, (name, array) in enumerate(arrays.items()):
            shape, dtype = (c_int64 * array.ndim)(*array.shape), array.dtype.name.encode()
            data = array.ctypes.data, array.nbytes
            tensors[i] = _Tensor(_encoded(name), dtype, array.ndim, shape, *data)
        outputs = self._call(runner, self._Refused, handle, tensors, len(tensors))
        return _Results(outputs, self._c["release"]).arrays(wanted, fresh)


class Stream:
    """Keeps the carried inputs from one run to the next. A run that fails leaves them alone."""

    def __init__(self, run: Callable[..., list[Any]]) -> None:
        self._run = run

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:  # fmt: skip
        return self._run(output_names, input_feed)

    def __reduce__(self) -> Any:
        raise TypeError("a stream cannot be copied or pickled; open another")
