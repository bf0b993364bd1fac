"""Ops that work in whatever order their operand lies in, so that no transpose is needed.

Each takes the graph and a call, and returns the result's view or declines.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relax, te, tirx, topi

from ....dims import Dim, all_equal, common_runs, dims_of, is_one, is_static, product
from ..marks import REDUCTION
from ..views import Graph, View, channels_last


def with_operands(call: relax.Call, *operands: Any, **attrs: Any) -> relax.Call:
    """The same op on other operands, with some attributes changed."""
    changed = call.attrs
    if attrs:
        info = type(call.attrs).__tvm_ffi_type_info__
        fields = {field.name: getattr(call.attrs, field.name) for field in info.fields}
        changed = tvm.ir.make_node(info.type_key, **fields | attrs)
    return relax.Call(call.op, operands, changed)


def permute(graph: Graph, call: relax.Call) -> View:
    x = graph.view(call.args[0])
    axes = range(x.rank)[::-1] if call.attrs.axes is None else call.attrs.axes
    return x.permuted([axis % x.rank for axis in axes])


def reshape(graph: Graph, call: relax.Call) -> View:
    """Free, unless it merges axes that are apart in memory."""
    x, dims = graph.view(call.args[0]), dims_of(call)
    if not x.is_permuted:
        return View(x.data, dims, range(len(dims)))
    stored = [axis for axis in x.order if not is_one(x.dims[axis])]
    runs = common_runs(x.dims, dims)
    runs.sort(key=lambda run: stored.index(run[0][0]))
    if [axis for old, _ in runs for axis in old] != stored:
        return View(graph.tensor(x), dims, range(len(dims)))
    ones = [axis for axis, dim in enumerate(dims) if is_one(dim)]
    return View(x.data, dims, [*ones, *(axis for _, new in runs for axis in new)])


def _leader(graph: Graph, views: Sequence[View]) -> View | None:
    """The operand whose layout the result takes: a permuted one, else the last to be computed."""
    computed = [view for view in views if view.data not in graph.constants]
    return max(computed, key=lambda view: (view.is_permuted, graph.age(view)), default=None)


def _dims_beside(leader: View, operand: View) -> list[Dim] | None:
    """The operand's dims that broadcast against the leader's data in the shape that this has."""
    own, wanted = [operand.dims[axis] for axis in leader.order], dims_of(leader.data)
    dims: list[Dim] = [1] * len(wanted)
    for stored_axes, axes in common_runs(leader.stored_dims, wanted):
        is_broadcast = {is_one(own[axis]) for axis in stored_axes}
        if len(is_broadcast) != 1:
            return None
        if is_broadcast == {False}:
            if is_static(*(own[a] for a in stored_axes)) != is_static(*(wanted[a] for a in axes)):
                return None  # a Reshape has restated these dims
            dims = [wanted[axis] if axis in axes else dim for axis, dim in enumerate(dims)]
    return dims


def elementwise(graph: Graph, call: relax.Call) -> View | None:
    """Computed in the very shape of the leader's data, as a reshape in between would end fusion."""
    dims = dims_of(call)
    tensors = [arg for arg in call.args if isinstance(arg.ty, relax.TensorType)]
    views = [graph.view(tensor).with_rank(len(dims)) for tensor in tensors]
    leader = _leader(graph, [view for view in views if all_equal(view.dims, dims)])
    if leader is None:
        return None
    shapes = [_dims_beside(leader, view) for view in views]
    if any(shape is None for shape in shapes):
        shapes = [None] * len(views)
    operands = [
        graph.beside(leader, view, shape if tensor.ty.ndim else [])
        for tensor, view, shape in zip(tensors, views, shapes, strict=True)
    ]
    if call.op.name == "relax.power" and leader is views[0] and is_one(product(views[1].dims)):
        operands[1] = graph.stored(views[1], views[1].order, [])  # a literal in the kernel
    result = graph.emit(with_operands(call, *operands, *call.args[len(tensors) :]))
    return View(result, dims, leader.order)


def along_axis(graph: Graph, call: relax.Call) -> View | None:
    """Elementwise, with parameters that are single numbers or run along one axis."""
    x, *parameters = map(graph.view, call.args)
    if not x.rank or not x.data.ty.ndim:
        return None
    order = list(x.order)
    if (
        all(is_one(product(parameter.dims)) for parameter in parameters)
        and "quantize" in call.op.name
    ):
        data, axis = graph.stored(x, order, dims_of(x.data)), 0
    else:
        data, axis = graph.stored(x, order), order.index(call.attrs.axis % x.rank)
    result = with_operands(call, data, *map(graph.tensor, parameters), axis=axis)
    return View(graph.emit(result), x.dims, order)


def broadcast(graph: Graph, call: relax.Call) -> View | None:
    x = graph.view(call.args[0])
    return x if all_equal(x.dims, dims_of(call)) else None


def reduce(graph: Graph, call: relax.Call) -> View | None:
    def emit(data: relax.Expr, axes: list[int] | None) -> relax.Expr:
        keeps_dims = axes is not None and bool(call.attrs.keepdims)
        if call.op.name != "relax.mean" or not graph.is_encoded(x) or axes is None:
            return graph.emit(with_operands(call, data, axis=axes, keepdims=keeps_dims))

        def mean(terms: te.Tensor) -> te.Tensor:
            """TVM's own takes no other op into its kernel."""
            total = topi.sum(terms, axes, keeps_dims)
            return total / tirx.Cast(terms.dtype, math.prod(terms.shape[axis] for axis in axes))

        return graph.kernel("mean", mean, data, pattern=REDUCTION)

    x = graph.view(call.args[0])
    axes = range(x.rank) if call.attrs.axis is None else [a % x.rank for a in call.attrs.axis]
    return reduced(graph, x, axes, dims_of(call), emit)


def reduced(
    graph: Graph, x: View, axes: Sequence[int], dims: Sequence[Dim],
    emit: Callable[[relax.Expr, list[int] | None], relax.Expr],
) -> View:  # fmt: skip
    """`emit` reduces some axes of the data as it lies, or with None all of it to a scalar."""
    if len(axes) == x.rank:
        return View(emit(x.data, None), dims, range(len(dims)))
    order = list(x.order)
    result = emit(graph.stored(x, order), sorted(order.index(axis) for axis in axes))
    kept = [axis for axis in range(x.rank) if len(dims) == x.rank or axis not in axes]
    return View(result, dims, [kept.index(axis) for axis in order if axis in kept])


def concat(graph: Graph, call: relax.Call) -> View | None:
    if not isinstance(call.args[0], tvm.ir.Tuple) or call.attrs.axis is None:
        return None
    parts = [graph.view(field) for field in call.args[0].fields]
    axis = call.attrs.axis % parts[0].rank
    # A cache grows by a short part, so one of unknown length counts as long.
    lengths = [part.dims[axis] if is_static(part.dims[axis]) else 1 << 30 for part in parts]
    orders = [part.order for part in parts if part.data not in graph.constants]
    if not orders:
        return None

    def copied(order: Sequence[int]) -> int:
        return sum(n for part, n in zip(parts, lengths, strict=True) if not part.lies_in(order))

    order = list(min(orders, key=copied))
    operands = [graph.stored(part, order) for part in parts]
    result = relax.op.concat(operands, order.index(axis))
    return View(graph.emit(result), dims_of(call), order)


def strided_slice(graph: Graph, call: relax.Call) -> View | None:
    x, axes = graph.view(call.args[0]), call.args[1]
    if not isinstance(axes, tvm.ir.Tuple):
        return None
    order = list(x.order)
    stored_axes = relax.Tuple([relax.prim_value(order.index(int(a) % x.rank)) for a in axes.fields])
    result = with_operands(call, graph.stored(x, order), stored_axes, *call.args[2:])
    return View(graph.emit(result), dims_of(call), order)


def split(graph: Graph, call: relax.Call) -> list[View] | None:
    """As slices, which fuse with their users; a kernel with several results does not."""
    x = graph.view(call.args[0])
    order, axis = list(x.order), call.attrs.axis % x.rank
    shapes = [list(field.shape.values) for field in call.ty.fields]
    if not is_static(*(dims[axis] for dims in shapes)):
        return None
    data, start, parts = graph.stored(x, order), 0, []
    for dims in shapes:
        size = int(dims[axis])
        part = relax.op.strided_slice(data, [order.index(axis)], [start], [start + size])
        parts.append(View(graph.emit(part), [*x.dims[:axis], size, *x.dims[axis + 1 :]], order))
        start += size
    return parts


def take(graph: Graph, call: relax.Call) -> View | None:
    x, indices = graph.weight(call.args[0]), call.args[1]
    if call.attrs.axis is None or not isinstance(indices.ty, relax.TensorType):
        return None
    order, axis, added = list(x.order), call.attrs.axis % x.rank, indices.ty.ndim
    operands = graph.stored(x, order), graph.tensor(graph.view(indices))
    result = graph.emit(with_operands(call, *operands, axis=order.index(axis)))
    spread = [
        range(a, a + added) if a == axis else [a if a < axis else a + added - 1] for a in order
    ]
    return View(result, dims_of(call), [a for axes in spread for a in axes])


def spatial(graph: Graph, call: relax.Call) -> View | None:
    """A pool or a resize. Its vectors run along the channels."""
    x, layout = graph.view(call.args[0]), str(call.attrs.layout)
    order = channels_last(x.rank)
    is_wide = is_static(x.dims[1]) and x.dims[1] >= graph.cpu.lanes
    if not layout.startswith("NC") or len(layout) != x.rank or not (x.lies_in(order) or is_wide):
        return None
    changed = {"layout": f"N{layout[2:]}C"}
    if hasattr(call.attrs, "out_layout"):
        if call.attrs.out_layout != layout:
            return None
        changed["out_layout"] = changed["layout"]
    result = with_operands(call, graph.stored(x, order), *call.args[1:], **changed)
    return View(graph.emit(result), dims_of(call), order)
