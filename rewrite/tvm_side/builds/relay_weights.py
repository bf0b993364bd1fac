"""Set the weights of a Relay module apart, as its kernels read them."""

from __future__ import annotations

import functools
from typing import Any

import tvm
from tvm import relay, te, tir

from ..weights_file import LEAST_BYTES, STAMP, Handle


def packed(mod: tvm.IRModule, target: Any, is_graph: bool) -> tvm.IRModule:
    """After all that the build would do to its constants. Only the graph's alters layouts."""
    if is_graph:
        return relay.optimize(mod, target)[0]
    with tvm.transform.PassContext(2):
        return relay.transform.FoldConstant()(mod)


def lifted(mod: tvm.IRModule) -> tuple[tvm.IRModule, list[Handle]]:
    """With its big constants as its last parameters."""
    variables: list[Any] = []
    weights: list[Handle] = []

    class Lifting(relay.ExprMutator):  # type: ignore[misc]
        def visit_function(self, function: Any) -> Any:
            is_kernel = function.attrs and "Primitive" in function.attrs
            return function if is_kernel else super().visit_function(function)

        def visit_constant(self, constant: Any) -> Any:
            data = constant.data
            weight = Handle(tuple(data.shape), data.dtype, lambda: [data.numpy()])
            if weight.nbytes < LEAST_BYTES:
                return constant
            weights.append(weight)
            variables.append(relay.var(f"weight.{len(variables)}", None, data.shape, data.dtype))
            return variables[-1]

    lifting, main = Lifting(), mod["main"]
    relay.analysis.post_order_visit(main.body, _in_turn(lifting, main))
    body = lifting.visit(main.body)
    return _with_main(mod, [*main.params, *variables], body), weights


def _in_turn(lifting: Any, main: Any) -> Any:
    """The mutator recurses, and remembers. Given each call after its operands, it stays shallow."""
    inner: set[Any] = set()

    def note(expr: Any) -> None:
        if isinstance(expr, relay.Function):
            relay.analysis.post_order_visit(expr.body, inner.add)

    relay.analysis.post_order_visit(main.body, note)
    return lambda expr: isinstance(expr, relay.Call) and expr not in inner and lifting.visit(expr)


def taking_stamp(mod: tvm.IRModule, numbers: list[int], has_values: bool) -> tvm.IRModule:
    """Relay checks an input only where a kernel reads it, so one does."""
    shape, dtype = ([len(numbers)], "int32") if has_values else (numbers, "uint8")
    main, stamp = mod["main"], relay.var(STAMP, None, shape, dtype)
    check = relay.Call(_check(tuple(numbers) if has_values else ()), [stamp])
    body = relay.Let(relay.var("checked"), check, main.body)
    return _with_main(mod, [*main.params, stamp], body)


def _with_main(mod: tvm.IRModule, parameters: list[Any], body: Any) -> tvm.IRModule:
    functions = dict(mod.functions.items())
    functions[mod.get_global_var("main")] = relay.Function(parameters, body)
    return relay.transform.InferType()(tvm.IRModule(functions, mod.type_definitions))


@functools.lru_cache(None)
def _check(values: tuple[int, ...]) -> Any:
    """An op that fails on other values. It is declared to have effects, so that it stays."""

    name = "_".join(["check_weights", *map(str, values)])

    def body(inputs: Any, outputs: Any) -> Any:
        tests = [inputs[0].vload([i]) == value for i, value in enumerate(values)]
        refusal = tir.StringImm("these weights do not belong to this library")
        done = outputs[0].vstore([0], tir.const(1, "uint8"))
        return tir.AssertStmt(tir.all(*tests), refusal, done) if tests else done

    def compute(_: Any, inputs: Any, __: Any) -> list[Any]:
        return [te.extern([1], inputs, body, dtype="uint8")]

    @tvm.target.override_native_generic_func(name)  # type: ignore[untyped-decorator]
    def strategy(*_: Any) -> Any:
        ours = relay.op.OpStrategy()
        ours.add_implementation(compute, lambda _, outs, __: te.create_schedule(outs[0].op))
        return ours

    relay.op.op.register(name)
    op = relay.op.get(name)
    op.set_num_inputs(1)
    op.add_type_rel("Checked", lambda *_: relay.TensorType([1], "uint8"))
    relay.op.op.register_pattern(name, relay.op.OpPattern.OPAQUE)
    relay.op.op.register_stateful(name, True)
    relay.op.op.register_strategy(name, strategy)
    return op
