"""From floats to bytes and back, and from one byte to another. Each fuses with its neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm import relax, te, tirx

from ....dims import dims_of, dtype_of, is_one, product
from ....importing.kernel_ops import ByteTable
from ...approximations import ROUNDER
from ..marks import BROADCAST, ELEMENTWISE
from ..views import Graph, View
from . import layout


def _is_per_tensor(call: relax.Call) -> bool:
    return all(is_one(product(dims_of(parameter))) for parameter in call.args[1:])


def quantise(graph: Graph, call: relax.Call) -> View | None:
    """Rounds by one addition, where TVM's calls libm on a CPU that has no such instruction."""
    x, dtype = graph.view(call.args[0]), dtype_of(call)
    is_to_bytes = dtype in ("int8", "uint8") and dtype_of(call.args[0]) == "float32"
    if not is_to_bytes or not _is_per_tensor(call) or not x.data.ty.ndim:
        return layout.along_axis(graph, call)
    known = [graph.constants[p].item() if p in graph.constants else None for p in call.args[1:]]
    given = [graph.view(p) for p, value in zip(call.args[1:], known, strict=True) if value is None]

    def compute(numbers: te.Tensor, *parameters: te.Tensor) -> te.Tensor:
        read = iter(parameters)
        scale = next(read)() if known[0] is None else tirx.const(known[0], "float32")
        zero = next(read)().astype("int32") if known[1] is None else tirx.const(known[1], "int32")
        low, high = ((end - zero).astype("float32") for end in _ends(dtype))

        def element(*index: Any) -> Any:
            ratio = numbers[index] if known[0] == 1 else numbers[index] / scale
            within = tirx.min(tirx.max(ratio, low), high)  # NaN becomes the lowest
            # An odd zero point in the sum would send a tie the other way.
            even = (known[1] or 0) // 2 * 2
            bits = tirx.reinterpret("int32", within + tirx.const(ROUNDER + even, "float32"))
            return (bits + (zero - even)).astype(dtype)

        return te.compute(numbers.shape, element, "quantised")

    data = graph.stored(x, x.order, dims_of(x.data))
    scalars = (graph.stored(each, each.order, []) for each in given)
    result = graph.kernel("quantize", compute, data, *scalars, pattern=ELEMENTWISE)
    return View(result, x.dims, x.order)


def _ends(dtype: str) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def dequantise(graph: Graph, call: relax.Call) -> View | None:
    x = graph.view(call.args[0])
    if not _is_per_tensor(call) or not x.data.ty.ndim or x.data in graph.constants:
        return layout.along_axis(graph, call)
    parameters = [graph.stored(view, view.order, []) for view in map(graph.view, call.args[1:])]
    return graph.decoded(x, lambda data: layout.with_operands(call, data, *parameters, axis=0))


def look_up(graph: Graph, op: ByteTable, _: relax.Call) -> View:
    def compute(x: te.Tensor, table: te.Tensor) -> te.Tensor:
        return te.compute(x.shape, lambda *index: table[x[index].astype("int32")], "looked_up")

    x = graph.view(op.x)
    data = graph.stored(x, x.order, dims_of(x.data))
    # TVM takes ELEMENTWISE, which is 0, for no pattern, and then finds this kernel opaque.
    result = graph.kernel("table", compute, data, op.table, pattern=BROADCAST)
    return View(result, x.dims, x.order)
