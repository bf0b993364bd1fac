"""A function of one byte has 256 answers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import evaluate
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.passes.select import levels
from onnx_rewrite.passes.select.levels import WHOLE_NUMBERS, Grid

_ELEMENTWISE = """
    Abs Add Celu Clip Div Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu Log Max Min Mish Mul Neg
    PRelu Pow Reciprocal Relu Selu Sigmoid Softplus Softsign Sqrt Sub Tanh
""".split()  # noqa: SIM905
_MOST_NODES = 24


def _table_of(x: Value) -> tuple[Array, Value] | None:
    """If this rule has made it: the table, and the bytes that are looked up."""
    node = x.made_by("Gather")
    cast = node.input(1).made_by("Cast") if node else None
    if not node or not cast or node.x.const is None or node.x.shape != (256,):
        return None
    return (node.x.numpy(), cast.x) if cast.x.dtype == "uint8" else None


def _is_constant(x: Value) -> bool:
    node = x.made_by("DequantizeLinear")
    return (node.x if node else x).const is not None


class _Function:
    """Values of the graph for each byte of the one tensor that they depend on."""

    def __init__(self, b: Site, result: Value) -> None:
        self.b, self.rank = b, result.rank
        self.source: Value | None = None
        self.grid: Grid | None = None  # of the source, where it is dequantised
        self.nodes: list[Node] = []
        self._visit(result)

    def _visit(self, x: Value) -> None:
        if _is_constant(x):
            if any(dim != 1 for dim in x.dims):
                raise Unknown("a constant has several elements")
        elif node := x.made_by("DequantizeLinear"):
            self.grid, looked_up = Grid.of_node(node), _table_of(node.x)
            source = looked_up[1] if looked_up else node.x
            if self.source not in (None, source) or source.rank != self.rank:
                raise Unknown("it depends on several tensors")
            self.source = source
        elif (node := x.made_by(*_ELEMENTWISE)) is None or len(self.nodes) > _MOST_NODES:
            raise Unknown(f"{x.name!r} is no function of bytes")
        elif node not in self.nodes:
            self.nodes.append(node)
            for operand in node.operands:
                self._visit(operand)

    def values(self, x: Value, known: dict[Value, Array]) -> Array:
        if x not in known:
            known[x] = self._computed(x, known)
        return known[x]

    def _computed(self, x: Value, known: dict[Value, Array]) -> Array:
        node = x.producer
        if node is None or _is_constant(x):
            return levels.constant(self.b, x).reshape(())
        if node.op == "DequantizeLinear":
            looked_up = _table_of(node.x)
            every = looked_up[0] if looked_up else np.arange(256).astype(node.x.dtype)
            return Grid.of_node(node).numbers(every)
        operands = [each and self.b.const(self.values(each, known)) for each in node.inputs]
        made = self.b.remake(node, *operands)[0].producer
        if made is None or (folded := evaluate.fold(made, copy_shared=True)) is None:
            raise Unknown(f"onnxruntime cannot compute {node.op}")
        return folded[0].numpy()


def _is_line(function: _Function, table: Array, grid: Grid) -> bool:
    """Whether one factor and two bounds give the same, which costs less than a lookup."""
    source, given = function.source, function.grid
    if source is None or given is None or {node.op for node in function.nodes} - {"Relu", "Clip"}:
        return False
    line = replace(given, scale=np.asarray(given.scale / grid.scale))
    numbers = line.numbers(np.arange(256).astype(source.dtype))
    rounded = replace(grid, scale=WHOLE_NUMBERS.scale).levels(numbers)
    return np.array_equal(rounded.clip(table.min(), table.max()), table)


@node_pass(
    "QuantizeLinear",
    exactness="close",
    fires=[
        """target relax-fast (uint8[n,3] q) => (y)
          <float s = {0.05}, uint8 z = {100}, float t = {0.03}, uint8 o = {9}> {
          x = DequantizeLinear(q, s, z) g = Sigmoid(x) m = Mul(x, g)
          y = QuantizeLinear(m, t, o) }"""
    ],
    stays=[
        """target relax-fast (uint8[n,3] q) => (y) <float s = {0.05}, float[3] c = {1, 2, 3}> {
          x = DequantizeLinear(q, s) a = Add(x, c) g = Tanh(a) y = QuantizeLinear(g, s) }"""
    ],
)
def select_byte_table(b: Site, node: Node) -> Value:
    """Elementwise ops from one tensor of bytes to another are a lookup in a table of 256."""
    levels.require_our_kernels(b)
    grid, function = Grid.of_node(node), _Function(b, node.x)
    source = function.source
    if source is None or source.dtype != "uint8" or levels.unsigned_source(node.y):
        raise Unknown("it is no function of unsigned bytes, or only changes their sign")
    if any(each.y.is_output for each in function.nodes):
        raise Unknown("the floats are needed too")
    table = grid.levels(function.values(node.x, {}))
    if _is_line(function, table, grid):
        raise Unknown("it is only a change of scale")
    return b.Gather(b.const(table), b.cast(source, "int32"))
