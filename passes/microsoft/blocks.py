"""onnxruntime's ops on weights that are quantised in blocks along their rows."""

from __future__ import annotations

import math

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.passes.microsoft.foreign_operands import at_default, attributes, required
from onnx_rewrite.passes.parts.precision import working_dtype
from onnx_rewrite.passes.parts.shaping import dims_of
from onnx_rewrite.passes.quantised.narrow_types import as_float, unpack


def _first(b: Site, rows: Value, count: int) -> Value:
    return rows if rows.size(1) == count else b.slice(rows, 1, 0, count)


def _zero_points(b: Site, given: Value, rows: int, blocks: int, bits: int) -> Value:
    """As [rows, blocks, 1]. Those of uint8 are packed like the weight, each row by itself."""
    if given.dtype == "uint8":
        packed = b.reshape(given, [rows, math.ceil(blocks * bits / 8)])
        given = _first(b, unpack(b, packed, bits), blocks)
    return b.reshape(as_float(b, given), [rows, blocks, 1])


def dequantised_rows(
    b: Site, packed: Value, scales: Value, zero: Value | None, bits: int, groups: int
) -> Value:
    """The rows that bytes of the dims [rows, blocks, bytes of a block] stand for. The zero points
    are packed in so many groups."""
    rows, blocks, _ = packed.sizes
    shift: Value | int = 1 << (bits - 1)
    if zero:
        shift = b.reshape(
            _zero_points(b, zero, groups, rows * blocks // groups, bits), [rows, blocks, 1]
        )
    return _weight(b, unpack(b, packed, bits), scales, shift)


def _weight(b: Site, codes: Value, scales: Value, zero: Value | int) -> Value:
    """The rows that codes of the dims [rows, blocks, block size] stand for."""
    rows, blocks, size = codes.sizes
    numbers = (codes - zero) * as_float(b, b.reshape(scales, [rows, blocks, 1]))
    return b.reshape(numbers, [rows, blocks * size])


@node_pass(
    "com.microsoft.MatMulNBits",
    "legalise",
    "close",
    fires=[
        """(float[n,16] x) => (y) <float[2] s = {0.5, 0.25},
          uint8[2,1,8] w = {1, 35, 69, 103, 137, 171, 205, 239, 9, 8, 7, 6, 250, 40, 30, 20}> {
          y = com.microsoft.MatMulNBits<K = 16, N = 2, bits = 4, block_size = 16>(x, w, s)
        }"""
    ],
)
def lower_matmul_n_bits(b: Site, node: Node) -> Value:
    """Unpack and scale the weight in the graph, so that it stays packed in the file. The input is
    not quantised, whatever accuracy_level would allow."""
    idle = at_default(node, weight_prepacked=0)
    how = attributes(node, K=0, N=0, bits=4, block_size=0, accuracy_level=0, **idle)
    x, packed, scales = required(node, 3, 3)
    inner, columns, bits, block = (how[name] for name in ("K", "N", "bits", "block_size"))
    if bits not in (2, 4, 8) or min(inner, columns, block) <= 0 or block * bits % 8:
        raise Unknown("its sizes are not handled")
    if packed.dtype != "uint8" or node.optional(4):
        raise Unknown("a weight that is not uint8, or has g_idx, is not handled")
    blocks, given = math.ceil(inner / block), node.optional(3)
    packed = b.reshape(packed, [columns, blocks, block * bits // 8])
    weight = _first(b, dequantised_rows(b, packed, scales, given, bits, columns), inner)
    dtype = working_dtype(x)
    y = b.cast(x, dtype) @ b.transpose(b.cast(weight, dtype), (1, 0))
    if bias := node.optional(5):
        y = y + b.cast(bias, dtype)
    return b.cast(y, x.dtype)


@node_pass(
    "com.microsoft.GatherBlockQuantized",
    "legalise",
    "close",
    fires=[
        """(int64[n] i) => (y) <float[3,1] s = {0.5, 0.25, 2}, uint8[3,8] w = {1, 35, 69, 103,
          137, 171, 205, 239, 9, 8, 7, 6, 250, 40, 30, 20, 1, 2, 3, 4, 5, 6, 7, 8}> {
          y = com.microsoft.GatherBlockQuantized<block_size = 16>(w, i, s)
        }"""
    ],
)
def lower_gather_block_quantised(b: Site, node: Node) -> Value:
    """Unpack and scale a table of embeddings in the graph, and gather its rows."""
    how = attributes(
        node, bits=4, block_size=128, quantize_axis=1, **at_default(node, gather_axis=0)
    )
    table, indices, scales = required(node, 3, 1)
    dims_of(table, 2)
    bits, block, given = how["bits"], how["block_size"], node.optional(3)
    if table.dtype not in ("uint8", "uint4", "int4") or bits not in (2, 4, 8):
        raise Unknown(f"a table of {table.dtype} with {bits} bits is not handled")
    is_packed = table.dtype == "uint8"
    codes = unpack(b, table, bits) if is_packed else as_float(b, table)
    rows, width = codes.sizes
    if how["quantize_axis"] not in (1, -1) or block <= 0 or width % block:
        raise Unknown("its blocks do not fill the rows")
    blocks = width // block
    zero = _zero_points(b, given, rows, blocks, bits) if given else is_packed << (bits - 1)
    weight = _weight(b, b.reshape(codes, [rows, blocks, block]), scales, zero)
    # An index out of range gives a row of zeros.
    is_valid = (indices > -rows - 1) & (indices < rows)
    found = b.Gather(weight, b.Where(is_valid, indices, 0))
    return b.cast(b.Where(b.Unsqueeze(is_valid, [indices.rank]), found, 0), scales.dtype)
