"""Relax makes up a symbol for the length of a Range, and for any size that the data decides.

Its fusion moves each group of ops to the place of the group's first op, and takes along the tensors
that the group reads, but not what binds their symbols. So those have to be bound early.
"""

from __future__ import annotations

from contextlib import suppress

from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule, model_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Graph, Node, Unknown, Value
from onnx_rewrite.graph.sizes import Sizes

_LENGTH = "n = Gather(s, zero) r = Range(zero, n, one) y = Add(e, r)"
_NUMBERS = "<int64 zero = {0}, int64 one = {1}>"


class _SizesOfInputs(Sizes):
    def _read(self, dim: Expr) -> Value | None:
        return super()._read(dim) if dim.atom and dim.atom.name else None


def _reads_computed_tensor(size: Value) -> bool:
    todo = [size]
    for value in todo:
        node = value.producer
        if node and node.kind in ("Shape", "Size"):
            if node.x.producer:
                return True
        elif node:
            todo += (operand for operand in node.operands if operand not in todo)
    return False


def _size_by_inputs(editor: Editor, rule: Rule, node: Node, targets: Legality) -> None:
    """Relax reads a Shape without its tensor, which is then free to fuse with the Range's readers.
    So the Range cannot wait for that tensor."""
    b = Builder(node.graph, node)
    sizes, operands = _SizesOfInputs(b), list(node.operands)
    with suppress(Unknown):
        for index, value in enumerate(operands):
            if value.sym is not None and not value.rank and _reads_computed_tensor(value):
                (size,) = value.elements()
                if all(symbol.name for symbol in dims.symbols(size)):
                    rebuilt = b.cast(sizes.scalar(size), value.dtype)
                    if rebuilt.elements() == [size] and not _reads_computed_tensor(rebuilt):
                        operands[index] = rebuilt
    arithmetic = (made for made in b.nodes if made.kind in ("Add", "Sub", "Mul", "Div"))
    if any(defect.kind == "symbolic" for made in arithmetic for defect in targets.defects(made)):
        return  # Relax 0.25 cannot compute with dims
    if operands != node.operands:
        editor.replace(node, b.remake(node, *operands), b, rule)


def _needs_no_tensor(node: Node) -> bool:
    return all(v.symbolic() is not None and not _reads_computed_tensor(v) for v in node.operands)


def _makes_up_dim(node: Node) -> bool:
    if node.kind == "Range":
        return not node.y.static
    return any(dim in (value.shape or ()) for value in node.outputs for dim in value.own_dims)


def _binding_first(graph: Graph) -> list[Node]:
    """Each node that makes up a dim comes as soon as what it needs has been computed."""
    nodes = list(graph)
    turns = {node: -1 for node in nodes if node.kind == "Constant"}
    makers = sorted(filter(_makes_up_dim, nodes), key=_needs_no_tensor, reverse=True)
    for turn, maker in enumerate(makers):
        todo = [maker]
        while todo:
            if (node := todo.pop()) not in turns:
                turns[node] = turn
                readers = (node, *(inner for sub in node.subgraphs for inner in sub.walk()))
                todo += (v.producer for r in readers for v in r.operands if v.producer)
    places = [node for node in nodes if node.kind != "Constant"]
    moved = sorted(places, key=lambda node: turns.get(node, len(nodes)))
    return [] if moved == places else [node for node in nodes if node.kind == "Constant"] + moved


@model_pass(
    "tidy",
    fires=[
        f"(int64[n] x) => (y) {_NUMBERS} {{ e = Neg(x) s = Shape(x) {_LENGTH} }}",
        f"(int64[n] x) => (y) {_NUMBERS} {{ e = Neg(x) s = Shape(e) {_LENGTH} }}",
        "(float step, float end) => (y) <float zero = {0}, float one = {1}> "
        "{ scale = Neg(step) r = Range(zero, end, one) y = Mul(r, scale) }",
    ],
    stays=[
        f"""(int64[n] x) => (y) {_NUMBERS} {{
          s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) y = Neg(r) }}"""
    ],
)
def bind_dims_first(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Relax's fusion may put the use of a size before the Range or NonZero that decides it, and
    then cannot compile. Move those ahead of all nodes that they do not need."""
    if not targets.symbolic_importers:
        return
    for node in list(editor.model.graph):
        if node.kind == "Range" and not node.y.static and not node.removed:
            _size_by_inputs(editor, rule, node, targets)
    for graph in editor.model.graph.graphs():
        if order := _binding_first(graph):
            for node in order:
                graph.unlink(node)
                graph.link(node)
            editor.log(rule, "the nodes that decide a size come first")
