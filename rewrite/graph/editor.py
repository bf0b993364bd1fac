"""The one way to change a graph. It keeps uses, names, the work list and the trace right."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from onnx_rewrite.base.records import NodeRecord, Step
from onnx_rewrite.graph import dims, schema
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.model import Graph, Model, Node, Value

REACH = 6  # how far downstream an edit can make a pattern match
_LONG = 32  # inputs of a node, or outputs of a graph


class Cause(Protocol):
    """The rule behind an edit."""

    @property
    def name(self) -> str: ...

    @property
    def exactness(self) -> str: ...


def record(node: Node) -> NodeRecord:
    inputs = tuple([value.name if value else "" for value in node.inputs])
    return NodeRecord(node.id, node.label, node.kind, inputs, tuple([v.name for v in node.outputs]))


class Editor:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.steps: list[Step] = []
        self.growth = 0  # nodes added, less those removed
        self.consulted: set[dims.Atom] = set()  # the dims that edits have computed with
        self._removed: list[Node] = []
        self._places: dict[Node | Graph, tuple[list[Any], dict[Value, list[int]]]] = {}

    def log(self, cause: Cause, note: str) -> None:
        """Trace a change that is to no node: to an input, a weight or the opset."""
        self.steps.append(Step(cause.name, cause.exactness, (), (), note))

    def replace(
        self, root: Node, results: Sequence[Value | None], b: Builder, cause: Cause
    ) -> list[Node]:
        """Put `results` in the place of the root's outputs. Gives the nodes that were added."""
        pairs = [(old, new) for old, new in zip(root.outputs, results, strict=False) if old.used]
        claimed: set[Value] = set()
        moves = []
        for old, new in pairs:
            if new is None:
                raise ValueError(f"nothing replaces the output {old.name!r}")
            if old.is_output and (new in claimed or not can_be_output(new, root.graph)):
                new = self._own_copy(new, b)
            if old.is_output or not new.name:
                claimed.add(new)
                new.name, new.info = old.name, old.info
            moves.append((old, new))
        added = self._insert(needed(b.nodes, [new for _, new in moves]), root.graph, root, root)
        for old, new in moves:
            self._redirect(old, new)
        self._remove(root)
        self._pass_on_notes(added, moves[0][1].producer if moves else None)
        return self._finish(cause, added, b.note)

    def append(self, old: Value, new: Value, b: Builder, cause: Cause) -> list[Node]:
        """Make `new`, which is built from the output `old`, the output of that name."""
        graph, source = old.graph, old.producer
        if source is None:
            raise ValueError(f"no node produces {old.name!r}")
        new.name, new.info, new.is_output = old.name, old.info, True
        old.name, old.info, old.is_output = self.model.fresh_name(f"{old.name}/raw"), None, False
        graph.outputs = [new if value is old else value for value in graph.outputs]
        added = self._insert(needed(b.nodes, [new]), graph, None, source)
        return self._finish(cause, added, b.note, (source.id,))

    def interpose(
        self, old: Value, new: Value, readers: Sequence[Node], b: Builder, cause: Cause
    ) -> None:
        """Let these nodes read `new`, which is built from inputs alone, in the place of `old`."""
        added = self._insert(needed(b.nodes, [new]), old.graph, old.graph.first, readers[0])
        for node in readers:
            node.inputs = [new if value is old else value for value in node.inputs]
            del old.uses[node]
            self._use(new, node, old.name)
            node.stale, node.pending = True, REACH
        self._finish(cause, added, b.note, tuple(node.id for node in readers))

    def merge(self, old: Value, new: Value, cause: Cause) -> None:
        """Read the constant `new` wherever the equal constant `old` is read."""
        note = "" if old.producer else f"{old.name!r} is the same as {new.name!r}"
        self._redirect(old, new)
        self._release([old])
        self._finish(cause, [], note)

    def as_node(self, value: Value, cause: Cause) -> None:
        """Turn an initializer into a Constant node at the top of its graph."""
        graph = value.graph
        node = Builder(graph).add(
            "", "Constant", [], {"value": value.const}, self._formal("Constant")
        )
        node.outputs, value.producer = [value], node
        del graph.initializers[value]
        readers = tuple(user.id for user in value.uses)
        node.name = self.model.fresh_name(f"{value.name}/Constant")
        self._finish(cause, self._insert([node], graph, graph.first, None), "", readers)

    def as_initializer(self, node: Node, cause: Cause) -> None:
        value = node.y
        node.graph.unlink(node)
        node.removed, value.producer = True, None
        node.graph.initializers[value] = None
        self._removed.append(node)
        self._finish(cause, [], "")

    def remove(self, nodes: Iterable[Node], cause: Cause, note: str = "") -> None:
        """Remove nodes that nothing reads, and all that only they read."""
        for node in nodes:
            if not node.removed:
                self._remove(node)
        self._finish(cause, [], note)

    def _formal(self, op: str) -> schema.Schema | None:
        return schema.find("", op, self.model.opset)

    def _own_copy(self, value: Value, b: Builder) -> Value:
        if value.const is not None and (value.const.nbytes <= 1024 or not value.name):
            return b.add("", "Constant", [], {"value": value.const}, self._formal("Constant")).y
        return b.add("", "Identity", [value], {}, self._formal("Identity")).y

    def _insert(
        self, nodes: list[Node], graph: Graph, before: Node | None, source: Node | None
    ) -> list[Node]:
        added: list[Node] = []
        read: dict[str, list[Value]] = {}  # the source's operands, by the op that makes them
        for value in source.operands if source and nodes else ():
            if value.producer:
                read.setdefault(value.producer.kind, []).append(value)
        for node in nodes:
            graph.link(node, before)
            self._adopt(node, source, read, added)
        return added

    def _adopt(
        self, node: Node, source: Node | None, read: dict[str, list[Value]], added: list[Node]
    ) -> None:
        """Give a new node, and those of its subgraphs, an id, names and uses."""
        model = self.model
        if source is not None:
            # A Conv that takes in the BatchNorm after it still stands for the Conv.
            alike = (value.producer for value in read.get(node.kind, ()) if value.used_once)
            parent = source if node.kind == source.kind else next(filter(None, alike), source)
            node.origin, node.depth = node.origin or parent.origin or parent, source.depth + 1
        stem = node.origin.label if node.origin else node.label
        node.id, node.name = (
            next(model.node_ids),
            node.name or model.fresh_name(f"{stem}/{node.op}"),
        )
        node.stale, node.pending = True, REACH
        if node.domain not in model.opsets:
            model.opsets[node.domain] = node.version or 1
        for value in node.outputs:
            value.name = value.name or model.fresh_name(f"{node.name}_out")
        for value in node.operands:
            self._use(value, node, stem)
        added.append(node)
        for subgraph in node.subgraphs:
            for value in subgraph.inputs:
                value.name = model.fresh_name(f"{node.name}_in")
            for inner in subgraph:
                self._adopt(inner, source, read, added)

    def _use(self, value: Value, node: Node, stem: str) -> None:
        value.uses[node] = None
        if value.producer is None and value.const is not None:
            value.name = value.name or self.model.fresh_name(f"{stem}/constant")
            value.graph.initializers[value] = None

    def _redirect(self, old: Value, new: Value) -> None:
        for user in old.uses:
            user.inputs = self._substituted(user, user.inputs, old, new)
            self._use(new, user, old.name)
            user.stale, user.pending = True, REACH
        old.uses = {}
        if new.producer is not None:  # a rule for it may depend on its readers
            new.producer.pending = max(new.producer.pending, 1)
        if old.is_output:
            old.graph.outputs = self._substituted(old.graph, old.graph.outputs, old, new)
            old.is_output, new.is_output = False, True
            if new.producer is not None:
                new.producer.pending = REACH

    def _substituted(
        self, owner: Node | Graph, values: list[Any], old: Value, new: Value
    ) -> list[Any]:
        """A long list is indexed once and then changed in place, as each item may have its turn."""
        if len(values) < _LONG:
            return [new if value is old else value for value in values]
        indexed, places = self._places.get(owner, ([], {}))
        if indexed is not values or old not in places:
            values, places = list(values), {}
            for place, value in enumerate(values):
                places.setdefault(value, []).append(place)
            self._places[owner] = values, places
        moved = places.pop(old, [])
        for place in moved:
            values[place] = new
        places.setdefault(new, []).extend(moved)
        return values

    def _remove(self, node: Node) -> None:
        self._release(self._detach(node))

    def _detach(self, node: Node) -> list[Value]:
        node.graph.unlink(node)
        read: list[Value] = []
        for gone in (node, *(inner for graph in node.subgraphs for inner in graph.walk())):
            gone.removed = True
            self._removed.append(gone)
            for value in gone.inputs:
                if value is not None:
                    value.uses.pop(gone, None)
                    read.append(value)
        return read

    def _release(self, values: list[Value]) -> None:
        """Drop what has lost its last reader; wake the reader that is now the only one."""
        while values:
            value = values.pop()
            producer = value.producer
            if len(value.uses) == 1:
                next(iter(value.uses)).pending = REACH
            elif value.uses or value.is_output:
                continue
            elif producer is None:
                value.graph.initializers.pop(value, None)
            elif not producer.removed:
                producer.pending = REACH
                if not any(output.used for output in reversed(producer.outputs)):
                    values += self._detach(producer)

    def _pass_on_notes(self, added: list[Node], heir: Node | None) -> None:
        if heir is None or not added or heir not in added:
            return
        for node in self._removed:
            if node.graph is heir.graph and node.kind != "Constant":
                proto = node.proto
                own = (proto,) if proto and (proto.doc_string or proto.metadata_props) else ()
                heir.notes += own + node.notes

    def _finish(
        self, cause: Cause, added: list[Node], note: str, sources: tuple[int, ...] = ()
    ) -> list[Node]:
        for node in (*self._removed, *added):
            for sym in (value.sym for value in node.operands if value.sym is not None):
                sizes = (getattr(item, "top", item) for item in sym.flat)  # also of a `Ratio`
                self.consulted.update(*(dims.symbols(s) for s in sizes if type(s) is dims.Expr))
        removed, self._removed = tuple(map(record, self._removed)), []
        self.growth += len(added) - len(removed)
        self.model.memo.clear()
        step = Step(cause.name, cause.exactness, removed, tuple(map(record, added)), note, sources)
        self.steps.append(step)
        return added


def can_be_output(value: Value, graph: Graph) -> bool:
    """Whether the value can take the name of an output of the graph."""
    return value.producer is not None and value.graph is graph and not value.is_output


def needed(nodes: list[Node], results: Iterable[Value | None]) -> list[Node]:
    """Those of a builder's nodes that the results depend on."""
    wanted, kept = {value.producer for value in results if value}, []
    for node in reversed(nodes):
        if node in wanted:
            kept.append(node)
            for reader in (node, *(inner for graph in node.subgraphs for inner in graph.walk())):
                wanted.update(value.producer for value in reader.inputs if value)
    return kept[::-1]
