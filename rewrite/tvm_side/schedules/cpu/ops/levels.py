"""From floats to bytes and back, and from one byte to another. Each fuses with its neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm import relax, te, tirx

from ....dims import dims_of, dtype_of, is_one, product
from ....importing.kernel_ops import ByteTable
from ...approximations import ROUNDER
from ..marks import ELEMENTWISE
from ..views import Graph, View
from . import layout

_BYTES = ("int8", "uint8")


def _is_per_tensor(call: relax.Call) -> bool:
    return all(is_one(product(dims_of(parameter))) for parameter in call.args[1:])


def _parameters(graph: Graph, call: relax.Call) -> tuple[list[bool], list[relax.Expr]]:
    """Whether the scale is 1 and whether the zero point is 0, and the two as scalars. They are
    operands, not numbers in the code, so that layers of one shape share a kernel."""
    pairs = zip(call.args[1:], (1, 0), strict=True)
    are_idle = [p in graph.constants and graph.constants[p].item() == idle for p, idle in pairs]
    return are_idle, [graph.stored(view, view.order, []) for view in map(graph.view, call.args[1:])]


def quantise(graph: Graph, call: relax.Call) -> View | None:
    """Rounds by one addition, where TVM's calls libm on a CPU that has no such instruction."""
    x, dtype = graph.view(call.args[0]), dtype_of(call)
    is_to_bytes = dtype in _BYTES and dtype_of(call.args[0]) == "float32"
    if not is_to_bytes or not _is_per_tensor(call) or not x.data.ty.ndim:
        return layout.along_axis(graph, call)
    (is_unscaled, is_unshifted), parameters = _parameters(graph, call)

    def compute(numbers: te.Tensor, scale: te.Tensor, zero_point: te.Tensor) -> te.Tensor:
        zero = tirx.const(0, "int32") if is_unshifted else zero_point().astype("int32")
        low, high = ((end - zero).astype("float32") for end in _ends(dtype))

        def element(*index: Any) -> Any:
            ratio = numbers[index] if is_unscaled else numbers[index] / scale()
            within = tirx.min(tirx.max(ratio, low), high)  # NaN becomes the lowest
            bits = tirx.reinterpret("int32", within + tirx.const(ROUNDER, "float32"))
            return (bits + zero).astype(dtype)

        return te.compute(numbers.shape, element, "quantised")

    data = graph.stored(x, x.order, dims_of(x.data))
    result = graph.kernel("quantize", compute, data, *parameters, pattern=ELEMENTWISE)
    return View(result, x.dims, x.order)


def _ends(dtype: str) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def dequantise(graph: Graph, call: relax.Call) -> View | None:
    x = graph.view(call.args[0])
    is_from_bytes = dtype_of(call.args[0]) in _BYTES and dtype_of(call) == "float32"
    is_computed = x.data.ty.ndim and x.data not in graph.constants
    if not (is_from_bytes and is_computed and _is_per_tensor(call)):
        return layout.along_axis(graph, call)
    (_, is_unshifted), parameters = _parameters(graph, call)

    def compute(levels: te.Tensor, scale: te.Tensor, zero_point: te.Tensor) -> te.Tensor:
        def element(*index: Any) -> Any:
            zero = 0 if is_unshifted else zero_point().astype("int32")
            return (levels[index].astype("int32") - zero).astype("float32") * scale().astype(
                "float32"
            )

        return te.compute(levels.shape, element, "dequantised")

    return graph.decoded(
        x, lambda data: graph.call("dequantize", compute, data, *parameters, pattern=ELEMENTWISE)
    )


def look_up(graph: Graph, op: ByteTable, _: relax.Call) -> View:
    def compute(x: te.Tensor, table: te.Tensor) -> te.Tensor:
        return te.compute(x.shape, lambda *index: table[x[index].astype("int32")], "looked_up")

    x = graph.view(op.x)
    data = graph.stored(x, x.order, dims_of(x.data))
    result = graph.kernel("table", compute, data, op.table, pattern=ELEMENTWISE)
    return View(result, x.dims, x.order)
