"""What the ONNX importer emits in a way that would cost a copy: its own kernels, and stacks."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, s_tir, te, tirx

from ....dims import Dim, all_equal, dims_of, has_known_dims
from ...stages import find, is_made_of_stages, substitute
from ..marks import ELEMENTWISE, INJECTIVE
from ..views import Graph, View
from . import layout

_PAIRWISE = {
    "relax.max": relax.op.maximum,
    "relax.min": relax.op.minimum,
    "relax.sum": relax.op.add,
}


def ready_made_kernel(graph: Graph, call: relax.Call) -> View | None:
    """A Clip, a Pad or a Tile comes as a kernel. It is written anew for its operand's layout."""
    function, args = graph.module[call.args[0]], list(call.args[1].fields)
    tensors = [arg for arg in args if isinstance(arg.ty, relax.TensorType)]
    if not tensors or not all(has_known_dims(expr.ty) for expr in (call, *tensors)):
        return None
    x, dims = graph.view(tensors[0]), dims_of(call)
    is_simple = x.rank == len(dims) > 0 and not any(each.ty.ndim for each in tensors[1:])
    if not is_simple or not isinstance(function, tirx.PrimFunc) or not is_made_of_stages(function):
        return None
    *stages, _ = find(function.body, s_tir.SBlock)
    if (
        len(stages) != 1
        or stages[0].init is not None
        or not isinstance(stages[0].body, tirx.BufferStore)
    ):
        return None
    value, axes = stages[0].body.value, [axis.var for axis in stages[0].iter_vars]
    buffers, symbols = _bind(function, [*args, call])
    loads = [load for load in find(value, tvm.ir.TensorLoad) if load.source.same_as(buffers[0])]
    is_pointwise = all_equal(x.dims, dims) and all(
        tvm_ffi.structural_equal(list(load.indices), axes) for load in loads
    )
    is_pointwise &= sum(var in set(axes) for var in find(value, tirx.Var)) == len(loads) * x.rank
    order = list(x.order)

    def compute(shape: Sequence[Dim], sizes: Sequence[Dim], *operands: te.Tensor) -> te.Tensor:
        def element(*index: Any) -> Any:
            def read(load: tvm.ir.TensorLoad) -> Any:
                place = next(i for i, buffer in enumerate(buffers) if buffer.same_as(load.source))
                if place:
                    return operands[place]()
                return operands[0][index if is_pointwise else tuple(load.indices[a] for a in order)]

            own = {} if is_pointwise else {axes[axis]: index[i] for i, axis in enumerate(order)}
            moved = tvm_ffi.structural_map(value, (tvm.ir.TensorLoad, read))
            return substitute(moved, own | dict(zip(symbols, sizes, strict=True)))

        return te.compute(shape, element, "result")

    data = graph.stored(x, order, dims_of(x.data) if is_pointwise else None)
    shape = dims_of(data) if is_pointwise else [dims[axis] for axis in order]
    operands = (
        shape,
        list(symbols.values()),
        data,
        *(graph.tensor(graph.view(t)) for t in tensors[1:]),
    )
    name, pattern = (
        call.args[0].name_hint.rstrip("0123456789"),
        ELEMENTWISE if is_pointwise else INJECTIVE,
    )
    return View(graph.kernel(name, compute, *operands, pattern=pattern), dims, order)


def _bind(function: tirx.PrimFunc, args: Sequence[Any]) -> tuple[list[Any], dict[tirx.Var, Dim]]:
    """The buffers of its operands and result, and the value of each symbol that its body uses."""
    buffers, symbols = [], {}
    for parameter, arg in zip(function.params, args, strict=False):
        if isinstance(arg.ty, relax.TensorType):
            buffers.append(parameter)
            pairs = zip(parameter.shape, arg.ty.shape.values, strict=True)
            symbols.update({own: given for own, given in pairs if isinstance(own, tirx.Var)})
        else:
            symbols[parameter] = arg
    store = find(function.body, tirx.BufferStore)[0]
    used = set(tirx.analysis.undefined_vars(store.value))
    return buffers, {own: given for own, given in symbols.items() if own in used}


def reduce_or_combine(graph: Graph, call: relax.Call) -> View | None:
    """A Max, a Min or a Sum comes as a reduction of the stack of its operands."""
    stack = graph.call_of(call.args[0], "relax.stack")
    if stack is None or stack.attrs.axis or list(call.attrs.axis or ()) != [0]:
        return layout.reduce(graph, call)
    if call.attrs.keepdims or not isinstance(stack.args[0], tvm.ir.Tuple):
        return layout.reduce(graph, call)

    def combine(left: relax.Expr, right: relax.Expr) -> relax.Expr:
        pair = graph.builder.normalize(_PAIRWISE[call.op.name](left, right))
        var = graph.emit(pair)
        graph.views[var] = layout.elementwise(graph, pair) or View.of(var)
        return var

    def unspread(operand: relax.Expr) -> relax.Expr:
        spread = graph.call_of(operand, "relax.broadcast_to")
        return (
            operand if spread is None or not has_known_dims(spread.args[0].ty) else spread.args[0]
        )

    operands = list(stack.args[0].fields)
    if any(all_equal(dims_of(unspread(each)), dims_of(call)) for each in operands):
        operands = [unspread(each) for each in operands]
    return graph.view(functools.reduce(combine, operands))
