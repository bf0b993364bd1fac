"""Take over what an outside tool made of the whole model, and work out its trace.

Such tools drop doc strings and metadata and say nothing of what they did. Whatever is still there
by name gets its notes back, and the nodes that differ become steps.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.base.records import Step
from onnx_rewrite.graph import interface
from onnx_rewrite.graph.editor import Cause, Editor, record
from onnx_rewrite.graph.model import Graph, Model, Node, Value
from onnx_rewrite.graph.protos import AttributeProto, ValueInfoProto
from onnx_rewrite.graph.tensor import Tensor


def transplant(editor: Editor, other: Model, cause: Cause) -> None:
    """`other` is freshly read, and is used up. Raises ModelError if it breaks the interface."""
    model = editor.model
    _restore_weight_inputs(model.graph, other.graph)
    if change := _interface_change(model.graph, other.graph):
        if cause.exactness != "requested":
            raise ModelError(f"{change}, which takes exactness='requested'")
        editor.log(cause, change)
    if model.opset != other.opset:
        editor.log(cause, f"opset {model.opset} to {other.opset}")
    changed = _restore_values(model, other, keep_interface=not change)
    removed, added = _restore_nodes(model, other)
    empty = {value.name for value in model.graph.inputs if 0 in (value.shape or ())}
    other.graph.proto = model.graph.proto
    for graph in other.graph.graphs():
        graph.model = model
    model.graph = other.graph
    model.names |= other.names
    model.opsets |= other.opsets
    model.functions = other.functions | model.functions
    model.ir_version = max(model.ir_version, other.ir_version)
    for node in added:
        model.opsets.setdefault(node.domain, 1)
    model.dim_sources.clear()
    model.equal_dims.clear()
    interface.type_inputs(model, frozenset(v for v in model.graph.inputs if v.name in empty))
    editor.growth += len(added) - len(removed)
    editor.steps += (_step(cause, *edit) for edit in _edits(removed, added))
    if changed:
        editor.log(cause, f"changed weights: {text.listing(changed)}")


def _restore_weight_inputs(old: Graph, new: Graph) -> None:
    """An initializer that was an input too stays one; it is for a traced step to freeze it."""
    weights = {value.name: value for value in new.initializers}
    for index, before in enumerate(old.inputs):
        if before.default is not None and (value := weights.get(before.name)):
            del new.initializers[value]
            value.default, value.const, value.info = value.const, None, before.info
            new.inputs.insert(index, value)


def _interface_change(old: Graph, new: Graph) -> str:
    for side in ("inputs", "outputs"):
        before, after = (
            [value for value in getattr(graph, side) if value.default is None]
            for graph in (old, new)
        )
        if [value.name for value in before] != [value.name for value in after]:
            return f"the {side} are now {text.listing(repr(value.name) for value in after)}"
        for was, now in zip(before, after, strict=True):
            dtypes = [v.info.type.tensor_type.elem_type if v.info else 0 for v in (was, now)]
            if all(dtypes) and dtypes[0] != dtypes[1]:
                return f"{now.name!r} has another dtype"
            if side == "inputs" and _sizes(was) != _sizes(now):
                return f"{now.name!r} has another shape"
    return ""


def _sizes(value: Value) -> list[int]:
    return [max(slot.dim_value, 0) for slot in interface.slots(value)]


def _values(model: Model) -> Iterator[Value]:
    for graph in model.graph.graphs():
        yield from (*graph.inputs, *graph.initializers)
        yield from (value for node in graph for value in node.outputs if value.name)


def _restore_values(model: Model, other: Model, keep_interface: bool) -> list[str]:
    """Gives the names of the weights whose contents changed."""
    # Sibling subgraphs may use one name each for a value of their own.
    known = {(_place(value.graph), value.name): value for value in _values(model)}
    changed = []
    for value in _values(other):
        old = known.get((_place(value.graph), value.name))
        is_port = value.is_output or (value.producer is None and value.const is None)
        is_foreign = value.producer is not None and value.producer.schema is None
        if is_port and keep_interface and value.graph.owner is None and old and old.info:
            value.info = old.info
        else:  # the tool's types count only where we cannot infer our own
            value.info = _merged(old, value.info if is_port or is_foreign else None)
        slot = "const" if value.default is None else "default"
        before, after = getattr(old, slot, None), getattr(value, slot)
        if before is None or after is None or value.producer is not None:
            continue
        if _content(before) == _content(after):
            setattr(value, slot, before)  # which may still lie in its file
        else:
            changed.append(value.name)
            if before.documented and after.dtype != "string":
                after.proto = before.proto
    return changed


def _place(graph: Graph) -> tuple[str, ...]:
    owner = graph.owner
    if owner is None:
        return ()
    return (owner.y.name, *(name for name, content in owner.attrs.items() if content is graph))


def _merged(old: Value | None, typed: ValueInfoProto | None) -> ValueInfoProto | None:
    if old is None or old.info is None:
        return typed
    info = ValueInfoProto()
    info.CopyFrom(old.info)
    if typed is not None:
        info.type.CopyFrom(typed.type)
    return info


def _content(item: Any) -> object:
    """Equal for attributes and tensors that say the same."""
    if isinstance(item, Tensor):
        digest = hashlib.sha1(usedforsecurity=False)
        for chunk in item.chunks():
            digest.update(chunk)
        strings = tuple(item.proto.string_data) if item.proto else ()
        return item.dtype, item.shape, digest.digest(), strings
    if isinstance(item, Graph):  # its nodes are compared one by one
        return tuple(value.name for value in (*item.inputs, *item.outputs))
    if isinstance(item, list):
        return tuple(map(_content, item))
    return item.SerializeToString() if isinstance(item, AttributeProto) else repr(item)


def _key(node: Node) -> object:
    attrs = frozenset((name, _content(item)) for name, item in node.attrs.items())
    return _place(node.graph), record(node)[1:], attrs


def _restore_nodes(model: Model, other: Model) -> tuple[list[Node], list[Node]]:
    """Gives the nodes that went and those that came."""
    left: dict[object, list[Node]] = defaultdict(list)
    for node in model.graph.walk():
        left[_key(node)].append(node)
    protos = {_place(graph): graph.proto for graph in model.graph.graphs()}
    for graph in other.graph.graphs():
        graph.proto = protos.get(_place(graph), graph.proto)
    added = []
    for node in other.graph.walk():
        if twins := left.get(_key(node)):
            twin = twins.pop(0)
            node.id, node.proto, node.attrs = twin.id, twin.proto, _own_attrs(twin, node)
            node.origin, node.notes, node.depth = twin.origin, twin.notes, twin.depth
        else:
            node.id = next(model.node_ids)
            added.append(node)
    removed = sorted((node for twins in left.values() for node in twins), key=lambda n: n.id)
    by_name = {node.name: node for node in removed if node.name}
    by_output = {value.name: node for node in removed for value in node.outputs if value.name}
    for node in added:
        if was := by_name.get(node.name) or by_output.get(node.y.name if node.outputs else ""):
            node.origin = was.origin or was
            node.notes = (*filter(None, [was.proto]), *was.notes)
    return removed, added


def _own_attrs(twin: Node, node: Node) -> dict[str, Any]:
    """As they were, in order and with the notes of tensors, but for the subgraphs."""
    return {name: node.attrs[name] for name in twin.attrs} if node.subgraphs else twin.attrs


def _edits(removed: list[Node], added: list[Node]) -> list[tuple[list[Node], list[Node]]]:
    """Split the difference into parts that share no changed value, to keep provenance local."""
    nodes = [*removed, *added]
    touching: dict[str, list[Node]] = defaultdict(list)
    made = {value.name for node in nodes for value in node.outputs if value.name}

    def links(node: Node) -> list[str]:
        return [value.name for value in (*node.operands, *node.outputs) if value.name in made]

    for node in nodes:
        for name in links(node):
            touching[name].append(node)
    part_of: dict[Node, int] = {}
    for number, start in enumerate(nodes):
        todo = [start]
        while todo:
            if (node := todo.pop()) not in part_of:
                part_of[node] = number
                todo += (near for name in links(node) for near in touching.pop(name, ()))
    parts: dict[int, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
    for index, node in enumerate(nodes):
        parts[part_of[node]][index >= len(removed)].append(node)
    return list(parts.values())


def _step(cause: Cause, removed: list[Node], added: list[Node]) -> Step:
    near: set[Node | None] = set()
    for node in () if removed else added:
        near.update(value.producer for value in node.operands)
        near.update(user for value in (*node.operands, *node.outputs) for user in value.uses)
    sources = tuple(sorted(node.id for node in near - set(added) if node))
    records = tuple(map(record, removed)), tuple(map(record, added))
    return Step(cause.name, cause.exactness, *records, "", sources)
