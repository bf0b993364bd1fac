"""Questions about branches and loop bodies, which inference, passes and targets all ask."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value

INDEXING_OPS = frozenset({
    "Gather", "GatherElements", "GatherND", "ReverseSequence", "Scatter", "ScatterElements",
    "ScatterND",
})  # fmt: skip
_MOST_READ = 1 << 20  # bytes of a constant


def dependents(value: Value, admits: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """The nodes that read it, then those that read theirs, and so on, as far as `admits` lets."""
    todo, seen = list(value.uses), set(value.uses)
    for node in filter(admits, todo):
        yield node
        for user in (user for made in node.outputs for user in made.uses):
            if user not in seen:
                seen.add(user)
                todo.append(user)


def truth(condition: Value | None) -> bool | None:
    """The one element of a condition, where it is known. An absent one is true."""
    if condition is None:
        return True
    item = _only_element(condition)
    return bool(item) if isinstance(item, int) else None


def _only_element(value: Value | None) -> Any:
    sym = None if value is None else value.symbolic()
    return sym.flat[0] if sym is not None and sym.size == 1 else None


def trip_limit(loop: Node) -> Dim | None:
    """The most iterations that a Loop makes, where its first input tells."""
    item = _only_element(loop.optional(0))
    return None if item is None else dims.maximum(item, 0)


def trip_count(loop: Node) -> Dim | None:
    """How often a Loop runs, where its condition never ends it."""
    first = truth(loop.optional(1))
    if first is False:
        return 0
    return trip_limit(loop) if first and truth(loop.attrs["body"].outputs[0]) else None


def can_trap(node: Node) -> bool:
    """Whether some contents of its second input stop the run: a bad index, a zero divisor."""
    operand = node.optional(1)
    divides = node.kind in ("Div", "Mod") and node.x.dtype in dtypes.INTS
    if operand is None or not (divides or node.kind in INDEXING_OPS):
        return False
    is_small = operand.const is not None and operand.const.nbytes <= _MOST_READ
    contents = operand.numpy() if is_small else operand.sym
    if contents is None or any(item is None for item in contents.flat):
        return True
    if divides:
        return any(dims.same(item, 0) is not False for item in set(contents.ravel().tolist()))
    try:
        return not _in_range(node, contents)
    except (Unknown, IndexError, ValueError):
        return True


def _in_range(node: Node, indices: Any) -> bool:
    if node.kind.endswith("ND"):
        sizes = node.x.dims[node.arg("batch_dims", 0) :]
        columns = [indices[..., i] for i in range(indices.shape[-1])]
    else:
        sizes, columns = (node.x.dims[node.arg("axis", 0)],), [indices]
    return all(
        index in (0, -1) or (dims.at_most(index + 1, size) and dims.at_most(-size, index))
        for column, size in zip(columns, sizes, strict=False)
        for index in set(column.ravel().tolist())
    )


def fails(graph: Graph) -> bool:
    """Whether no run gets through it, as the operands of a node do not fit together."""
    return any(n.error or (n.kind == "If" and all(map(fails, n.subgraphs))) for n in graph)


def from_dims(value: Value) -> bool:
    """Whether it is computed from dynamic dims, in part at least."""
    todo, seen = [value], {value}
    while todo:
        node = todo.pop().producer
        if node is not None and node.kind in ("Shape", "Size"):
            if not node.x.static:
                return True
        elif node is not None:
            # Data flows through larger tensors; a test of dims is made of tiny ones.
            tiny = [v for v in node.operands if v not in seen and len(v.shape or ()) <= 1]
            seen.update(tiny)
            todo += tiny
    return False


def _follows_dims_alone(value: Value) -> bool:
    todo, seen = [value], {value}
    while todo:
        item = todo.pop()
        if item.const is None and not item.made_by("Shape", "Size"):
            if item.producer is None or item.producer.subgraphs:
                return False
            fresh = [operand for operand in item.producer.operands if operand not in seen]
            seen.update(fresh)
            todo += fresh
    return value.const is None


def needs_guard(branch: Graph, condition: Value) -> bool:
    """Whether the condition may be what keeps an index or a divisor of the branch valid. One on
    the data says nothing about those that are computed from dims."""
    traps = [node.input(1) for node in branch.walk() if can_trap(node)]
    return bool(traps) and (from_dims(condition) or not all(map(_follows_dims_alone, traps)))


def tensors(graph: Graph) -> list[Value]:
    """All that a subgraph reads or makes."""
    read = (value for node in graph.walk() for value in (*node.operands, *node.outputs))
    return list(dict.fromkeys([*graph.inputs, *read, *graph.outputs]))


def loose_inputs(node: Node) -> list[Value]:
    """Inputs of the model that a loop body reads, or both branches, and the node itself does not.
    An importer may make a variable of its own for each subgraph that is first to read one."""
    first, *others = map(tensors, node.subgraphs)
    inputs = set(node.graph.model.graph.inputs).difference(node.operands).intersection(*others)
    return [value for value in first if value in inputs]


def is_padded_selection(rows: Value) -> bool:
    """Whether the rows that a NonMaxSuppression selects are read only column by column, and each
    column only through a Gather from it and its padding."""

    def only(value: Value, kind: str, axis: int) -> list[Value]:
        users = [user for user in value.uses if user.kind != "Shape"]
        fits = all(u.kind == kind and u.x is value and u.arg("axis") == axis for u in users)
        return [user.y for user in users] if fits and not value.is_output else []

    columns = only(rows, "Gather", 1)
    joined = [only(column, "Concat", 0) for column in columns]
    return bool(columns) and all(
        each and all(only(value, "Gather", 0) for value in each) for each in joined
    )


def is_anchor(y: Value) -> bool:
    """Whether it hands an input of the model on to a subgraph."""
    is_input = y.producer is not None and y.producer.x in y.graph.model.graph.inputs
    return is_input and any(node.graph is not y.graph for node in y.uses)
