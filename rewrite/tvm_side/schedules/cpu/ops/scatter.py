"""ScatterND as a copy of the data, and then one of each row of the updates."""

from __future__ import annotations

from tvm import relax, tirx

from ....dims import dims_of, dtype_of, is_static, product
from .. import handwritten
from ..handwritten import Array, Code, index
from ..views import Graph, View


def scatter_rows(graph: Graph, call: relax.Call) -> View | None:
    data, indices, updates = map(graph.view, call.args)
    *listed, depth = indices.dims
    if call.attrs.reduction != "update" or not is_static(depth) or dtype_of(call) == "bool":
        return None
    count, row = product(listed), product(data.dims[depth:])
    shapes = [*data.dims[:depth], row], [count, depth], [count, row]
    views = zip((data, indices, updates), shapes, strict=True)
    operands = [graph.stored(view, range(view.rank), shape) for view, shape in views]

    def write(code: Code, old: Array, places: Array, new: Array, result: Array) -> None:
        *sizes, width = old.dims
        with code.loop(product(old.dims)) as i:
            result.store(old.load(*[0] * depth, i), *[0] * depth, i)
        with code.loop(places.dims[0]) as item:
            given = (places.load(item, axis).astype("int64") for axis in range(depth))
            pairs = zip(given, map(index, sizes), strict=True)
            at = [code.value(tirx.Select(i < 0, i + size, i)) for i, size in pairs]
            tests = (tirx.And(i >= 0, i < size) for i, size in zip(at, sizes, strict=True))
            with code.when(tirx.all(*tests)), code.loop(width) as i:
                result.store(new.load(item, i), *at, i)

    made = handwritten.kernel(graph, "scatter_rows", write, operands, shapes[0], dtype_of(call))
    return View(made, dims_of(call), range(data.rank))
