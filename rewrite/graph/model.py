"""Values, nodes, graphs and the model. Passes read these; only the editor changes them."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Dim, Expr, Shape
from onnx_rewrite.graph.flaws import Flaws
from onnx_rewrite.graph.protos import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    ValueInfoProto,
)
from onnx_rewrite.graph.schema import Schema
from onnx_rewrite.graph.tensor import Array, Tensor

MAX_SYMBOLIC = 64  # elements of an integer tensor whose contents we follow

# Set while a rule builds its replacement, so that `x * 2` can make a Mul.
making: ContextVar[Callable[..., Value]] = ContextVar("making")


class Unknown(Exception):  # noqa: N818 - an answer, not an error
    """A rule asked for something that is only known when the model runs. It will not fire."""


def _operator(op: str, swapped: bool = False) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        make = making.get(None)
        if make is None:
            raise TypeError(f"{op} on a tensor makes a node, which only a replacement may do")
        return make(op, other, self) if swapped else make(op, self, other)

    return apply


class Value:
    """An edge of the graph, with what is certain about it."""

    __slots__ = (
        "_unknowns", "const", "default", "dtype", "graph", "info", "is_output", "name", "producer",
        "shape", "sym", "uses",
    )  # fmt: skip
    __array_ufunc__ = None  # so that `array * value` reaches __rmul__

    def __init__(self, name: str, graph: Graph, producer: Node | None = None) -> None:
        self.name = name
        self.graph = graph
        self.producer = producer
        self.uses: dict[Node, None] = {}
        self.is_output = False
        self.dtype = ""  # "seq" or "optional" for those; empty if unknown
        self.shape: Shape | None = None
        self.const: Tensor | None = None
        self.default: Tensor | None = None  # of an input that is also an initializer
        self.sym: Array | None = None  # contents as dims, with None for an unknown element
        self.info: ValueInfoProto | None = None  # as declared; not believed
        self._unknowns: dict[int, Expr] | None = None

    def hold(self, tensor: Tensor) -> Value:
        self.const, self.dtype, self.shape = tensor, tensor.dtype, tensor.shape
        return self

    @property
    def dims(self) -> Shape:
        if self.shape is None:
            raise Unknown(f"the rank of {self.name!r} is not known")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def static(self) -> bool:
        return dims.is_static(self.shape)

    def size(self, axis: int) -> int:
        """A dim that has to be a plain number."""
        dim = self.dims[axis]
        if not isinstance(dim, int):
            raise Unknown(f"dim {axis} of {self.name!r} is dynamic")
        return dim

    @property
    def sizes(self) -> list[int]:
        return [self.size(axis) for axis in range(self.rank)]

    def axis(self, axis: int) -> int:
        """The axis counted from the front."""
        if not -self.rank <= axis < self.rank:
            raise Unknown(f"{self.name!r} has no axis {axis}")
        return axis % self.rank

    def numpy(self) -> Array:
        if self.const is None:
            raise Unknown(f"{self.name!r} is not constant")
        return self.const.numpy()

    def symbolic(self) -> Array | None:
        const = self.const
        if const is None:
            return self.sym
        if const.size > MAX_SYMBOLIC or const.dtype not in ("int64", "int32", "bool"):
            return None
        return const.numpy().astype("int64").astype(object)

    def elements(self) -> list[Dim]:
        """The contents of a small integer tensor, as numbers and dims."""
        sym = self.symbolic()
        items: list[Any] = [None] if sym is None or self.dtype == "float32" else list(sym.flat)
        if any(item is None for item in items):
            raise Unknown(f"the contents of {self.name!r} depend on the data")
        return items

    def unknown_dim(self, axis: int) -> Expr:
        """A symbol for a dim that nothing tells us; the same one each time."""
        if self._unknowns is None:
            self._unknowns = {}
        if axis not in self._unknowns:
            self._unknowns[axis] = dims.symbol()
        return self._unknowns[axis]

    @property
    def own_dims(self) -> list[Expr]:
        """The symbols that were made up for this value."""
        return list(self._unknowns.values()) if self._unknowns else []

    @property
    def used(self) -> bool:
        return self.is_output or bool(self.uses)

    @property
    def used_once(self) -> bool:
        return len(self.uses) == 1 and not self.is_output

    def made_by(self, *ops: str) -> Node | None:
        """Not by a node that has only the name of a standard op, and no schema at this opset."""
        node = self.producer
        return node if node and node.kind in ops and (node.schema or node.domain) else None

    __add__, __radd__ = _operator("Add"), _operator("Add", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", swapped=True)
    __lt__, __gt__ = _operator("Less"), _operator("Greater")
    __le__, __ge__ = _operator("LessOrEqual"), _operator("GreaterOrEqual")
    __and__, __or__ = _operator("And"), _operator("Or")

    def __neg__(self) -> Value:
        return making.get()("Neg", self)

    def __invert__(self) -> Value:
        return making.get()("Not", self)

    def __repr__(self) -> str:
        shape = "" if self.shape is None else list(self.shape)
        return f"{self.name}: {self.dtype or '?'}{shape}"


class Node:
    """One op. Its attributes never change: a rewrite makes a new node."""

    __slots__ = (
        "attrs", "depth", "domain", "error", "graph", "id", "inputs", "kind", "name", "next",
        "notes", "op", "origin", "outputs", "passed", "pending", "prev", "proto", "removed",
        "schema", "stale", "subgraphs",
    )  # fmt: skip

    def __init__(
        self,
        domain: str,
        op: str,
        inputs: list[Value | None],
        attrs: dict[str, Any],
        schema: Schema | None,
        graph: Graph,
    ) -> None:
        self.domain = domain
        self.op = op
        self.kind = f"{domain}.{op}" if domain else op  # as rules and targets name it
        self.inputs = inputs
        self.outputs: list[Value] = []  # one that the model leaves out has an empty name
        self.attrs = attrs
        self.schema = schema
        self.graph = graph
        self.name = ""
        self.id = -1
        self.subgraphs = _subgraphs(attrs) if attrs else ()
        for subgraph in self.subgraphs:
            subgraph.owner = self
        self.proto: NodeProto | None = None  # as read
        self.origin: Node | None = None  # the node of the input that this one came from
        self.notes: tuple[NodeProto, ...] = ()  # whose doc strings and metadata it inherits
        self.error = ""  # why its operands do not fit together, if so
        self.prev: Node | None = None
        self.next: Node | None = None
        self.removed = False
        # The work list lives on the nodes.
        self.stale = True  # its output types have to be inferred again
        self.pending = 1  # rules have to be tried here, and this many nodes downstream
        self.passed = 0  # the last sweep that went past it
        self.depth = 0  # how many rewrites lie between it and the input

    @property
    def label(self) -> str:
        return self.name or next((value.name for value in self.outputs if value.name), self.op)

    @property
    def version(self) -> int:
        return self.schema.version if self.schema else 0

    @property
    def x(self) -> Value:
        return self.input(0)

    @property
    def y(self) -> Value:
        return self.outputs[0]

    @property
    def operands(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def input(self, index: int) -> Value:
        value = self.optional(index)
        if value is None:
            raise Unknown(f"{self.label!r} has no input {index}")
        return value

    def wants(self, index: int) -> bool:
        """Whether anything reads that output."""
        return index < len(self.outputs) and self.outputs[index].used

    @property
    def output_count(self) -> int:
        """Without those left out at the end. A node that is still being built has no names."""
        kept = (i + 1 for i, value in enumerate(self.outputs) if value.name or value.used)
        return max(kept, default=len(self.outputs))

    def operand(self, name: str) -> Any:
        """The attribute (or its default) or the input of that name; None if absent."""
        schema = self.schema
        if name in self.attrs or schema is None:
            return self.attrs.get(name)
        own = schema.own_name(name)
        if own is None:
            return None
        if own in schema.attribute_types:
            return self.attrs.get(own, schema.defaults.get(own))
        return self.optional(schema.inputs.index(own))

    def arg(self, name: str, default: Any = None) -> Any:
        """An attribute or constant input as a Python value, whichever this opset makes it."""
        found = self.operand(name)
        if isinstance(found, Value):
            return plain(found)
        return default if found is None else found

    def __repr__(self) -> str:
        return f"{self.kind}({self.label})"


def plain(value: Value) -> Any:
    """The contents of a constant, or of a shape computation that has only one possible result."""
    if value.const is None and value.sym is not None and dims.is_static(value.sym.flat):
        return value.sym.tolist()
    return value.numpy().tolist()


def _subgraphs(attrs: dict[str, Any]) -> tuple[Graph, ...]:
    found: list[Graph] = []
    for attribute in attrs.values():
        if type(attribute) is Graph:
            found.append(attribute)
        elif type(attribute) is list and attribute and type(attribute[0]) is Graph:
            found += attribute
    return tuple(found)


class Graph:
    """Nodes in an order that they can run in, as a linked list."""

    def __init__(self, model: Model, proto: GraphProto | None = None) -> None:
        self.model = model
        self.proto = proto  # as read: has the name, doc string and metadata
        self.owner: Node | None = None
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.initializers: dict[Value, None] = {}
        self.first: Node | None = None
        self.last: Node | None = None

    def __iter__(self) -> Iterator[Node]:
        """The nodes. It is safe to replace the current one meanwhile."""
        node = self.first
        while node is not None:
            if not node.removed:
                yield node
            node = node.next

    def walk(self) -> Iterator[Node]:
        """The nodes, each followed by those of its subgraphs."""
        for node in self:
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.walk()

    def graphs(self) -> list[Graph]:
        return [self, *(subgraph for node in self.walk() for subgraph in node.subgraphs)]

    def link(self, node: Node, before: Node | None = None) -> None:
        node.prev, node.next = (before.prev if before else self.last), before
        if node.prev:
            node.prev.next = node
        else:
            self.first = node
        if before:
            before.prev = node
        else:
            self.last = node

    def unlink(self, node: Node) -> None:
        # The node keeps its `next`, so that a walk which stands on it can go on.
        if node.prev:
            node.prev.next = node.next
        else:
            self.first = node.next
        if node.next:
            node.next.prev = node.prev
        else:
            self.last = node.prev


class Model:
    """The main graph, and what all its subgraphs share."""

    def __init__(self, proto: ModelProto) -> None:
        self.proto = proto  # as read: has the producer, doc string, metadata and training info
        self.ir_version: int = proto.ir_version
        self.flaws = Flaws()  # that reading it repaired
        self.opsets: dict[str, int] = {}
        self.functions: dict[tuple[str, str, str], FunctionProto] = {}
        self.graph = Graph(self, proto.graph)
        self.names: set[str] = set()  # of values and nodes, past and present
        self.node_ids = itertools.count()
        self.sweep = 0
        self.equal_dims: dict[Dim, Dim] = {}  # equal in every run that succeeds
        self.first_dim_names: dict[str, str] = {}  # of renamed input dims; "" if they had none
        self.dim_sources: dict[Dim, tuple[Value, int]] = {}  # where to read a dim at run time
        self.inferred: dict[Hashable, list[Any]] = {}  # output types by node signature
        # Each runs on a node once its types are inferred, and says if it found anything new.
        self.analyses: tuple[Callable[[Node], bool], ...] = ()
        self.facts: dict[str, dict[Value, Any]] = defaultdict(dict)  # see analysis.py
        self.memo: dict[Hashable, Any] = {}  # for walks upstream; any change to the graph clears it
        self._taken: dict[str, int] = {}

    @property
    def opset(self) -> int:
        return self.opsets.get("", 0)

    def fresh_name(self, wanted: str) -> str:
        name = wanted
        while name in self.names:
            self._taken[wanted] = count = self._taken.get(wanted, 0) + 1
            name = f"{wanted}_{count}"
        self.names.add(name)
        return name
