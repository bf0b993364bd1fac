"""Products with quantised weights, which stay as small in the library as they are in the model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tvm import relax, te

from ....dims import Dim, dims_of, product
from ....importing.kernel_ops import BlockMatMul, IntegerConv, IntegerMatMul
from ....importing.weights import as_constant
from ..constants import Array
from ..marks import REDUCTION
from ..microkernels import MICROKERNELS
from ..products import formats, readers
from ..products.blocks import Blocks
from ..products.product import for_microkernel, multiply
from ..products.readers import Reader, Window
from ..products.rounded import multiply_rounded
from ..views import Graph, View, channels_last
from .convolution import depthwise

# Gives the reader of an operand in the microkernel's type, with its zero point, in so many groups.
_Rows = Callable[[View, relax.Expr, int], Reader]


def block_matmul(graph: Graph, op: BlockMatMul, call: relax.Call) -> View:
    x = graph.view(op.x)
    order = x.order_ending_in(x.rank - 1)
    weight = Blocks(op.codes, op.scales, op.zero_points, op.bits, op.block_size)
    reader = readers.matrix(graph, x, order, op.depth)
    if op.may_round and op.bits < 8:
        return View(
            multiply_rounded(graph, graph.once(op.x, lambda: reader.data), weight),
            dims_of(call),
            order,
        )
    return View(multiply(graph, "matmul", reader, weight), dims_of(call), order)


def integer_matmul(graph: Graph, op: IntegerMatMul, call: relax.Call) -> View:
    x, depth = graph.view(op.x), dims_of(op.weight)[0]
    order = x.order_ending_in(x.rank - 1)
    x = View(readers.matrix(graph, x, order, depth).data, [*x.dims[:-1], depth], order)

    def rows(x: View, _: relax.Expr, __: int) -> Reader:
        return readers.matrix(graph, x, order, depth, stored=x.dims[-1])

    total = _integer_product(graph, "matmul", op, x, order, [0, 1], rows, 1)
    return View(total, dims_of(call), order)


def integer_convolution(graph: Graph, op: IntegerConv, call: relax.Call) -> View:
    x, dims = graph.view(op.x), dims_of(call)
    order, count = channels_last(x.rank), x.rank - 2
    pixels, (filters, _, *sizes) = [dims[axis] for axis in order[:-1]], dims_of(op.weight)
    window = Window(sizes, op.strides, op.dilations, op.pads[:count], op.pads[count:])
    if 1 < op.groups == x.dims[1] == filters:
        return View(_integer_depthwise(graph, op, x, window, pixels), dims, order)

    def rows(image: View, zero: relax.Expr, groups: int) -> Reader:
        return readers.windows(graph, image, window, pixels, groups, x.dims[1] // groups, zero)

    axes = [*range(2, x.rank), 1, 0]
    total = _integer_product(graph, f"conv{count}d", op, x, order, axes, rows, op.groups)
    return View(total, dims, order)


def _zero_point(graph: Graph, zero: relax.Expr | None, offset: int, dtype: str) -> relax.Expr:
    if zero is None or zero in graph.constants:
        given = 0 if zero is None else graph.constants[zero].item()
        return relax.const(given + offset, dtype)
    view = graph.view(zero)
    wide = relax.op.astype(graph.stored(view, view.order, []), "int32")
    return graph.emit(relax.op.astype(wide + relax.const(offset) if offset else wide, dtype))


def _weight_zero_points(graph: Graph, op: IntegerMatMul | IntegerConv, columns: int) -> Array:
    given = 0 if op.weight_zero_points is None else graph.constants[op.weight_zero_points].ravel()
    return np.zeros(columns, "int32") + given


def _integer_depthwise(
    graph: Graph, op: IntegerConv, x: View, window: Window, pixels: list[Dim]
) -> relax.Expr:
    """In float32 where that holds every sum: it has a multiply-add, and int32 has none."""
    dtype = "float32" if product(window.sizes) * 255**2 <= 2**24 else "int32"
    centred = np.moveaxis(graph.constants[op.weight][:, 0], 0, -1) - _weight_zero_points(
        graph, op, x.dims[1]
    )
    zero = _zero_point(graph, op.zero_point, 0, dtype)
    return depthwise(graph, x, as_constant(centred.astype("int16")), window, pixels, zero)


def _integer_product(
    graph: Graph, name: str, op: IntegerMatMul | IntegerConv, x: View, order: Sequence[int],
    axes: Sequence[int], rows: _Rows, groups: int,
) -> relax.Expr:  # fmt: skip
    """The bytes are multiplied as they are, and the sums are corrected for the zero points.
    `axes` are the weight's taps, depth and columns."""
    *taps, depth, columns = (dims_of(op.weight)[axis] for axis in axes)
    kernel = MICROKERNELS[graph.cpu.microkernel("int8")]
    lanes = graph.cpu.running(kernel).lanes if kernel.intrinsic else 1
    weight = formats.Bytes.of(op.weight, axes, groups, lanes, kernel.terms)
    x, offset = for_microkernel(graph, x, order, weight.channels_read, kernel)
    reader = rows(x, _zero_point(graph, op.zero_point, offset, kernel.left), weight.sets)
    total = _without_filling(graph, multiply(graph, name, reader, weight), weight.sets, columns)
    weight_zero = _weight_zero_points(graph, op, columns)
    if (shifts := weight_zero + np.int32(weight.offset)).any():
        total = graph.emit(total - _row_sums(graph, reader, groups, columns) * as_constant(shifts))
    sums = graph.constants[op.weight].sum(axis=tuple(axes[:-1]), dtype="int32")
    sums = sums - weight_zero * np.int32(product([*taps, depth]))
    zero = _zero_point(graph, op.zero_point, offset, "int32")
    if zero not in graph.constants:
        return graph.emit(total - zero * as_constant(sums))
    surplus = graph.constants[zero] * sums
    return graph.emit(total - as_constant(surplus)) if surplus.any() else total


def _without_filling(graph: Graph, total: relax.Expr, sets: int, columns: int) -> relax.Expr:
    """Each set of groups has whole vectors of columns."""
    rows, filled = dims_of(total)
    if filled == columns:
        return total
    by_set = graph.reshape(total, [rows, sets, filled // sets])
    cut = graph.emit(relax.op.strided_slice(by_set, [2], [0], [columns // sets]))
    return graph.reshape(cut, [rows, columns])


def _row_sums(graph: Graph, reader: Reader, groups: int, columns: int) -> relax.Expr:
    """What each column reads of each row, summed. It broadcasts to [rows, columns]."""
    depth = reader.depth * reader.groups // groups

    def compute(x: te.Tensor, pixels: Sequence[Dim]) -> te.Tensor:
        axes = [te.reduce_axis((0, size), f"k{i}") for i, size in enumerate([*reader.taps, depth])]
        *tap, channel = (axis.var for axis in axes)

        def total(row: Any, group: Any) -> Any:
            place = reader.index(row, pixels, tap, group * depth + channel)
            return te.sum(x[place].astype("int32"), axis=axes)

        return te.compute([product(pixels) if pixels else x.shape[0], groups], total, "row_sums")

    sums = graph.kernel("row_sums", compute, reader.data, list(reader.pixels), pattern=REDUCTION)
    return sums if groups == 1 else graph.emit(relax.op.repeat(sums, columns // groups, 1))
