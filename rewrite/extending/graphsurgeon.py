"""A user's pass as a function on a GraphSurgeon graph."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, overload

from onnx_rewrite.base.errors import RuleError, UsageError
from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.outside import run_tool
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.extending import foreign_code
from onnx_rewrite.graph import tensor
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.protos import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto
from onnx_rewrite.graph.skeleton import Shelf

Function = Callable[[Any], Any]
Place = tuple[str, ...]
_FRAMES_PER_NODE = 4
_BYTES_PER_FRAME = 1024


@overload
def graphsurgeon_pass(function: Function, /, *, exactness: str = ...) -> Rule: ...
@overload
def graphsurgeon_pass(
    *, exactness: str = ..., fires: Sequence[str] = ..., stays: Sequence[str] = ...
) -> Callable[[Function], Rule]: ...
def graphsurgeon_pass(
    function: Function | None = None,
    /,
    *,
    exactness: str = "close",
    fires: Sequence[str] = (),
    stays: Sequence[str] = (),
) -> Rule | Callable[[Function], Rule]:
    """Make a pass of `function(graph)`, which changes a GraphSurgeon graph or gives a new one."""

    def decorate(function: Function) -> Rule:
        def run(editor: Editor, rule: Rule, targets: Legality) -> None:
            run_tool(editor, rule, targets, functools.partial(_round_trip, function))

        return Rule(
            **foreign_code.described(function),
            exactness=exactness,
            stage="prepare",
            run=run,
            fires=fires,
            stays=stays,
        )

    return decorate if function is None else decorate(function)


def _round_trip(function: Function, model: ModelProto, shelf: Shelf) -> ModelProto:
    name = foreign_code.described(function)["name"]
    try:
        import onnx_graphsurgeon as gs
    except ImportError as error:
        advice = "needs `pip install onnx-graphsurgeon`"
        raise UsageError(f"the pass {name!r} {advice} ({error})") from None
    del model.functions[:]  # GraphSurgeon would not bring them back whole; ours stay as they are
    hidden = {_identity(node): _take_unsupported(node) for node in _nodes(model.graph)}

    defined_in = {place: {t.name for t in g.initializer} for place, g in _graphs(model.graph)}

    def work() -> ModelProto:
        graph = gs.import_onnx(model)
        made = function(graph)
        if made is not None and not isinstance(made, gs.Graph):
            raise TypeError(f"it gave a {type(made).__name__}, not a Graph or None")
        graph = (graph if made is None else made).copy()
        _shelve_weights(gs, graph, shelf)
        exported: ModelProto = gs.export_onnx(graph, do_type_check=False)
        return exported

    try:
        result = _with_deep_stack(work, len(hidden) * _FRAMES_PER_NODE)
    except (RuleError, MemoryError):
        raise
    except Exception as error:
        raise foreign_code.failure(function, error) from error
    result.ir_version = model.ir_version  # GraphSurgeon may stamp the newest that onnx knows
    _restore_weights(result.graph, defined_in, {})
    for node in _nodes(result.graph):
        present = {attribute.name for attribute in node.attribute}
        node.attribute.extend(a for a in hidden.get(_identity(node), ()) if a.name not in present)
    return result


def _children(graph: GraphProto) -> Iterator[tuple[Place, GraphProto]]:
    for node in graph.node:
        yield from (((*_identity(node), a.name), a.g) for a in node.attribute if a.HasField("g"))


def _graphs(graph: GraphProto, place: Place = ()) -> Iterator[tuple[Place, GraphProto]]:
    yield place, graph
    for inner, child in _children(graph):
        yield from _graphs(child, inner)


def _nodes(graph: GraphProto) -> Iterator[NodeProto]:
    return (node for _, each in _graphs(graph) for node in each.node)


def _restore_weights(
    graph: GraphProto,
    defined_in: dict[Place, set[str]],
    outer: dict[str, GraphProto],
    place: Place = (),
) -> None:
    """GraphSurgeon puts a copy of a weight in each subgraph that reads it."""
    own = defined_in.get(place, set())
    for index, weight in reversed(list(enumerate(graph.initializer))):
        if weight.name in outer and weight.name not in own:
            weights = outer[weight.name].initializer
            if all(other.name != weight.name for other in weights):
                weights.append(weight)
            del graph.initializer[index]
    computed = {name for node in graph.node for name in node.output}
    visible = outer | dict.fromkeys(own - computed, graph)
    for inner, child in _children(graph):
        _restore_weights(child, defined_in, visible, inner)


def _identity(node: NodeProto) -> Place:
    return node.op_type, node.name or " ".join(node.output)


def _take_unsupported(node: NodeProto) -> list[AttributeProto]:
    """Remove the attributes that GraphSurgeon skips or cannot write back, such as an empty list."""
    plain = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.TENSOR, AttributeProto.GRAPH)
    taken = []
    for index, attribute in reversed(list(enumerate(node.attribute))):
        texts = [attribute.s] if attribute.type == AttributeProto.STRING else attribute.strings
        is_text = texts and all(item.decode(errors="ignore").encode() == item for item in texts)
        if not (attribute.type in plain or attribute.ints or attribute.floats or is_text):
            taken.append(AttributeProto.FromString(attribute.SerializeToString()))
            del node.attribute[index]
    return taken


def _shelve_weights(gs: Any, graph: Any, shelf: Shelf) -> None:
    """GraphSurgeon's exporter fails past 2 GB, and on int4 and strings once they have been read."""
    from onnx import numpy_helper

    lazy = gs.ir.tensor.LazyValues
    for each in (graph, *graph.subgraphs(recursive=True)):
        for constant in each.tensors().values():
            if not isinstance(constant, gs.Constant) or constant.export_dtype != constant.dtype:
                continue
            held = constant._values
            if isinstance(held, gs.ir.tensor.SparseValues):
                continue
            proto = held.tensor if isinstance(held, lazy) else numpy_helper.from_array(held)
            if not proto.external_data and tensor.byte_count(proto) > tensor.SMALL_BYTES:
                weight, proto = tensor.from_proto(proto), TensorProto()
                weight.describe(proto)
                weight.proto = None
                shelf.place(weight, proto)
            constant.values = lazy(proto)


def _with_deep_stack(work: Callable[[], ModelProto], frames: int) -> ModelProto:
    """`toposort` recurses once for each node of a chain."""
    limit = sys.getrecursionlimit()
    if frames < limit // 2:
        return work()
    outcome: Future[ModelProto] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    stack = threading.stack_size((16 + ((limit + frames) * _BYTES_PER_FRAME >> 20)) << 20)
    sys.setrecursionlimit(limit + frames)
    try:
        threading.Thread(target=run, daemon=True).start()
        return outcome.result()
    finally:
        threading.stack_size(stack)
        sys.setrecursionlimit(limit)
