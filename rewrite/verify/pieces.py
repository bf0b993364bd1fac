"""Write any part of a model as a model of its own, for a runtime to load by path.

A piece is written from the working graph, so its nodes are sorted and its opsets imported, and it
has no declared type but those of its inputs. That lets onnxruntime load what it would refuse for
no good reason. Weights lie beside the pieces and are written once, so size is no limit.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Model, Node, Value
from onnx_rewrite.graph.protos import GraphProto, ModelProto, NodeProto, ValueInfoProto
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.graph.writer import write_node
from onnx_rewrite.verify.scratch import Scratch


def with_inner(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in node.subgraphs:
            yield from graph.walk()


def subgraphs(proto: NodeProto) -> list[GraphProto]:
    return [g for a in proto.attribute for g in ([a.g] if a.HasField("g") else a.graphs)]


def reads(node: Node) -> list[Value]:
    """The node's operands, and what its subgraphs take from around it."""
    return [v for inner in with_inner([node]) for v in inner.operands if v.graph is node.graph]


class Parts:
    """A model's main graph, to be asked what depends on what."""

    def __init__(self, model: Model) -> None:
        self.model = model
        graph = model.graph
        self.nodes = list(graph)
        self.outputs = list(dict.fromkeys(value.name for value in graph.outputs))
        made = (value for node in self.nodes for value in node.outputs if value.name)
        self.values = {value.name: value for value in (*graph.inputs, *graph.initializers, *made)}
        self._places = {node: place for place, node in enumerate(self.nodes)}

    def cone(self, names: Iterable[str], given: Collection[str] = ()) -> list[Node]:
        """The nodes that compute these values, back to the inputs and to what is given."""
        found: set[Node] = set()
        todo = [self.values[name] for name in names]
        while todo:
            node = todo.pop().producer
            if node is not None and node not in found:
                found.add(node)
                todo += (value for value in reads(node) if value.name not in given)
        return self.ordered(found)

    def ordered(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._places.__getitem__)

    def downstream(self, sources: Collection[Node], given: Collection[str] = ()) -> set[str]:
        """The values that these nodes make, and all that depend on those that are not given."""
        reached: set[str] = set()
        for node in self.nodes if sources else ():
            if node in sources or any(
                v.name in reached and v.name not in given for v in reads(node)
            ):
                reached.update(value.name for value in node.outputs if value.name)
        return reached

    def frontier(self, count: int) -> list[Value]:
        """What the first nodes hand on to the rest, or to nobody."""
        first = self.nodes[:count]
        consumed = {value for node in first for value in reads(node)}
        later = {value for node in self.nodes[count:] for value in reads(node)}
        made = (value for node in first for value in node.outputs if value.name and value.used)
        return [v for v in made if v.is_output or v in later or v not in consumed]


def computed(nodes: Iterable[Node]) -> list[str]:
    """The names of what these nodes work out for somebody."""
    return [v.name for node in nodes for v in node.outputs if v.used and v.const is None]


def piece(
    parts: Parts,
    nodes: Sequence[Node],
    outputs: Sequence[str],
    inputs: Sequence[ValueInfoProto],
    folder: Scratch,
) -> ModelProto:
    """A model of these nodes. If a node makes one of `inputs`, its readers get the input, and
    only the model's output has what the node made."""
    model = parts.model
    proto = ModelProto(ir_version=min(max(model.ir_version, 4), 10))
    for domain, version in model.opsets.items():
        proto.opset_import.add(domain=domain, version=version)
    proto.functions.extend(model.functions.values())
    graph = proto.graph
    graph.name = "piece"
    graph.input.extend(inputs)
    given, aside = {info.name for info in inputs}, {}
    for node in nodes:
        write_node(node, written := graph.node.add(), folder.place)
        for index, name in enumerate(written.output):
            if name in given:
                written.output[index] = aside[name] = _unused(f"{name}/computed", model)
    _name_uniquely(graph.node)
    needed = [*(value for node in nodes for value in reads(node)), *map(parts.values.get, outputs)]
    for value in dict.fromkeys(needed):
        if value and value.producer is None and (weight := value.const or value.default):
            weight.describe(slot := graph.initializer.add(name=value.name))
            folder.place(weight, slot)
    for name in outputs:
        graph.output.add(name=aside.get(name, name))
    return proto


def _unused(name: str, model: Model) -> str:
    while name in model.names:
        name += "_"
    return name


def _name_uniquely(nodes: Iterable[Any]) -> None:
    """onnxruntime refuses two nodes of one name."""
    seen: set[str] = set()
    for node in nodes:
        if node.name in seen:
            node.ClearField("name")
        seen.add(node.name)


def declare(name: str, dtype: str, shape: Iterable[int | str | None] | None) -> ValueInfoProto:
    info = ValueInfoProto(name=name)
    described = info.type.tensor_type
    described.elem_type = dtypes.CODES["string" if dtype == "object" else dtype]
    if shape is not None:
        described.shape.SetInParent()
    for dim in shape or ():
        slot = described.shape.dim.add()
        if isinstance(dim, int):
            slot.dim_value = dim
        elif dim:
            slot.dim_param = dim
    return info


def declare_like(values: Mapping[Value, Array]) -> list[ValueInfoProto]:
    """The types of these arrays, with the dims left dynamic that are dynamic in the model."""
    symbols: dict[Dim, str] = {}
    infos = []
    for value, array in values.items():
        known = value.shape if value.shape and len(value.shape) == array.ndim else array.shape
        shape = [
            size if isinstance(dim, int) else symbols.setdefault(dim, f"d{len(symbols)}")
            for dim, size in zip(known, array.shape, strict=True)
        ]
        infos.append(declare(value.name, array.dtype.name, shape))
    return infos
