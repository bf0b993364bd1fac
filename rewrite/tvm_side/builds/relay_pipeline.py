"""The fast pipeline for Relay: its own passes, with our kernels under a target key of ours.

Relay picks an op's strategy by the target's first key that has one, so whatever our kernels
decline goes on to TVM's own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from tvm import relay, topi
from tvm.relay.dataflow_pattern import rewrite
from tvm.relay.op import OpStrategy, strategy
from tvm.target import Target

from ..schedules.cpu.processor import Processor
from ..schedules.relay import arithmetic, convolution, products, rows, stages, steering

KEY = "onnx_rewrite"


def prepare(mod: tvm.IRModule, target: Target) -> tuple[tvm.IRModule, Target, dict[str, Any]]:
    """The module, the target and the `PassContext`'s config to build with."""
    cpu = Processor.of(target)
    _register(target, cpu)
    # Quantised weights are folded to float32 too: our kernels for that beat those of `qnn`.
    passes = [relay.transform.FoldConstant(fold_qnn=True), relay.transform.InferType()]
    with tvm.transform.PassContext(2):
        mod = tvm.transform.Sequential([relay.transform.InferType(), *passes])(mod)
        steered = [steering.Products(cpu), steering.Convolutions(cpu), steering.Squares()]
        steered.append(steering.Barriers())
        mod["main"] = rewrite(steered, mod["main"], mod)
        mod = relay.transform.InferType()(mod)
    keyed = Target({**target.export(), "keys": [KEY, *target.keys]})
    return mod, keyed, {"tir.add_lower_pass": [(1, arithmetic.in_place_of_libm)]}


def _register(target: Target, cpu: Processor) -> None:
    def stock(generic: Any, *args: Any) -> Any:
        with target:
            return generic(*args)

    def kernel(
        generic: Any, compute: Any, schedule: Any, takes: Callable[[Any, Sequence[Any]], bool]
    ) -> None:
        def choose(attrs: Any, inputs: Sequence[Any], out_type: Any, _: Target) -> Any:
            if not (stages.are_static_floats([*inputs, out_type]) and takes(attrs, inputs)):
                return stock(generic, attrs, inputs, out_type, target)
            ours = OpStrategy()
            ours.add_implementation(
                lambda attrs, inputs, _: [compute(attrs, inputs, cpu)],
                lambda _, outs, __: schedule(outs, cpu),
                name=f"{compute.__name__}.{KEY}",
            )
            return ours

        generic.register(KEY, choose, True)

    def loops(generic: Any, schedule: Any, takes: Callable[[Sequence[Any]], bool]) -> None:
        def choose(attrs: Any, outs: Sequence[Any], _: Target) -> Any:
            return schedule(outs, cpu) if takes(outs) else stock(generic, attrs, outs, target)

        generic.register(KEY, choose, override=True)

    def inlining(name: str) -> None:
        """hhb-tvm leaves a fused kernel that ends in this op as a loop for each of its ops."""

        def schedule(_: Any, outs: Sequence[Any], __: Target) -> Any:
            if _is_injective(outs):
                return _schedule_injective(outs, cpu)
            with target:
                return getattr(topi.generic, f"schedule_{name}")(outs)

        def choose(*_: Any) -> Any:
            ours = OpStrategy()
            compute = strategy.wrap_topi_compute(getattr(topi, name))
            ours.add_implementation(compute, schedule, name=f"{name}.{KEY}")
            return ours

        if hasattr(strategy, f"{name}_strategy"):
            getattr(strategy, f"{name}_strategy").register(KEY, choose, override=True)

    def alter(attrs: Any, inputs: Sequence[Any], types: Sequence[Any], out_type: Any) -> Any:
        args = attrs, inputs, types, out_type
        return steering.blocked_convolution(*args, cpu) or stock(topi.nn.conv2d_alter_layout, *args)

    def has_ranks(*ranks: int) -> Callable[[Any, Sequence[Any]], bool]:
        return lambda _, inputs: tuple(len(each.shape) for each in inputs) == ranks

    def is_along_rows(attrs: Any, inputs: Sequence[Any]) -> bool:
        rank = len(inputs[0].shape)
        return rank > 1 and int(attrs.axis) % rank == rank - 1

    topi.nn.conv2d_alter_layout.register(KEY, alter, override=True)
    kernel(strategy.dense_pack_strategy, products.dense_pack, products.schedule, has_ranks(2, 3))
    kernel(
        strategy.batch_matmul_strategy, products.batch_matmul, products.schedule, has_ranks(3, 3)
    )
    blocked = functools.partial(kernel, schedule=convolution.schedule, takes=has_ranks(5, 6))
    blocked(strategy.conv2d_NCHWc_strategy, convolution.dense)
    blocked(strategy.depthwise_conv2d_NCHWc_strategy, convolution.depthwise)
    kernel(strategy.softmax_strategy, rows.softmax, rows.schedule_softmax, is_along_rows)
    loops(strategy.schedule_reduce, rows.schedule_reduction, rows.is_plain_reduction)
    loops(strategy.schedule_injective, _schedule_injective, _is_injective)
    for name in ("add", "subtract", "multiply", "divide"):
        inlining(name)


def _is_injective(outs: Sequence[Any]) -> bool:
    ops = stages.stages_of(outs)
    reads = [tensor for op in ops for tensor in op.input_tensors]
    is_plain = all(isinstance(t.op, tvm.te.ComputeOp | tvm.te.PlaceholderOp) for t in reads)
    return (
        is_plain
        and all(out.op in ops for out in outs)
        and stages.are_static([*outs, *reads])
        and not any(op.reduce_axis for op in ops)
    )


def _schedule_injective(outs: Sequence[Any], cpu: Processor) -> Any:
    schedule, _ = stages.inlined(outs)
    for op in dict.fromkeys(out.op for out in outs):
        stages.elementwise(schedule[op], cpu)
    return schedule
