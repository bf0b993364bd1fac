"""The three steps of the fast pipeline, for a GPU."""

from __future__ import annotations

import tvm
from tvm import relax, tirx
from tvm.relax.backend.cuda import pipeline as stock
from tvm.target import Target

from ...importing.weights import Weights
from ..fusing import keep_scalars_apart
from ..stages import IS_SCHEDULED
from . import attention, launches, rules


def kernels(mod: tvm.IRModule, target: Target, weights: Weights) -> tvm.IRModule:
    passes, mod = relax.transform, mod.clone()
    if weights.handles:  # FoldConstant works on constants
        mod["main"] = weights.bound(mod["main"])
    with target:
        mod = attention.fuse(passes.DecomposeOpsForInference()(mod))
        steps = [
            *stock.library_dispatch_passes(target),
            passes.LegalizeOps(),
            passes.AnnotateTIROpPattern(),
            keep_scalars_apart(),
            passes.FoldConstant(),
            passes.FuseOps(),
            passes.FuseTIR(),
        ]
        return tvm.transform.Sequential(steps)(mod)


def schedule(mod: tvm.IRModule, target: Target) -> tvm.IRModule:
    """The arithmetic on dims is no kernel: `lower` makes host functions of it."""
    mod = mod.clone()
    with target:
        for name, function in mod.functions_items():
            if isinstance(function, tirx.PrimFunc) and not any(
                function.attrs.get(mark) for mark in (IS_SCHEDULED, "tirx.is_host_func")
            ):
                mod[name] = rules.scheduled(function, target).with_attr(IS_SCHEDULED, True)
    return mod


def lower(target: Target) -> tvm.transform.Pass:
    return tvm.transform.Sequential(
        [
            *stock.dataflow_lower_passes(target),
            tirx.transform.Apply(launches.skip_empty),
            *stock.finalize_passes(target),
        ]
    )
