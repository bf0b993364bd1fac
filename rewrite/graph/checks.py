"""Stop a run on a test of dims. ONNX has no assertion, but no runtime has room for 2^50 numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.editor import Cause, Editor
from onnx_rewrite.graph.model import Graph, Node, Value

FIRST_OPSET = 11  # with Range and CumSum
_TOO_MANY = 2**50
SHARED_DIMS = "dims_of_one_name_differ"
_STOPS = re.compile(rf"({SHARED_DIMS}|_is_over_\d+|_is_too_short)(_\d+)?$")
_AS_GIVEN = "shape_as_given"
Place = tuple[Value, int]  # a tensor and one of its axes


def sizes_at(b: Builder, places: Sequence[Place]) -> Value:
    """As float64, whose contents inference does not follow: it would take the test for granted."""
    shapes: dict[Value, Value] = {}
    starts: dict[Value, int] = {}
    for value in dict.fromkeys(value for value, _ in places):
        starts[value] = sum(earlier.rank for earlier in shapes)
        shapes[value] = b.Cast(b.Shape(value), to="float64")
        for node in b.nodes[-2:]:
            node.name = b.model.fresh_name(f"{value.name}/{_AS_GIVEN}/{node.op}")
    joined = b.Concat(*shapes.values(), axis=0) if len(shapes) > 1 else shapes[places[0][0]]
    return b.Gather(joined, [starts[value] + axis for value, axis in places])


def reads_sizes_as_given(node: Node) -> bool:
    """Whether it is part of a check, so that no tensor with the same dims by name can stand in."""
    return _AS_GIVEN in node.name


def zero_unless(b: Builder, faults: Value, name: str) -> Value:
    """[0], from nodes that fail, at one of that name, if any element of `faults` is true."""
    count = b.ReduceSum(b.cast(faults, "int64"), keepdims=0)
    numbers = b.Range(0, b.cast(count > 0, "int64") * _TOO_MANY + 1, 1)
    b.nodes[-1].name = b.model.fresh_name(name)
    return b.Gather(b.CumSum(numbers, 0), [0])  # no compiler inlines a CumSum


def is_stop(node: Node, name: str = "") -> bool:
    """Whether it is the Range of a check, and has a name that starts so."""
    return node.kind == "Range" and node.name.startswith(name) and bool(_STOPS.search(node.name))


def sizes_compared(stop: Node) -> tuple[Value, Value] | None:
    """For the check of a length, the size that is needed and the one that is given."""
    node = stop if is_stop(stop) and "_is_too_short" in stop.name else None
    while node and not (node.kind == "Greater" and node.x.dtype == "float64"):
        node = next((value.producer for value in node.operands if value.const is None), None)
    return (node.x, node.input(1)) if node else None


def after(b: Builder, zero: Value, value: Value) -> Value:
    """The value, which cannot be computed without `zero`."""
    return b.Squeeze(b.Gather(b.Unsqueeze(value, [0]), zero, axis=0), [0])


def guard_outputs(editor: Editor, make_zero: Callable[[Builder], Value], cause: Cause) -> bool:
    """Let every output need the check: by way of an input where it can, as that stops the run
    early and costs least. False if the model computes no numbers."""
    graph = editor.model.graph
    computed = [v for v in dict.fromkeys(graph.outputs) if v.producer and v.dtype in dtypes.PLAIN]
    if not computed:
        return False
    with Builder(graph).active() as b:
        zero, sources = make_zero(b), _data_sources(graph)

        tested = {node.x for node in b.nodes if node.kind == "Shape"}

        def merit(value: Value) -> tuple[int, bool, int]:
            return sum(value in sources[v] for v in computed), value in tested, -value.rank

        fed = [v for v in graph.inputs if v.dtype in dtypes.PLAIN and v.shape is not None]
        best = max(fed, key=merit, default=None)
        if best is not None and merit(best)[0]:
            readers = [n for n in best.uses if n.graph is graph and n.kind not in ("Shape", "Size")]
            editor.interpose(best, after(b, zero, best), readers, b, cause)
            b.nodes, b.note = [], ""
        for output in (output for output in computed if best not in sources[output]):
            editor.append(output, after(b, zero, output), b, cause)
            b.nodes, b.note = [], ""
    return True


def _data_sources(graph: Graph) -> dict[Value, frozenset[Value]]:
    """For each value, the inputs whose elements it needs in every run."""
    sources = {value: frozenset([value]) for value in graph.inputs}
    for node in graph:
        reads = [] if node.kind in ("Shape", "Size") else node.operands
        reads = reads[:1] if node.kind == "CastLike" else reads
        found = frozenset[Value]().union(*(sources.get(value, ()) for value in reads))
        sources |= dict.fromkeys(node.outputs, found)
    return sources
