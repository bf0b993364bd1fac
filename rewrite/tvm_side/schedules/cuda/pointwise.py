"""A thread for each element: elementwise ops, pools, and depthwise and grouped convolutions."""

from __future__ import annotations

from ...dims import is_static
from ..stages import substitute
from . import emit
from .nests import Nest, replace_loads

_MOST_UNROLLED = 49


def thread_per_element(nest: Nest) -> None:
    block, window = nest.block, nest.reduced
    is_small = is_static(window.size) and window.size <= _MOST_UNROLLED
    with emit.thread_for_each(nest.spatial.size) as index:
        point = nest.spatial.at(index)
        if not nest.accumulates:
            if block.init is not None:
                emit.add(substitute(block.init, point))
            with emit.loops(window.extents) as steps:
                emit.add(substitute(block.body, point | window.each_at(steps)))
            return
        total = emit.array([1], nest.sum_dtype)
        emit.store(total, [0], substitute(block.init.value, point).astype(nest.sum_dtype))
        with emit.loops(window.extents, unrolled=is_small) as steps:
            there = point | window.each_at(steps)
            if nest.term is None:
                step = substitute(block.body.value, there)
                step = replace_loads(step, nest.stage.buffer, total[0])
            else:
                step = total[0] + substitute(nest.term, there).astype(nest.sum_dtype)
            emit.store(total, [0], step)
        nest.finish(point, total[0])
