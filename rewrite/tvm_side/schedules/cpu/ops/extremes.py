"""ReduceMax and ReduceMin from an infinity, so that a row of infinities gives one."""

from __future__ import annotations

import math
from typing import Any

from tvm import relax, te, tirx

from ....dims import dims_of
from ....importing.kernel_ops import Extreme
from ..marks import REDUCTION
from ..views import Graph, View
from .layout import reduced


def extreme(graph: Graph, op: Extreme, call: relax.Call) -> View:
    combine, start, name = (
        (tirx.max, -math.inf, "max") if op.is_max else (tirx.min, math.inf, "min")
    )
    reducer = te.comm_reducer(lambda a, b: combine(a, b), lambda dtype: tirx.const(start, dtype))

    def emit(data: relax.Expr, axes: list[int] | None) -> relax.Expr:
        every = range(data.ty.ndim)
        along = every if axes is None else axes
        kept = [i for i in every if i not in along or (axes is not None and op.keeps_dims)]

        def compute(x: te.Tensor) -> te.Tensor:
            steps = {i: te.reduce_axis((0, x.shape[i]), f"k{i}") for i in along}

            def element(*index: Any) -> Any:
                place = tuple(steps[i] if i in steps else index[kept.index(i)] for i in every)
                return reducer(x[place], axis=list(steps.values()))

            return te.compute([1 if i in steps else x.shape[i] for i in kept], element, name)

        return graph.kernel(name, compute, data, pattern=REDUCTION) if along else data

    x = graph.view(op.x)
    return reduced(graph, x, [i for i in range(x.rank) if op.axes >> i & 1], dims_of(call), emit)
