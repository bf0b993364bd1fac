"""A product of floats with a quantised weight is a MatMulNBits, however the model spells it,
and a lookup in one is a GatherBlockQuantized."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array, Tensor
from onnx_rewrite.passes.microsoft.foreign_operands import at_default, attributes, required

_BLOCK_SIZES = (256, 128, 64, 32, 16)  # that onnxruntime takes
_GGUF_BITS = {"gguf:q4_0": 4, "gguf:q8_0": 8}


@dataclass(frozen=True)
class _Quantised:
    """A matrix of `(level - zero point) * scale`. Its arrays are read as it is written."""

    shape: tuple[int, ...]
    dtype: str  # of the levels
    levels: Callable[[], Array]
    scales: Callable[[], Array]  # these two have one number for each block
    zero_points: Callable[[], Array] | None
    block: tuple[int, ...]

    def transposed(self) -> _Quantised:
        def turned(read: Callable[[], Array]) -> Callable[[], Array]:
            return lambda: read().T

        zero_points = turned(self.zero_points) if self.zero_points else None
        arrays = turned(self.levels), turned(self.scales), zero_points
        return _Quantised(self.shape[::-1], self.dtype, *arrays, self.block[::-1])


def _weight(value: Value | None) -> Tensor:
    if value is None or value.const is None:
        raise Unknown("the weight is not constant")
    return value.const


def _of(levels: Tensor, scales: Tensor, zero: Tensor | None, block: tuple[int, ...]) -> _Quantised:
    if levels.dtype not in ("int4", "uint4", "int8", "uint8") or len(levels.shape) != 2:
        raise Unknown("the weight is no matrix of 4 or 8 bits")
    grid = [-(-size // max(1, step)) for size, step in zip(levels.shape, block, strict=True)]
    if not levels.size or any(each.size != math.prod(grid) for each in (scales, zero or scales)):
        raise Unknown("the scales do not fit the weight")
    if zero and zero.dtype != levels.dtype:
        raise Unknown("the zero points are not of the weight's type")
    zero_points = (lambda: zero.numpy().reshape(grid)) if zero else None
    return _Quantised(
        levels.shape, levels.dtype, levels.numpy, lambda: scales.numpy().reshape(grid),
        zero_points, block,
    )  # fmt: skip


def _dequantised(node: Node) -> _Quantised:
    levels, scales = _weight(node.x), _weight(node.input(1))
    block = list(levels.shape)
    if scales.size > 1:
        size, axis = node.arg("block_size", 0), node.x.axis(node.arg("axis", 1))
        block = [1] * len(block) if size else block
        block[axis] = size or 1
    zero = _weight(node.input(2)) if node.optional(2) else None
    return _of(levels, scales, zero, tuple(block))


def _scaled(node: Node) -> _Quantised:
    """A Cast of the levels, times the scales."""
    cast, factor = sorted(node.operands, key=lambda value: value.const is not None)
    widening = cast.made_by("Cast")
    if widening is None or factor.rank > cast.rank or cast.shape != node.y.shape:
        raise Unknown("the weight is not quantised")
    levels, scales = _weight(widening.x), _weight(factor)
    counts = (1,) * (cast.rank - factor.rank) + scales.shape
    block = tuple(1 if n > 1 else size for n, size in zip(counts, levels.shape, strict=True))
    return _of(levels, scales, None, block)


def _gguf(node: Node) -> _Quantised:
    """A block is a float16 scale and 32 levels. In q4_0 the low halves of its bytes come first."""
    bits, shape, data = _GGUF_BITS.get(node.arg("format")), node.arg("shape"), _weight(node.x)
    if bits is None or len(shape) != 2 or min(shape) <= 0 or shape[1] % 32:
        raise Unknown("it is no matrix of q4_0 or q8_0")
    if data.nbytes != math.prod(shape) // 32 * (2 + 4 * bits):
        raise Unknown("its bytes do not fit its shape")

    def blocks() -> Array:
        return np.frombuffer(data.tobytes(), "uint8").reshape(shape[0], -1, 2 + 4 * bits)

    def levels() -> Array:
        codes = blocks()[..., 2:]
        found = codes if bits == 8 else np.concatenate([codes & 15, codes >> 4], -1) - 8
        return found.reshape(shape).view("int8")

    def scales() -> Array:
        return blocks()[..., :2].copy().view("<f2")[..., 0]

    return _Quantised(tuple(shape), f"int{bits}", levels, scales, None, (1, 32))


def _quantised(weight: Value) -> _Quantised:
    if (node := weight.made_by("Transpose")) and node.arg("perm", [1, 0]) == [1, 0]:
        return _quantised(node.x).transposed()
    readers = {"DequantizeLinear": _dequantised, "Mul": _scaled, "DequantizePacked": _gguf}
    if (node := weight.made_by(*readers)) is None:
        raise Unknown("the weight is not quantised")
    return readers[node.op](node)


def _in_blocks(weight: _Quantised, dtype: str) -> tuple[list[Tensor], int]:
    """Its codes, scales and zero points as MatMulNBits takes them, and the size of a block. It
    has a row for each column of the product."""
    (columns, depth), bits = weight.shape, dtypes.BITS[weight.dtype]
    if weight.block[1] >= depth:
        weight = replace(weight, block=(weight.block[0], depth))
        size = next((n for n in _BLOCK_SIZES if depth % n == 0), 32)
    elif not (size := next((n for n in _BLOCK_SIZES if weight.block[1] % n == 0), 0)):
        raise Unknown("its blocks do not run along the sum, in multiples of 16")
    blocks, is_signed = -(-depth // size), not weight.dtype.startswith("u")

    def spread(parameters: Array) -> Array:
        places = np.arange(columns) // weight.block[0], np.arange(blocks) * size // weight.block[1]
        return parameters[np.ix_(*places)]

    def packed(levels: Array, width: int) -> Array:
        codes = levels.astype("uint8") + np.uint8(is_signed << (bits - 1))
        codes = np.pad(codes, [(0, 0), (0, width * 8 // bits - codes.shape[1])])
        return codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4

    def zero_points() -> Array:
        given = spread(weight.zero_points()) if weight.zero_points else np.zeros((columns, blocks))
        return packed(given, zero_bytes)

    blob, zero_bytes = size * bits // 8, -(-blocks * bits // 8)
    tensors = [
        Tensor.lazy(
            "uint8", (columns, blocks, blob), lambda: packed(weight.levels(), blocks * blob)
        ),
        Tensor.lazy(dtype, (columns, blocks), lambda: spread(weight.scales())),
    ]
    if weight.zero_points or not is_signed:  # else it is the middle code, as by default
        tensors.append(Tensor.lazy("uint8", (columns, zero_bytes), zero_points))
    return tensors, size


def _block_product(b: Site, x: Value, weight: _Quantised) -> Value:
    (columns, depth), bits = weight.shape, dtypes.BITS[weight.dtype]
    tensors, size = _in_blocks(weight, x.dtype)
    how = {"K": depth, "N": columns, "bits": bits, "block_size": size}
    return b.op("com.microsoft.MatMulNBits", x, *map(b.const, tensors), **how)


_CODES = "1, -2, 3, 4, -5, 6, 7, -8, 0, 2, 4, 6"


@node_pass(
    "MatMul Gemm",
    "convert",
    "close",
    only_if_fit=True,
    fires=[
        f"""target relax-fast (float[n,2,4] x) => (y)
          <int8[4,3] q = {{{_CODES}}}, float[3] s = {{0.5, 0.25, 2}}, int8[3] z = {{1, 0, -3}}> {{
          w = DequantizeLinear(q, s, z) y = MatMul(x, w) }}""",
        f"""target relax-fast (float[n,4] x) => (y)
          <int8[3,4] q = {{{_CODES}}}, float s = {{0.5}}, float[3] c = {{1, 2, 3}}> {{
          f = Cast<to = 1>(q) w = Mul(f, s) y = Gemm<transB = 1, alpha = 2.0>(x, w, c) }}""",
    ],
    stays=[
        f"""target relax (float[n,4] x) => (y) <int8[4,3] q = {{{_CODES}}}, float s = {{0.5}}> {{
          w = DequantizeLinear(q, s) y = MatMul(x, w) }}""",
        f"""target relax-fast (float[n,4] x) => (y)
          <int8[4,3] q = {{{_CODES}}}, float[4] s = {{1, 2, 3, 4}}> {{
          w = DequantizeLinear<axis = 0>(q, s) y = MatMul(x, w) }}""",
    ],
)
def select_block_product(b: Site, node: Node) -> Value:
    """Floats times a weight of 4 or 8 bits become a MatMulNBits, whose kernel keeps the weight
    packed. The weight is a DequantizeLinear, a Cast times its scales, or GGUF's q4_0 or q8_0."""
    x, weight = node.x, _quantised(node.input(1))
    if x.dtype not in ("float32", "float16") or (node.op == "Gemm" and x.rank != 2):
        raise Unknown("it is no product of float32 or float16")
    x = b.transpose(x, (1, 0)) if node.arg("transA") else x
    y = _block_product(b, x, weight if node.arg("transB") else weight.transposed())
    if (alpha := node.arg("alpha", 1)) != 1:
        y = y * alpha
    if (bias := node.optional(2)) and (beta := node.arg("beta", 1)):
        y = y + (bias if beta == 1 else bias * beta)
    return y


@node_pass(
    "Gather",
    "convert",
    "close",
    only_if_fit=True,
    fires=[
        f"""target relax-fast (int64[n] i) => (y)
          <int8[3,16] q = {{{", ".join([_CODES] * 4)}}}, float[3] s = {{0.5, 0.25, 2}}> {{
          w = DequantizeLinear<axis = 0>(q, s) y = Gather(w, i) }}"""
    ],
)
def select_block_gather(b: Site, node: Node) -> Value:
    """Rows of a table of 4 or 8 bits become a GatherBlockQuantized, which unpacks only those."""
    table, indices = _quantised(node.x), node.input(1)
    if node.x.axis(node.arg("axis")) or node.y.dtype not in ("float32", "float16"):
        raise Unknown("it takes no rows of float32 or float16")
    (codes, *others), size = _in_blocks(table, node.y.dtype)
    rows, width = table.shape
    if width % size:
        raise Unknown("its blocks do not fill the rows")
    flat = Tensor("uint8", (rows, codes.size // rows), codes.source)
    checked = b.Gather(np.arange(rows, dtype="int32"), indices)  # the new op refuses no index
    how = {"bits": dtypes.BITS[table.dtype], "block_size": size}
    operands = b.const(flat), checked, *map(b.const, others)
    return b.op("com.microsoft.GatherBlockQuantized", *operands, **how)


@node_pass(
    "com.microsoft.GatherBlockQuantized",
    only_if_fit=True,
    fires=[
        f"""target relax-fast opset 21 (int64[n] i) => (y)
          <int4[3,16] q = {{{", ".join(["1, 35, 69, 103, 137, 171, 205, 239"] * 3)}}},
          float[3,1] s = {{0.5, 0.25, 2}}> {{
          y = com.microsoft.GatherBlockQuantized<block_size = 16>(q, i, s) }}"""
    ],
)
def store_table_as_bytes(b: Site, node: Node) -> Value | None:
    """The kernel of a GatherBlockQuantized takes a constant of bytes, not a table of int4 or a
    Reshape of the weight that a product reads too."""
    table, indices, scales = required(node, 3, 1)
    if (shaping := table.made_by("Reshape")) and shaping.x.const is not None:
        return b.remake(node, b.reshape(shaping.x, table.sizes))[0]
    how = attributes(
        node, block_size=128, **at_default(node, bits=4, gather_axis=0, quantize_axis=1)
    )
    if table.dtype not in ("int4", "uint4"):
        return None
    zero = _weight(node.input(3)) if node.optional(3) else None
    weight = _of(_weight(table), _weight(scales), zero, (1, how["block_size"]))
    (codes, *others), size = _in_blocks(weight, scales.dtype)
    if table.size(1) % size:
        raise Unknown("its blocks do not fill the rows")
    flat = Tensor("uint8", (table.size(0), table.size(1) // 2), codes.source)
    return b.op(node.kind, b.const(flat), indices, *map(b.const, others), block_size=size)
