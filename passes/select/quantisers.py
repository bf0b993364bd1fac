"""Where a model's QuantizeLinear and DequantizeLinear stand, so that activations stay bytes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.microsoft.foreign_operands import at_default, attributes, required
from onnx_rewrite.passes.select import levels
from onnx_rewrite.passes.select.levels import RESHAPES, WHOLE_NUMBERS, Grid

_GRIDS = "float s = {0.13}, float t = {0.31}, uint8 z = {7}, int8 o = {-3}"
# Each element of the result is one of the first operand's, and all of those are used.
_REARRANGING = ("Transpose", "DepthToSpace", "SpaceToDepth", "Resize", "Pad", *RESHAPES)
_CHOOSING = ("MaxPool", "Slice", "Gather")
# The attributes of the ops that are a plain op between dequantising and quantising.
_WRAPPED: dict[str, dict[str, float]] = {
    "Add": {}, "Mul": {}, "Sigmoid": {}, "LeakyRelu": {"alpha": 0.01}, "GlobalAveragePool": {},
}  # fmt: skip


def _grid(b: Site, node: Node) -> Grid:
    """Of a QuantizeLinear that these rules may change."""
    levels.require_our_kernels(b)
    if node.x.const is not None or levels.unsigned_source(node.y):
        raise Unknown("it quantises a weight, or only changes the sign")
    return Grid.of_node(node)


@node_pass(
    " ".join(f"com.microsoft.QLinear{op}" for op in (*_WRAPPED, "Concat")),
    "convert",
    "close",
    fires=[
        f"""target relax-fast (uint8[n,3] p, uint8[3] q) => (y) <{_GRIDS}> {{
          y = com.microsoft.QLinearAdd(p, s, z, q, t, z, t, z) }}""",
        f"""target relax-fast (uint8[n,3] p, uint8[n,2] q) => (y) <{_GRIDS}> {{
          y = com.microsoft.QLinearConcat<axis = 1>(t, z, p, s, z, q, t, z) }}""",
    ],
)
def unwrap_qlinear_op(b: Site, node: Node) -> Value:
    """One of onnxruntime's ops on bytes is the plain op between DequantizeLinear and
    QuantizeLinear, which is the form that the other rules read."""
    levels.require_our_kernels(b)
    op = node.op.removeprefix("QLinear")
    if op == "Concat":
        how, result = attributes(node, axis=0), 0
        starts = range(2, len(required(node, max(len(node.inputs) // 3, 1) * 3 + 2)), 3)
    else:
        how = {name: node.attrs.get(name, value) for name, value in _WRAPPED[op].items()}
        attributes(node, **how, **at_default(node, channels_last=0))
        result = 6 if op in ("Add", "Mul") else 3
        starts = range(0, result, 3)
    dtype = node.input(starts[0]).dtype

    def grid(index: int) -> Grid:
        return Grid.of(node.input(index), node.optional(index + 1), dtype)

    operands = [grid(i + 1).dequantise(b, node.input(i)) for i in starts]
    return grid(result).quantise(b, b.op(op, *operands, **how))


@node_pass(
    "QLinearMatMul",
    "convert",
    "close",
    fires=[
        f"""target relax-fast (uint8[n,3] x) => (y) <{_GRIDS}, float[2] u = {{0.3, 0.07}},
          int8[2] v = {{0, 0}}, int8[3,2] w = {{1, -20, 3, 90, 5, 6}}> {{
          y = QLinearMatMul(x, s, z, w, u, v, t, z) }}"""
    ],
)
def unwrap_qlinear_matmul(b: Site, node: Node) -> Value:
    """A QLinearMatMul is a MatMul between DequantizeLinear and QuantizeLinear, which is the form
    that the other rules read."""
    levels.require_our_kernels(b)
    x, w = node.x, node.input(3)
    left, result = (
        Grid.of(node.input(i), node.input(i + 1), v.dtype) for i, v in ((1, x), (6, node.y))
    )
    right = Grid.of(node.input(4), node.input(5), w.dtype, 1 if w.rank == 2 else None)
    return result.quantise(b, left.dequantise(b, x) @ right.dequantise(b, w))


@node_pass(
    "QuantizeLinear",
    fires=[
        f"""target relax-fast (float[n,3] x) => (y) <{_GRIDS}> {{
          q = QuantizeLinear(x, s, o) y = DequantizeLinear(q, s, o) }}"""
    ],
    stays=[f"target relax-fast (float[n,3] x) => (y) <{_GRIDS}> {{ y = QuantizeLinear(x, s, o) }}"],
)
def quantise_to_unsigned(b: Site, node: Node) -> Value:
    """Signed activations become unsigned, with a zero point that is 128 higher: x86 multiplies
    unsigned bytes by signed weights."""
    grid = _grid(b, node)
    are_read_as_levels = all(
        user.op == "DequantizeLinear" or user.op.startswith("QLinear") for user in node.y.uses
    )
    if not grid.is_signed or node.y.is_output or not are_read_as_levels:
        raise Unknown("it is unsigned, or its bytes are read as they are")
    unsigned = grid.unsigned().quantise(b, node.x)
    unsigned.name = b.model.fresh_name(node.y.name + levels.UNSIGNED)
    return levels.as_signed(b, unsigned)


@node_pass(
    "DequantizeLinear",
    fires=[
        f"""target relax-fast (uint8[n,3] x) => (y)
          <{_GRIDS}, float one = {{1}}, uint8 middle = {{128}}, int8 zero = {{0}}> {{
          w = DequantizeLinear(x, one, middle) q = QuantizeLinear(w, one, zero)
          y = DequantizeLinear(q, s, o) }}"""
    ],
)
def dequantise_from_unsigned(b: Site, node: Node) -> Value | None:
    """Bytes that have only been made signed are dequantised from the unsigned ones."""
    source = levels.unsigned_source(node.x)
    return source and Grid.of_node(node).unsigned().dequantise(b, source)


@node_pass(
    "QuantizeLinear",
    fires=[
        f"""target relax-fast (uint8[n,3] x) => (y) <{_GRIDS}> {{
          r = DequantizeLinear(x, s, z) q = QuantizeLinear(r, s, z) y = Transpose(q) }}"""
    ],
)
def remove_requantising(b: Site, node: Node) -> Value | None:
    """Dequantising and quantising with the same scale and zero point gives the same bytes."""
    grid, source = _grid(b, node), node.x.made_by("DequantizeLinear")
    if source is None or not grid.is_like(Grid.of_node(source)):
        return None
    every = np.arange(256).astype(source.x.dtype)
    return source.x if np.array_equal(grid.levels(grid.numbers(every)), every) else None


@node_pass(
    "QuantizeLinear",
    fires=[
        f"""target relax-fast (uint8[n,2,6] p, float[n,1,3] r) => (y) <{_GRIDS}> {{
          x = DequantizeLinear(p, s, z) m = MaxPool<kernel_shape = [2], strides = [2]>(x)
          c = Concat<axis = 1>(m, r) y = QuantizeLinear(c, s, z) }}"""
    ],
    stays=[
        f"""target relax-fast (float[n,2,6] x) => (y) <{_GRIDS}> {{
          m = MaxPool<kernel_shape = [2]>(x) y = QuantizeLinear(m, s, z) }}"""
    ],
)
def quantise_before_moving(b: Site, node: Node) -> Value | None:
    """A Concat, a MaxPool, a Transpose or any op that only moves elements works on the bytes."""
    grid, move = _grid(b, node), node.x.made_by("Concat", *_REARRANGING, *_CHOOSING)
    if move is None or not node.x.used_once or move.output_count > 1:
        return None
    if move.op == "Concat":
        return b.remake(move, *(grid.quantise(b, part) for part in move.operands))[0]
    source = move.x.made_by("DequantizeLinear")
    if move.op in _CHOOSING and not (source and grid.is_like(Grid.of_node(source))):
        raise Unknown("there would be more to quantise")
    if move.op == "Resize" and (
        move.arg("mode") != "nearest"
        or move.arg("coordinate_transformation_mode") == "tf_crop_and_resize"
    ):
        raise Unknown("it computes new elements")
    if move.schema is None or node.y.dtype not in move.schema.dtypes_of(move.schema.input_type(0)):
        raise Unknown("the op takes no bytes at this opset")
    if move.op == "Pad":
        fill = grid.levels(np.asarray(move.arg("constant_value", 0), "float32")).reshape(())
        return b.remake(move, grid.quantise(b, move.x), constant_value=b.const(fill))[0]
    return b.remake(move, grid.quantise(b, move.x))[0]


@node_pass(
    "QuantizeLinear",
    exactness="close",
    fires=[
        f"""target relax-fast (uint8[n,3] p, uint8[3] q) => (y) <{_GRIDS}, float u = {{0.377}}> {{
          a = DequantizeLinear(p, s, z) c = DequantizeLinear(q, t, z) d = Add(a, c) r = Relu(d)
          y = QuantizeLinear(r, u, z) }}"""
    ],
    stays=[
        f"""target relax-fast (float[n,3] x) => (y) <{_GRIDS}> {{
          m = Mul(x, t) y = QuantizeLinear(m, s, z) }}"""
    ],
)
def fold_quantiser_scale(b: Site, node: Node) -> Value | None:
    """Where sums or bytes are scaled and then quantised, one factor takes the place of the
    division, as in every runtime's integer kernels."""
    grid = _grid(b, node)
    if grid.scale == 1:
        return None
    return replace(grid, scale=WHOLE_NUMBERS.scale).quantise(b, _divided(b, node.x, grid.scale))


def _divided(b: Site, x: Value, scale: np.ndarray) -> Value:
    """With the division done on constants alone."""

    def quotient(numbers: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            divided = np.asarray(numbers / scale)
        if not np.isfinite(divided * np.float32(2**31)).all():
            raise Unknown("a constant would overflow")
        return divided

    if source := x.made_by("DequantizeLinear"):
        if source.x.const is not None:
            return b.const(quotient(levels.constant(b, x)))
        grid = Grid.of_node(source)
        return replace(grid, scale=quotient(grid.scale)).dequantise(b, source.x)
    node = x.made_by("Add", "Sub", "Mul", "Relu", "Clip") if x.used_once else None
    if node is None or (node.op == "Clip" and node.attrs):
        raise Unknown(f"{x.name!r} is not scaled from integers")

    def of(operand: Value | None) -> Value | None:
        if operand is None or operand.const is None:
            return operand and _divided(b, operand, scale)
        return b.const(quotient(operand.numpy()))

    if node.op != "Mul":
        return b.remake(node, *map(of, node.inputs))[0]
    other, factor = sorted(node.operands, key=lambda value: value.const is not None)
    cast = other.made_by("Cast")
    if factor.const is not None and cast and cast.x.dtype == "int32":
        return other * of(factor)
    return _divided(b, other, scale) * factor
