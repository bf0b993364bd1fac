"""Products with quantised weights, which stay as small in the library as they are in the model."""

from __future__ import annotations

import numpy as np
from tvm import relax

from ....dims import dims_of
from ....importing.kernel_ops import BlockMatMul, IntegerMatMul
from ....importing.weights import as_constant
from ..products import formats, readers
from ..products.product import for_microkernel, multiply
from ..views import Graph, View


def block_matmul(graph: Graph, op: BlockMatMul, call: relax.Call) -> View:
    x = graph.view(op.x)
    order = x.order_ending_in(x.rank - 1)
    weight = formats.Blocks(op.codes, op.scales, op.zero_points, op.bits, op.block_size)
    result = multiply(graph, "matmul", readers.matrix(graph, x, order, op.depth), weight)
    return View(result, dims_of(call), order)


def integer_matmul(graph: Graph, op: IntegerMatMul, call: relax.Call) -> View:
    """The bytes are multiplied as they are, and the sums are corrected for the zero points."""
    x, weight = graph.view(op.x), formats.Bytes(op.weight, [0, 1])
    order, depth = x.order_ending_in(x.rank - 1), dims_of(op.weight)[0]
    reader, offset = for_microkernel(graph, readers.matrix(graph, x, order, depth), weight)
    total = multiply(graph, "matmul", reader, weight)
    weight_zero = np.zeros(dims_of(call)[-1], "int32")
    if op.weight_zero_points is not None:
        weight_zero += graph.constants[op.weight_zero_points]
    if (shift := weight_zero + np.int32(weight.offset)).any():
        row_sums = relax.op.sum(relax.op.astype(reader.data, "int32"), axis=[1], keepdims=True)
        total = graph.emit(total - row_sums * as_constant(shift))
    zero = relax.const(offset)
    if op.zero_point is not None:
        given = graph.view(op.zero_point)
        zero = relax.op.astype(graph.stored(given, given.order, []), "int32") + zero
    elif not offset:
        return View(total, dims_of(call), order)
    column_sums = graph.constants[op.weight].sum(axis=0, dtype="int32") - weight_zero * depth
    return View(graph.emit(total - zero * as_constant(column_sums)), dims_of(call), order)
