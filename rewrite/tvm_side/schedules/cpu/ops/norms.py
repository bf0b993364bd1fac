"""Softmax and the normalisations, over rows that are contiguous."""

from __future__ import annotations

from tvm import relax, te, tirx

from ....dims import dtype_of
from ...approximations import exp_of_nonpositive
from ...fusing import OPAQUE
from ..marks import NOT_INLINED
from ..views import Graph, View
from .layout import with_operands


def _softmax(x: te.Tensor) -> te.Tensor:
    """With one division a row, where TOPI's has one an element."""
    *rows, width = x.shape
    j, k = te.reduce_axis((0, width), "j"), te.reduce_axis((0, width), "k")
    peak = te.compute(rows, lambda *row: te.max(x[(*row, j)], axis=j), "peak")
    power = te.compute(
        x.shape,
        lambda *i: exp_of_nonpositive(x[i] - peak[i[:-1]]),
        "power",
        attrs={NOT_INLINED: True},
    )
    total = te.compute(rows, lambda *row: te.sum(power[(*row, k)], axis=k), "total")
    share = te.compute(rows, lambda *row: tirx.const(1, "float32") / total[row], "share")
    return te.compute(x.shape, lambda *i: power[i] * share[i[:-1]], "softmax")


def softmax(graph: Graph, call: relax.Call) -> View | None:
    x = graph.view(call.args[0])
    axis = call.attrs.axis % x.rank
    order = x.order_ending_in(axis)
    if call.op.name == "relax.nn.softmax" and dtype_of(call) == "float32" and x.lies_in(order):
        x = x.with_rank(max(x.rank, 2))
        data = graph.stored(x, x.order_ending_in(axis + x.rank - len(order)))
        result = graph.kernel("softmax", _softmax, data, pattern=OPAQUE)
        return View(result, x.dims[-len(order) :], order)
    order = list(x.order)
    result = graph.emit(with_operands(call, graph.stored(x, order), axis=order.index(axis)))
    return View(result, x.dims, order)


def layer_norm(graph: Graph, call: relax.Call) -> View | None:
    """LayerNorm or RMSNorm."""
    x, *parameters = map(graph.view, call.args)
    axes = [axis % x.rank for axis in call.attrs.axes]
    order = x.order_ending_in(*axes)
    operands = graph.stored(x, order), *map(graph.tensor, parameters)
    result = with_operands(call, *operands, axes=list(range(x.rank - len(axes), x.rank)))
    return View(graph.emit(result), x.dims, order)
