"""The pass that hands each op to the function that lays it out or has a kernel for it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tvm
from tvm import relax

from ....dims import dims_of, has_known_dims, is_static
from ....importing import kernel_ops, origins
from ....importing.caches import TakeHeads
from ....importing.recurrent import Recur
from ....importing.weights import Weights
from ..constants import Constants
from ..processor import Processor
from ..views import Graph, View
from . import embeddings, imported, layout, levels, norms, quantised
from .attention import attention
from .caches import take_heads
from .convolution import convolution
from .extremes import extreme
from .matmul import matmul
from .recurrent import recur
from .regions import align_regions
from .scatter import scatter_rows
from .transposed import transposed_convolution

Planner = Callable[[Graph, relax.Call], "View | list[View] | None"]

_OPS: dict[Planner, str] = {
    layout.elementwise: """
        abs acos acosh add asin asinh astype atan atanh bitwise_and bitwise_not bitwise_or
        bitwise_xor ceil clip cos cosh divide equal erf exp floor floor_divide floor_mod greater
        greater_equal isfinite isinf isnan left_shift less less_equal log logical_and logical_not
        logical_or logical_xor maximum minimum mod multiply negative not_equal power right_shift
        round rsqrt sigmoid sign sin sinh sqrt square subtract tan tanh where
        nn.gelu nn.gelu_tanh nn.leakyrelu nn.relu nn.silu nn.softplus
    """,
    layout.along_axis: "nn.prelu",
    levels.quantise: "quantize",
    levels.dequantise: "dequantize",
    layout.permute: "permute_dims",
    layout.reshape: "reshape squeeze expand_dims flatten",
    layout.broadcast: "broadcast_to",
    layout.reduce: "mean prod variance",
    imported.reduce_or_combine: "sum max min",
    imported.ready_made_kernel: "call_tir",
    layout.concat: "concat",
    layout.split: "split",
    layout.strided_slice: "strided_slice",
    embeddings.take: "take",
    layout.spatial: """
        nn.max_pool1d nn.max_pool2d nn.max_pool3d nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d
        nn.adaptive_avg_pool2d image.resize2d
    """,
    norms.softmax: "nn.softmax nn.log_softmax",
    norms.layer_norm: "nn.layer_norm nn.rms_norm",
    matmul: "matmul",
    scatter_rows: "scatter_nd",
    convolution: "nn.conv1d nn.conv2d nn.conv3d",
    transposed_convolution: "nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose",
}
_PLANNERS = {f"relax.{op}": planner for planner, ops in _OPS.items() for op in ops.split()}
_KERNEL_OPS: dict[type, Callable[[Graph, Any, relax.Call], View]] = {
    Recur: recur,
    TakeHeads: take_heads,
    kernel_ops.AlignRegions: align_regions,
    kernel_ops.Attend: attention,
    kernel_ops.BlockMatMul: quantised.block_matmul,
    kernel_ops.BlockTake: embeddings.block_take,
    kernel_ops.ByteTable: levels.look_up,
    kernel_ops.IntegerConv: quantised.integer_convolution,
    kernel_ops.Extreme: extreme,
    kernel_ops.IntegerMatMul: quantised.integer_matmul,
}


def _has_known_dims(call: relax.Call) -> bool:
    """Of every tensor that it takes or gives."""
    types = [expr.ty for expr in (call, *call.args)]
    types += [field for ty in types if isinstance(ty, tvm.ir.TupleType) for field in ty.fields]
    tensors = [ty for ty in types if isinstance(ty, relax.TensorType)]
    return all(has_known_dims(ty) for ty in tensors)


@relax.expr_functor.mutator
class _Planning(relax.PyExprMutator):  # type: ignore[misc]
    """Binds each variable to its value as the model has it. The planners read the views instead,
    so most of those bindings end up unused."""

    def __init__(self, mod: tvm.IRModule, cpu: Processor, weights: Weights) -> None:
        super().__init__(mod)
        self.constants = Constants(weights)
        self.new_graph = functools.partial(Graph, mod, self.builder_, cpu, self.constants)
        self.graph = self.new_graph()
        self.labels: dict[relax.Var, str] = {}
        self.results: dict[
            str, View | None
        ] = {}  # by label, what the last variable of a node holds

    def _block(
        self, visit: Callable[[relax.BindingBlock], relax.BindingBlock], block: relax.BindingBlock
    ) -> relax.BindingBlock:
        outer, self.graph = self.graph, self.new_graph()
        self.labels |= origins.labels_in(block)
        visited = visit(block)
        self.graph = outer
        return visited

    def visit_binding_block_(self, block: relax.BindingBlock) -> relax.BindingBlock:
        return self._block(super().visit_binding_block_, block)

    def visit_dataflow_block_(self, block: relax.DataflowBlock) -> relax.BindingBlock:
        return self._block(super().visit_dataflow_block_, block)

    def visit_var_binding_(self, binding: relax.VarBinding) -> None:
        var, value, graph = (
            binding.var,
            self.builder_.normalize(self.visit_expr(binding.value)),
            self.graph,
        )
        graph.label = self.labels.get(var, "")
        is_alias = isinstance(value, relax.Var)
        if isinstance(value, tvm.ir.TupleGetItem) and value.tuple_value in graph.parts:
            value = self._bind_view(var, graph.parts[value.tuple_value][value.index])
        elif isinstance(value, tvm.ir.Call) and isinstance(value.op, tvm.ir.Op):
            value = self._plan(var, value)
        if origins.label_of(var) and not is_alias:
            self.results[graph.label] = graph.views.get(var)
        self.builder_.emit_normalized(relax.VarBinding(var, self.builder_.normalize(value)))

    def _bind_view(self, var: relax.Var, view: View) -> relax.Expr:
        self.graph.views[var] = view
        return self.graph.tensor(view)

    def _plan(self, var: relax.Var, call: relax.Call) -> relax.Expr:
        graph = self.graph
        graph.calls[var] = call
        if self.constants.record(var, call):
            return self.constants.folded(var) if self.constants.is_compact(var) else call
        if op := kernel_ops.of(call):
            return self._bind_view(var, _KERNEL_OPS[type(op)](graph, op, call))
        planner = _PLANNERS.get(call.op.name)
        result = planner(graph, call) if planner and _has_known_dims(call) else None
        if isinstance(result, list):
            graph.parts[var] = result
            return relax.Tuple([graph.tensor(part) for part in result])
        return call if result is None else self._bind_view(var, result)


def _matrices(function: relax.Function) -> set[tuple[int, ...]]:
    found: set[tuple[int, ...]] = set()

    def note(expr: relax.Expr) -> None:
        is_matmul = isinstance(expr, relax.Call) and getattr(expr.op, "name", "") == "relax.matmul"
        if is_matmul and has_known_dims(expr.args[1].ty) and is_static(*dims_of(expr.args[1])):
            found.add(tuple(dims_of(expr.args[1])))

    relax.analysis.post_order_visit(function, note)
    return found


def plan(mod: tvm.IRModule, cpu: Processor, weights: Weights) -> tvm.IRModule:
    planning = _Planning(mod, cpu, weights)
    for name, function in mod.functions_items():
        if isinstance(function, relax.Function):
            planning.constants.matrices = _matrices(function)
            planned = relax.analysis.remove_all_unused(planning.visit_expr(function))
            planning.builder_.update_func(name, weights.settled(planned))
    views = {label: view for label, view in planning.results.items() if view is not None}
    held = [(v.data, label, v.order) for label, v in views.items() if isinstance(v.data, relax.Var)]
    return origins.with_results(planning.builder_.get(), held)
