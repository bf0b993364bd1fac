"""The fast pipeline for Relax, whole and in its three steps: kernels, schedule, lower."""

from __future__ import annotations

import tvm
from tvm.target import Target

from . import compat
from .schedules.cpu import pipeline as cpu
from .schedules.cpu.processor import Processor
from .schedules.cuda import pipeline as cuda

_DEVICES = {"llvm": cpu, "cuda": cuda}


def has_schedules(target: Target) -> bool:
    return compat.has_shared_expressions() and target.kind.name in _DEVICES


def vector_bits(target: Target) -> int:
    """The width of the vectors that the schedules use on this CPU."""
    return Processor.of(target).vector_bits


def kernels(mod: tvm.IRModule, target: Target) -> tvm.IRModule:
    """Fuse the ops into PrimFuncs, each named after the ops in it."""
    return _DEVICES[target.kind.name].kernels(mod, target)


def schedule(mod: tvm.IRModule, target: Target) -> tvm.IRModule:
    """Schedule each PrimFunc that is not marked `tirx.is_scheduled`."""
    return _DEVICES[target.kind.name].schedule(mod, target)


def lower(target: Target) -> tvm.transform.Pass:
    """From scheduled kernels to what the VM's code generator takes."""
    return _DEVICES[target.kind.name].lower(target)


def relax_pipeline(target: Target, has_kernels: bool = False) -> tvm.transform.Pass:
    """The three steps as one pass, for `tvm.compile(mod, target, relax_pipeline=...)`."""

    def run(mod: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        return lower(target)(schedule(mod if has_kernels else kernels(mod, target), target))

    return tvm.transform.module_pass(run, opt_level=0, name="OnnxRewritePipeline")
