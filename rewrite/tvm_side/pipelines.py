"""The fast pipeline for Relax, whole and in its three steps: kernels, schedule, lower."""

from __future__ import annotations

import tvm
from tvm.target import Target

from . import dumps
from .importing.weights import Weights
from .schedules.cpu import pipeline as cpu
from .schedules.cuda import pipeline as cuda
from .schedules.stages import UNSCHEDULED, find

_DEVICES = {"llvm": cpu, "cuda": cuda}
_WORK = (tvm.tirx.For, tvm.tirx.While, tvm.tirx.Evaluate)  # arithmetic on dims has none of these


def has_schedules(target: Target) -> bool:
    return target.kind.name in _DEVICES


def kernels(mod: tvm.IRModule, target: Target, weights: Weights | None = None) -> tvm.IRModule:
    """Pack the weights, and fuse the ops into PrimFuncs, each named after the ops in it."""
    return dumps.after(
        "fused", _DEVICES[target.kind.name].kernels(mod, target, weights or Weights())
    )


def schedule(mod: tvm.IRModule, target: Target) -> tvm.IRModule:
    """Schedule each PrimFunc that is not marked `tirx.is_scheduled`."""
    return dumps.after("scheduled", _DEVICES[target.kind.name].schedule(mod, target))


def unscheduled(mod: tvm.IRModule) -> dict[str, str]:
    """The kernels whose loops `schedule` has left as they were, with the cause if it failed."""
    return {
        name.name_hint: str(function.attrs[UNSCHEDULED])
        for name, function in mod.functions_items()
        if UNSCHEDULED in function.attrs and find(function.body, _WORK)
    }


def lower(target: Target) -> tvm.transform.Pass:
    """From scheduled kernels to what the VM's code generator takes."""

    def run(mod: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        return dumps.after("lowered", _DEVICES[target.kind.name].lower(target)(mod))

    return tvm.transform.module_pass(run, opt_level=0, name="OnnxRewriteLowering")


def relax_pipeline(target: Target) -> tvm.transform.Pass:
    """The three steps as one pass, for `tvm.compile(mod, target, relax_pipeline=...)`."""

    def run(mod: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        return lower(target)(schedule(kernels(mod, target), target))

    return tvm.transform.module_pass(run, opt_level=0, name="OnnxRewritePipeline")
