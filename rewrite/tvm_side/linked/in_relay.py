"""Guards as ops of Relay, whose kernels call the C code that is linked with them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tvm
from tvm import relay, te, tir
from tvm.relay.frontend import onnx as frontend
from tvm.relay.op import _tensor

from ..records import Guard
from . import guard_nodes

OP = "OnnxRewriteGuard"
_numbers = itertools.count()


@contextmanager
def converting(guards: Sequence[Guard]) -> Iterator[None]:
    """The importer has no way to be given a converter."""
    stock = frontend._get_convert_map

    def convert(inputs: Any, attrs: Any, _: Any) -> Any:
        return relay.Call(
            _op(guards[attrs[guard_nodes.ATTRIBUTE]].program, len(inputs)), list(inputs)
        )

    frontend._get_convert_map = lambda *args: {**stock(*args), OP: convert}
    try:
        yield
    finally:
        frontend._get_convert_map = stock


def guarded(function: Any, guard: Guard) -> Any:
    by_name = {parameter.name_hint: parameter for parameter in function.params}
    tensors = [*(by_name[name] for name in guard.tensors), relay.const(0)]
    call = relay.Call(_op(guard.program, len(tensors)), tensors)
    return relay.Function(function.params, relay.Let(relay.var("guarded"), call, function.body))


def _kernel(program: str, inputs: Sequence[Any], output: Any) -> Any:
    fields = []
    for buffer in inputs:
        dtype = tvm.DataType(buffer.dtype)
        address = tir.call_extern("int64", "onnx_rewrite_address", buffer.data)
        fields += [address, dtype.type_code, dtype.bits, len(buffer.shape), *buffer.shape]
    table = tir.decl_buffer([len(fields)], "int64", "table")
    stores = [table.vstore([i], tir.Cast("int64", field)) for i, field in enumerate(fields)]
    arguments = tir.StringImm(program), len(inputs), table.data, output.data
    fails = tir.call_extern("int32", "onnx_rewrite_guard", *arguments) != 0
    stop = tir.Evaluate(tir.call_intrin("int32", "tir.tvm_throw_last_error"))
    room = tir.call_intrin("handle", "tir.tvm_stack_alloca", tir.StringImm("shape"), len(fields))
    return tir.LetStmt(table.data, room, tir.SeqStmt([*stores, tir.IfThenElse(fails, stop, None)]))


def _op(program: str, count: int) -> Any:
    """It gives a copy of its last operand. It is declared to have effects, so that it stays."""
    name = f"guard{next(_numbers)}"

    def compute(_: Any, inputs: Any, __: Any) -> list[Any]:
        def body(buffers: Any, outputs: Any) -> Any:
            return _kernel(program, buffers, outputs[0])

        return [te.extern([inputs[-1].shape], list(inputs), body, dtype=[inputs[-1].dtype])]

    @tvm.target.override_native_generic_func(name)  # type: ignore[untyped-decorator]
    def strategy(*_: Any) -> Any:
        ours = relay.op.OpStrategy()
        ours.add_implementation(compute, lambda _, outs, __: te.create_schedule(outs[0].op))
        return ours

    def shape(attrs: Any, shapes: Any, ranks: Any) -> Any:
        return _tensor.elemwise_shape_func(attrs, list(shapes)[-1:], ranks)

    relay.op.op.register(name)
    op = relay.op.get(name)
    op.set_num_inputs(count)
    op.add_type_rel(f"LikeLast{count}", lambda types, _: types[-1])
    relay.op.op.register_pattern(name, relay.op.OpPattern.OPAQUE)
    relay.op.op.register_stateful(name, True)
    relay.op.op.register_strategy(name, strategy)
    relay.op.op.register_shape_func(name, False, shape)
    return op
