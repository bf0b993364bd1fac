"""The three steps of the fast pipeline on a CPU."""

from __future__ import annotations

import tvm
from tvm import relax, tirx
from tvm.relax.backend.cpu_generic import pipeline as stock
from tvm.target import Target

from ... import dumps
from ...importing.weights import Weights
from ..fusing import keep_scalars_apart
from ..outlining import outline_branches
from .lowering.passes import lower_kernel
from .marks import PATTERN
from .ops.planning import plan
from .processor import Processor
from .rules.scheduling import schedule_kernel


def kernels(mod: tvm.IRModule, target: Target, weights: Weights) -> tvm.IRModule:
    steps = relax.transform
    before = [
        steps.DecomposeOpsForInference(),
        *stock.library_dispatch_passes(target),
        steps.ConvertToDataflow(min_size=1),
        steps.CanonicalizeBindings(),
    ]
    legalise = steps.LegalizeOps(skip_ops=["relax.reshape"])  # which the VM does without a copy
    after = [
        steps.DeadCodeElimination(),
        legalise,
        steps.AnnotateTIROpPattern(),
        tirx.transform.Apply(_with_own_pattern),
        keep_scalars_apart(),
        steps.FuseOps(fuse_opt_level=2),
        steps.FuseTIR(),
        legalise,  # until here, a size that the data decides can have two names
        steps.DeadCodeElimination(),
    ]
    with target:
        mod = plan(tvm.transform.Sequential(before)(mod), Processor.of(target), weights)
        return tvm.transform.Sequential(after)(dumps.after("planned", outline_branches(mod)))


def _with_own_pattern(kernel: tirx.PrimFunc) -> tirx.PrimFunc:
    if PATTERN not in kernel.attrs:
        return kernel
    return kernel.with_attr("op_pattern", kernel.attrs[PATTERN]).without_attr(PATTERN)


def schedule(mod: tvm.IRModule, target: Target) -> tvm.IRModule:
    cpu = Processor.of(target)
    return tirx.transform.Apply(lambda function: schedule_kernel(function, cpu))(mod)


def lower(target: Target) -> tvm.transform.Pass:
    steps, cpu = relax.transform, Processor.of(target)
    return tvm.transform.Sequential(
        [
            steps.ToNonDataflow(),
            steps.RemovePurityChecking(),
            steps.CallTIRRewrite(),
            tirx.transform.Apply(lambda function: lower_kernel(function, cpu)),
            *stock.finalize_passes(target),
        ]
    )
