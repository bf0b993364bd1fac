"""Draw small random models. A generator is a function that adds nodes to a `Sketch`."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.schema import Schema
from onnx_rewrite.graph.tensor import Array

T = TypeVar("T")
OLDEST_OPSET = 7
Feeds = list[dict[str, Array]]
Generator = Callable[["Sketch"], None]
GENERATORS: dict[str, tuple[Generator, int]] = {}


def generates(ops: str, cases: int = 12) -> Callable[[Generator], Generator]:
    """Register a generator for these ops, with the number of cases of each in a full sweep."""

    def register(generator: Generator) -> Generator:
        GENERATORS.update(dict.fromkeys(ops.split(), (generator, cases)))
        return generator

    return register


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    feeds: Feeds  # two sets, of other sizes, if the model is dynamic
    steps: int = 0  # by which an integer output may be off, where it is a rounded float


class Sketch:
    """One drawing. Choices depend on the seed alone; `dim` and the data also on the variant."""

    def __init__(self, kind: str, seed: int, variant: int) -> None:
        self.kind, self.seed = kind, seed
        self.domain, _, self.op = kind.rpartition(".")
        self.random = random.Random(f"{kind}#{seed}")
        self.data = np.random.default_rng([seed, variant])
        self.dynamic = self.chance(0.7 if kind.islower() else 0.35)
        self.is_first = variant == 0
        self._growth = variant * self.dynamic
        self.opset = self._draw_opset()
        self.nodes: list[onnx.NodeProto] = []
        self.feeds: dict[str, Array] = {}
        self.constants: list[onnx.TensorProto] = []
        self.outputs: list[str] | None = None  # by default, all that no node reads
        self.steps = 0
        self._names = 0

    def _draw_opset(self) -> int:
        """Each version of the op is about as likely, and with it any opset that has it."""
        by_version: dict[int, list[int]] = {}
        for opset in range(OLDEST_OPSET, schema.newest_opsets()[""] + 1):
            formal = None if self.domain else schema.find("", self.op, opset)
            if formal and not formal.deprecated:
                by_version.setdefault(formal.version, []).append(opset)
        if not by_version:
            return self.between(11, 21)
        # Real models are of the opsets up to 21, whose versions count thrice.
        versions = [v for v in by_version for _ in range(3 if v <= 21 else 1)]
        return self.pick(*by_version[self.pick(*versions)][:6])

    @property
    def schema(self) -> Schema:
        formal = self._formal(self.kind)
        assert formal is not None
        return formal

    def _formal(self, kind: str) -> Schema | None:
        domain, _, op = kind.rpartition(".")
        return schema.find(
            domain, op, schema.newest_opsets().get(domain, 1) if domain else self.opset
        )

    def pick(self, *options: T) -> T:
        return options[self.random.randrange(len(options))]

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def maybe(self, *options: T) -> T | None:
        """One of the options, or as likely None, which leaves an operand out."""
        option = self.pick(*options)
        return option if self.chance() else None

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def dim(self, low: int = 1, high: int = 4) -> int:
        """A size that may be dynamic. Constants and attributes must not depend on it."""
        size, step = self.between(low, high), self.pick(0, 1, 2, 3)
        return size + step * self._growth

    def shape(self, low: int = 0, high: int = 4) -> list[int]:
        """Dims that may be dynamic, for a rank from `low` to `high`."""
        return [self.dim() for _ in range(self.between(low, high))]

    def axis(self, rank: int) -> int:
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        chosen = self.random.sample(range(rank), self.between(min(least, rank), rank))
        return [axis - rank * (self.opset >= 11 and self.chance(0.3)) for axis in chosen]

    def dtype(self, index: int = 0, usual: float = 0.5) -> str:
        """One that the op allows for that input; float32 with the probability `usual`."""
        allowed = sorted(self.schema.dtypes_of(self.schema.input_type(index)) & dtypes.PLAIN)
        any_ = self.pick(*allowed)
        return "float32" if self.chance(usual) and "float32" in allowed else any_

    def array(
        self, shape: Sequence[int], dtype: str = "float32", low: float = -3, high: float = 3
    ) -> Array:
        if dtype == "bool":
            return np.asarray(self.data.integers(0, 2, shape), bool)
        if dtype.startswith("float"):
            return np.asarray(self.data.uniform(low, high, shape), dtype)
        low = max(low, 0) if dtype.startswith("u") else low
        return np.asarray(self.data.integers(int(np.ceil(low)), int(high) + 1, shape), dtype)

    def name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def feed(self, array: Array) -> str:
        self.feeds[name := self.name("x")] = array
        return name

    def input(
        self, shape: Sequence[int], dtype: str = "float32", low: float = -3, high: float = 3
    ) -> str:
        return self.feed(self.array(shape, dtype, low, high))

    def const(self, content: Any, dtype: str | None = None) -> str:
        array = np.asarray(content, dtype)
        if dtype is None and not isinstance(content, np.ndarray | np.generic):
            array = array.astype("float32" if array.dtype.kind == "f" and array.size else "int64")
        self.constants.append(numpy_helper.from_array(array, name := self.name("c")))
        return name

    def weight(
        self, shape: Sequence[int], dtype: str = "float32", low: float = -1, high: float = 1
    ) -> str:
        """Mostly a constant, and now and then an input."""
        array = self.array(shape, dtype, low, high)
        return self.const(array) if self.chance(0.75) else self.feed(array)

    def node(self, *inputs: str | None, op: Any = "", outputs: Any = 1, **operands: Any) -> str:
        """Add a node, of the op under test by default, and give its first output.

        A named operand becomes an attribute or a constant input, as this opset has it, and is
        dropped if it has neither. For an input, text is the name of a value.
        """
        domain, _, op_type = (op or self.kind).rpartition(".")
        formal, names, attrs = self._formal(op or self.kind), [name or "" for name in inputs], {}
        for key, content in operands.items():
            own_name = formal.own_name(key) if formal else key
            if content is None or own_name is None:
                continue
            if formal and own_name in formal.inputs:
                index = formal.inputs.index(own_name)
                names += [""] * (index + 1 - len(names))
                names[index] = content if isinstance(content, str) else self.const(content)
            else:
                attrs[own_name] = content.tolist() if isinstance(content, np.ndarray) else content
        while names and not names[-1]:
            names.pop()
        made = [self.name("y") for _ in range(outputs)]
        node = helper.make_node(op_type, names, made, domain=domain or None)
        for key, content in sorted(attrs.items()):
            kind = onnx.AttributeProto.INTS if content == [] else None
            node.attribute.append(helper.make_attribute(key, content, attr_type=kind))
        self.nodes.append(node)
        return made[0]


def draw(kind: str, seed: int) -> Case:
    """The generator runs twice. An input dim that comes out differently is dynamic."""
    first, second = Sketch(kind, seed, 0), Sketch(kind, seed, 1)
    for sketch in (first, second):
        GENERATORS[kind][0](sketch)
    alike = first.nodes == second.nodes and all(
        a.dims == b.dims for a, b in zip(first.constants, second.constants, strict=True)
    )
    feeds = [first.feeds, second.feeds] if first.dynamic and alike else [first.feeds]
    read = {name for node in first.nodes for name in node.input}
    unread = [name for node in first.nodes for name in node.output if name and name not in read]
    model = _model(first.nodes, first.constants, feeds, first.outputs or unread, first.opset)
    return Case(f"{kind}#{seed}", model, feeds, first.steps)


def assemble(
    nodes: Sequence[onnx.NodeProto],
    constants: Sequence[onnx.TensorProto],
    feeds: Feeds,
    outputs: Sequence[str],
    opset: int,
) -> tuple[onnx.ModelProto, Feeds]:
    """A model and its inputs, of those parts only that the outputs depend on."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if (needed - feeds[0].keys()).intersection(node.output):
            needed.update(filter(None, node.input))
            kept.append(node)
    feeds = [{name: array for name, array in each.items() if name in needed} for each in feeds]
    constants = [tensor for tensor in constants if tensor.name in needed]
    return _model(kept[::-1], constants, feeds, outputs, opset), feeds


def _model(
    nodes: Sequence[onnx.NodeProto],
    constants: Sequence[onnx.TensorProto],
    feeds: Feeds,
    outputs: Sequence[str],
    opset: int,
) -> onnx.ModelProto:
    inputs = []
    for name, array in feeds[0].items():
        pairs = zip(array.shape, feeds[-1][name].shape, strict=True)
        shape = [a if a == b else f"n{a}_{b}" for a, b in pairs]
        inputs.append(helper.make_tensor_value_info(name, dtypes.CODES[array.dtype.name], shape))
    untyped = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "probe", inputs, untyped, constants)
    versions = {n.domain: schema.newest_opsets().get(n.domain, 1) for n in nodes}
    imports = [helper.make_opsetid(*pair) for pair in sorted((versions | {"": opset}).items())]
    return helper.make_model(graph, opset_imports=imports, ir_version=schema.ir_version_for(opset))
