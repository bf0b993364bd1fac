"""A model in onnxruntime, which can be asked for any of its values."""

from __future__ import annotations

import functools
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.model import Model, Node, Value
from onnx_rewrite.graph.protos import AttributeProto, ModelProto, ValueInfoProto
from onnx_rewrite.graph.runtime import session, version
from onnx_rewrite.verify import pieces
from onnx_rewrite.verify.pieces import Parts
from onnx_rewrite.verify.scratch import Scratch

Values = dict[str, Any]
_TOO_NEW = "ValidateOpsetForDomain|official released"
_LACKS = re.compile(f"NOT_IMPLEMENTED|not a registered|No Op registered|{_TOO_NEW}")
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed:|/\S+\.(cc|h):\d+ "
    r"|Non-zero status code returned while running |Status Message: "
    r"|(\w+ )?onnxruntime::[^( ]*\(([^()]|\([^()]*\))*\)( const)?( \[with [^]]*\])? "
)
_SETTLED_OPSET = 21  # every onnxruntime that we support has it
_NUMPY_HAS = dtypes.PLAIN | {"string"}


class RunError(Exception):
    """onnxruntime gave no answer."""

    def __init__(self, cause: Exception, loaded: bool) -> None:
        words = " ".join(_NOISE.sub("", str(cause)).split())
        super().__init__(words if len(words) < 320 else f"{words[:140]} ... {words[-160:]}")
        self.is_too_new = bool(re.search(_TOO_NEW, str(cause)))
        self.loaded = loaded  # it took the model, so other inputs may work
        self.is_lack = bool(_LACKS.search(str(cause)))  # of onnxruntime's: the model may be fine


def is_random(node: Node) -> bool:
    if node.kind == "Dropout":
        training = node.optional(2)
        return training is not None and (training.const is None or bool(training.numpy().any()))
    return node.kind in schema.RANDOM_OPS


class Runnable(Parts):
    def __init__(self, model: Model, scratch: Scratch) -> None:
        super().__init__(model)
        self.scratch = scratch
        called = {node.op_type for function in model.functions.values() for node in function.node}
        hides_random = not called.isdisjoint(schema.RANDOM_OPS)
        self.random = [
            node
            for node in self.nodes
            if any(
                is_random(inner) or (hides_random and inner.schema is None)
                for inner in pieces.with_inner([node])
            )
        ]
        self._last: tuple[object, Any] = (None, None)

    def run(self, feeds: Mapping[str, Any], names: Iterable[str] | None = None) -> Values:
        """These values, or the outputs. `feeds` may hold inner values too: their readers get
        those, and not what the model makes."""
        wanted = self.outputs if names is None else list(dict.fromkeys(names))
        if not wanted:
            return {}
        runner = self._session(wanted, feeds)
        try:
            results = runner.run(
                None, {info.name: feeds[info.name] for info in runner.get_inputs()}
            )
        except Exception as error:
            raise RunError(error, loaded=True) from None
        return dict(zip(wanted, results, strict=True))

    def computable(self, names: Iterable[str], given: Collection[str] = ()) -> list[str]:
        """Those of the names that the model has, and that need no op that onnxruntime lacks."""
        lost = self.downstream(self.lacking, given)
        return [name for name in dict.fromkeys(names) if name in self.values and name not in lost]

    def to_borrow(self, other: Runnable) -> list[str]:
        """The first values after each op that onnxruntime lacks, of those that `other` has."""
        offered = set(other.computable(self.downstream(self.lacking)))
        return [name for name in self.downstream(self.lacking, offered) if name in offered]

    @functools.cached_property
    def lacking(self) -> dict[Node, None]:
        """The nodes that onnxruntime has no kernel for. Each kind of node is tried alone."""
        lacks: dict[object, bool] = {}
        found: dict[Node, None] = {}
        for node in self.nodes:
            types = tuple(value.dtype for value in (*node.operands, *node.outputs))
            key = node if node.subgraphs else (node.kind, types)
            if key not in lacks:
                lacks[key] = node.kind != "Constant" and self._is_lacking(node)
            if lacks[key]:
                found[node] = None
        return found

    def _is_lacking(self, node: Node) -> bool:
        operands = [v for v in dict.fromkeys(pieces.reads(node)) if v.dtype or node.schema is None]
        if len(operands) < len(set(pieces.reads(node))):
            return False  # it follows an unknown op, so its types cannot be told
        if any(value.dtype in ("seq", "optional") for value in operands) and node.schema:
            return False
        inputs = [
            pieces.declare(v.name, v.dtype if v.dtype in dtypes.CODES else "float32", _dims(v))
            for v in operands
            if v.producer is not None or (v.const or v.default) is None
        ]
        outputs = [value.name for value in node.outputs if value.name]
        try:
            self._load(pieces.piece(self, [node], outputs, inputs, self.scratch), [node])
        except RunError as error:
            return error.is_lack
        return False

    def _session(self, wanted: Sequence[str], feeds: Mapping[str, Any]) -> Any:
        given = {name: array for name, array in feeds.items() if name in self.values}
        inner = {name: np.shape(a) for name, a in given.items() if self.values[name].producer}
        key = wanted, inner
        if self._last[0] == key and not self.random:  # a session's random numbers go on and on
            return self._last[1]
        self._last = None, None
        nodes = self.cone(wanted, given)
        read = {value.name for node in nodes for value in pieces.reads(node)}
        read.update(name for name in wanted if name not in inner)
        inputs = [self._declare(name, array) for name, array in given.items() if name in read]
        proto = pieces.piece(self, nodes, wanted, inputs, self.scratch)
        self.adapt(proto, nodes)
        _narrow_windows_for_old_runtime(proto)
        _widen_outputs(proto, [self.values[name] for name in wanted])
        if self.random:
            _seed(proto.graph.node)
            for function in proto.functions:
                _seed(function.node)
        self._last = key, self._load(proto, nodes)
        return self._last[1]

    def adapt(self, proto: ModelProto, nodes: Sequence[Node]) -> None:
        """Change a piece of these nodes before onnxruntime gets it."""
        ignore_accuracy_levels(proto)

    def _declare(self, name: str, array: Any) -> ValueInfoProto:
        value = self.values[name]
        if value.producer is None:
            return pieces.declare(name, value.dtype, _dims(value))
        return pieces.declare(name, array.dtype.name, array.shape)

    def _load(self, proto: ModelProto, nodes: Sequence[Node]) -> Any:
        """An opset that onnxruntime does not know yet is no matter if no node changed in it."""
        try:
            return self._open(proto)
        except RunError as error:
            is_known = self.model.opset <= schema.newest_opsets()[""] and not proto.functions
            if not (error.is_too_new and is_known):
                raise
        versions = [node.version for node in pieces.with_inner(nodes) if not node.domain]
        standard = next(entry for entry in proto.opset_import if not entry.domain)
        standard.version = max([*versions, min(standard.version, _SETTLED_OPSET)])
        return self._open(proto)

    def _open(self, proto: ModelProto) -> Any:
        path = self.scratch.write(proto)
        try:
            return session(str(path))
        except Exception as error:
            raise RunError(error, loaded=False) from None
        finally:
            path.unlink()

    def feedable(self, values: Values) -> Values:
        """Those of the values that can take the place of this model's own."""
        return {
            name: array
            for name, array in values.items()
            if isinstance(array, np.ndarray) and self.values[name].dtype in ("", array.dtype.name)
        }


def _microsoft_attributes(proto: ModelProto, name: str) -> Iterator[AttributeProto]:
    todo = [*proto.graph.node, *(node for function in proto.functions for node in function.node)]
    for node in todo:
        todo += (inner for graph in pieces.subgraphs(node) for inner in graph.node)
        if node.domain == "com.microsoft":
            yield from (attribute for attribute in node.attribute if attribute.name == name)


def ignore_accuracy_levels(proto: ModelProto) -> None:
    """The attribute lets onnxruntime round a product's activations, which is no right answer."""
    for attribute in _microsoft_attributes(proto, "accuracy_level"):
        attribute.ClearField("ref_attr_name")
        attribute.i = 0


def _narrow_windows_for_old_runtime(proto: ModelProto) -> None:
    """Before 1.24, onnxruntime lets a query see one more key than `local_window_size` says."""
    for attribute in _microsoft_attributes(proto, "local_window_size"):
        attribute.i -= attribute.i > 0 and version() < (1, 24)


def _dims(value: Value) -> list[int | None] | None:
    return None if value.shape is None else [d if isinstance(d, int) else None for d in value.shape]


def _widen_outputs(proto: ModelProto, values: Sequence[Value]) -> None:
    """Cast what numpy cannot hold."""
    for output, value in zip(proto.graph.output, values, strict=True):
        if value.dtype in dtypes.CODES and value.dtype not in _NUMPY_HAS:
            wide = f"{output.name}/as float32"
            cast = proto.graph.node.add(op_type="Cast", input=[output.name], output=[wide])
            cast.attribute.add(name="to", type=AttributeProto.INT, i=dtypes.CODES["float32"])
            output.name = wide


def _seed(nodes: Iterable[Any]) -> None:
    """Seed each random op by its output's name, so that two models draw the same numbers."""
    for node in nodes:
        for attribute in node.attribute:
            _seed(attribute.g.node)
        if node.domain or any(attribute.name == "seed" for attribute in node.attribute):
            continue
        seed = zlib.crc32(node.output[0].removesuffix("/computed").encode()) % 2**20
        if node.op_type in schema.RANDOM_OPS:
            node.attribute.add(name="seed", type=AttributeProto.FLOAT, f=seed)
        elif node.op_type == "Dropout" and len(node.input) > 2:
            node.attribute.add(name="seed", type=AttributeProto.INT, i=seed)
