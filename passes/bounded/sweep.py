"""Pad the sizes that depend on the data, from the ops that make them to the model's outputs."""

from __future__ import annotations

from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.opsets import LEAST_RAISE, raise_opset
from onnx_rewrite.engine.rule import Rule, Site, model_pass
from onnx_rewrite.graph import dims, flow
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.emit import NeedsOpset
from onnx_rewrite.graph.infer import infer
from onnx_rewrite.graph.infer.common import partial
from onnx_rewrite.graph.infer.tensors import REDUCTIONS
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value
from onnx_rewrite.graph.sizes import note_sources
from onnx_rewrite.passes.bounded import indexing, selection, suppression, true_sizes  # noqa: F401
from onnx_rewrite.passes.parts.padded import LOWERINGS, Padder, is_read

_SOURCES = ("NonZero", "Compress", "NonMaxSuppression")
_SHAPED_BY_OPERAND = ("ConstantOfShape", "Expand", "Range", "Slice", "Tile")
_SUMMING = frozenset({*REDUCTIONS.split(), "MatMul"})
_MASKED = """<float floor = {0.1}, int64[1] zero = {0}, int64[1] most = {3}> {
  mask = Greater(scores, floor) found = NonZero(mask) index = Squeeze(found, zero)
  some = Gather(scores, index)"""


@model_pass(
    "tidy",
    "close",
    fires=[
        f"""(float[6] scores) => (best, where) {_MASKED}
          count = Shape(some) k = Min(count, most) best, where = TopK(some, k) }}""",
        """(float[1,6,4] boxes, float[1,2,6] scores, int64[1] limit) => (y) <float overlap = {0.3}>
          { y = NonMaxSuppression(boxes, scores, limit, overlap) }""",
        """(float[2] x) => (y) <int64 trips = {4}, bool go = {1}, float top = {0.5}> {
          y = Loop(trips, go, x) <body = step (int64 i, bool more, float[a] all)
            => (bool again, float[b] longer) {
            sum = ReduceSum(all) longer = Concat<axis = 0>(all, sum)
            most = ReduceMax<keepdims = 0>(sum) again = Less(most, top) }> }""",
    ],
    stays=[f"(float[6] scores) => (y) {_MASKED} y = Neg(some) }}"],
)
def pad_data_dependent_sizes(editor: Editor, rule: Rule, targets: Legality) -> None:
    """TVM needs static shapes for most ops behind a NonZero, a Compress, a TopK, a
    NonMaxSuppression or a Loop that stops early. Keep such a tensor at the largest size that it can
    have, beside a count of its real elements, and cut it to that count as it leaves the model."""
    model = editor.model
    if not _is_needed(model.graph, targets):
        return
    if model.opset < LEAST_RAISE and not raise_opset(editor, LEAST_RAISE, rule.name):
        return
    nodes = list(model.graph)
    p = Padder(Site(nodes[0], targets, {}), _wants)
    model.sweep += 1
    for value in model.graph.inputs:
        note_sources(value)
    for node in nodes:
        if node.removed:
            continue
        infer(node)
        added = None
        if true_sizes.stays(p, node):
            p.at_true_size.update(y for y in node.outputs if y.shape and p.depends(y.dims[0]))
        elif true_sizes.unpadded(p, node) or _wants(p, node):
            added = _replaced(editor, rule, p, node)
        for each in [node] if added is None else added:
            each.passed = model.sweep
            for value in each.outputs:
                if value.const is None and value not in p.padded:
                    note_sources(value)
    for node in model.graph.walk():
        node.stale, node.pending = True, max(node.pending, 1)
    for node in model.graph:
        infer(node)
        targets.note(node)
        node.stale = True


def _replaced(editor: Editor, rule: Rule, p: Padder, node: Node) -> list[Node] | None:
    """A reader that takes no padded tensor gets the trimmed one, so declining is always safe."""
    p.b = Site(node, p.b.targets, p.b.memory)
    try:
        with p.b.active(), true_sizes.padding_again(p, node):
            padded = p.lower(node)
            results = [p.trimmed(result) for result in padded]
    except (Unknown, NeedsOpset):
        return None
    for old, new, result in zip(node.outputs, results, padded, strict=False):
        if new.const is None and new.producer in p.b.nodes:
            # Equal sizes keep one symbol, until the sweep is over.
            new.shape, new.sym = old.shape, old.sym
        if result.axes:
            p.padded[new] = result
    return editor.replace(node, results, p.b, rule)


def _wants(p: Padder, node: Node) -> bool:
    if any(p[value].axes for value in node.operands):
        return True
    if node.subgraphs:
        if any(value in p.padded for graph in node.subgraphs for value in flow.tensors(graph)):
            return True
        inner = (each for graph in node.subgraphs for each in graph.walk())
        is_nested = node.kind == "Loop" and p.taken is not None
        return is_nested or _is_open(node) or any(_wants(p, each) for each in inner)
    if node.kind == "NonMaxSuppression":
        return not flow.is_padded_selection(node.y)
    if node.kind == "TopK":
        return not isinstance(node.y.dims[node.arg("axis")] if node.y.shape else None, int)
    if node.kind in _SHAPED_BY_OPERAND:
        shapes = node.operands[node.kind not in ("ConstantOfShape", "Range") :]
        held = [item for value in shapes if value.sym is not None for item in partial(value)]
        return any(map(p.depends, held))
    return node.kind in _SOURCES


def _is_open(node: Node) -> bool:
    """Whether the path taken through an If or a Loop decides the size of a result."""
    if node.kind == "If":
        pairs = zip(*(branch.outputs for branch in node.subgraphs), strict=False)
        return any(a.static and b.static and a.shape != b.shape for a, b in pairs)
    if node.kind != "Loop" or isinstance(flow.trip_count(node), int):
        return False
    return any(is_read(value) and not value.static for value in node.outputs)


def _is_needed(graph: Graph, targets: Legality) -> bool:
    """Padding costs work at the bound, so a model that TVM takes as it is stays as it is."""
    made: set[dims.Atom] = set()  # the sizes that depend on the data
    for node in graph.walk() if targets else ():
        if node.kind in _SOURCES:
            made.update(atom for dim in node.y.own_dims for atom in dims.symbols(dim))
        if _gains(node, made, targets):
            return True
    return False


def _gains(node: Node, made: set[dims.Atom], targets: Legality) -> bool:
    if node.kind == "NonMaxSuppression":
        is_plain = targets.have_op(node) and _is_plain_suppression(node, made)
        return not flow.is_padded_selection(node.y) and not is_plain
    has_open_k = node.kind == "TopK" and any(k.const is None for k in node.operands[1:])
    if has_open_k or _is_open(node):
        return bool(targets.defects(node))
    if node.kind not in LOWERINGS or not _has([*node.operands, *node.outputs], made):
        return False
    if node.kind in _SUMMING:  # Relax leaves the result unset where nothing was found
        return True
    return any(node.subgraphs or d.kind in ("const", "dynamic") for d in targets.defects(node))


def _is_plain_suppression(node: Node, made: set[dims.Atom]) -> bool:
    """Whether it ends the model, and has limits that TVM takes."""
    if node.y.uses or node.graph.owner or _has(node.operands, made):
        return False
    limit, overlap = node.optional(2), node.optional(3)
    is_constant = all(value is None or value.const is not None for value in (limit, overlap))
    return is_constant and not (overlap and overlap.numpy() >= 1)


def _has(values: list[Value], atoms: set[dims.Atom]) -> bool:
    every = (dim for value in values for dim in value.shape or ())
    return bool(atoms) and any(not atoms.isdisjoint(dims.symbols(dim)) for dim in every)
