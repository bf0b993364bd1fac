"""The calls of Relax's VM into the C code that is linked with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tvm import relax
from tvm.relax.utils import convert_to_expr

from .. import compat, weights_file
from ..records import Guard
from . import guard_nodes, source

OP = "CastLike"  # one of the few ops to which the importer lets a shape through
_GUARD, _WEIGHT, _COPY = "onnx_rewrite_guard", "onnx_rewrite_weight", "vm.builtin.to_device"
_CPU = 1
_DTYPE_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}


def converter(guards: Sequence[Guard], device: int) -> Callable[[Any], Any]:
    """`device` is the DLPack type of the library's."""

    def convert(node: Any) -> Any:
        def call(name: str, *args: Any, like: Any) -> Any:
            return node.builder.emit(compat.pure_call(name, args, compat.type_of(like)))

        def copied(tensor: Any, to: int) -> Any:
            return call(_COPY, tensor, to, 0, like=tensor)

        if guard_nodes.ATTRIBUTE not in node.attrs:
            return None
        guard = guards[node.attrs[guard_nodes.ATTRIBUTE]]
        *tensors, operand = (_as_tensor(node.builder, each) for each in node.inputs)
        if device != _CPU:
            tensors[: guard.read] = [copied(tensor, _CPU) for tensor in tensors[: guard.read]]
        # The plan of memory would hand the operand's own to another tensor.
        return call(_GUARD, guard.program, *tensors, copied(operand, device), like=operand)

    return convert


def _as_tensor(builder: Any, expr: Any) -> Any:
    """The importer holds what it computes from dims as a shape or a number."""
    if compat.gives_tensors(expr):
        return expr
    if type(compat.type_of(expr)).__name__.startswith("Shape"):
        return builder.emit(relax.op.shape_to_tensor(expr))
    vector = relax.op.shape_to_tensor(relax.ShapeExpr([compat.number_in(expr)]))
    return builder.emit(relax.op.reshape(builder.emit(vector), []))


def _binding(var: Any, name: str, *args: Any) -> Any:
    return relax.VarBinding(
        var, relax.Call(relax.ExternFunc(name), list(map(convert_to_expr, args)))
    )


def _starting_with(function: Any, bindings: list[Any], parameters: Sequence[Any]) -> Any:
    body = relax.SeqExpr([relax.BindingBlock(bindings), *function.body.blocks], function.body.body)
    result = compat.result_type(function)
    return relax.Function(list(parameters), body, result, function.is_pure, function.attrs)


def guarded(function: Any, guard: Guard, names: Sequence[str], device: int) -> Any:
    """A lowered function, so that the guard comes before any work on dims and any allocation.
    `names` are those of its first parameters in ONNX."""
    tensors, bindings = [function.params[names.index(name)] for name in guard.tensors], []
    for place in range(guard.read if device != _CPU else 0):
        bindings.append(_binding(relax.Var("on_host"), _COPY, tensors[place], _CPU, 0))
        tensors[place] = bindings[-1].var
    bindings.append(_binding(relax.Var("guarded"), _GUARD, guard.program, *tensors))
    return _starting_with(function, bindings, function.params)


def holding_weights(function: Any, path: str) -> tuple[Any, str]:
    """A lowered function without its last parameters, the arrays of that file; and its C code."""
    places = weights_file.places(path)
    inputs, weights = list(function.params)[: -len(places)], list(function.params)[-len(places) :]
    bindings = [
        _binding(var, _WEIGHT, offset, _DTYPE_CODES[dtype.kind], 8 * dtype.itemsize, *shape)
        for var, (shape, dtype, offset) in zip(weights, places, strict=True)
    ]
    definition = f'#define WEIGHTS "{source.in_quotes(source.in_quotes(path))}"\n'
    return _starting_with(function, bindings, inputs), definition + source.part("weights.c")
