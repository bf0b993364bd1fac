"""The fast pipeline for Relax, whole and in its three steps: kernels, schedule, lower."""

from __future__ import annotations

import tvm
from tvm import relax
from tvm.relax.backend.cpu_generic import pipeline as stock
from tvm.target import Target

from .schedules.cpu.processor import Processor
from .schedules.cuda import pipeline as cuda


def has_schedules(target: Target) -> bool:
    return bool(target.kind.name in ("llvm", "cuda"))


def vector_bits(target: Target) -> int:
    """The width of the vectors that the schedules use on this CPU."""
    return Processor.of(target).vector_bits


def kernels(mod: tvm.IRModule, target: Target) -> tvm.IRModule:
    """Fuse the ops into PrimFuncs, each named after the ops in it."""
    if target.kind.name == "cuda":
        return cuda.kernels(mod, target)
    with target:
        mod = relax.transform.DecomposeOpsForInference()(mod)
        for step in stock.library_dispatch_passes(target):
            mod = step(mod)
        return relax.transform.LegalizeOps()(mod)


def schedule(mod: tvm.IRModule, target: Target) -> tvm.IRModule:
    """Schedule each PrimFunc that is not marked `tirx.is_scheduled`."""
    if target.kind.name == "cuda":
        return cuda.schedule(mod, target)
    return mod


def lower(target: Target) -> tvm.transform.Pass:
    """From scheduled kernels to what the VM's code generator takes."""
    if target.kind.name == "cuda":
        return cuda.lower(target)
    return tvm.transform.Sequential(
        [*stock.dataflow_lower_passes(target), *stock.finalize_passes(target)]
    )


def relax_pipeline(target: Target) -> tvm.transform.Pass:
    """The three steps as one pass, for `tvm.compile(mod, target, relax_pipeline=...)`."""

    def run(mod: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        return lower(target)(schedule(kernels(mod, target), target))

    return tvm.transform.module_pass(run, opt_level=0, name="OnnxRewritePipeline")
