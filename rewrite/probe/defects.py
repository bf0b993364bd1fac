"""Hold the defects of a target to their examples: each is taken by its defect, and fails in TVM."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from onnx_rewrite.backends.process import TVMProcess
from onnx_rewrite.base.errors import RewriteError
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.pipeline import verdicts
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.targets.description import KnownDefect
from onnx_rewrite.verify import examples, oracle

_MODES = {"relax": ("vm", "fused"), "relay": ("vm", "build", "unfrozen")}  # those that fit covers
_TIMEOUT = 30  # the defect may be that TVM never finishes


class Finding(NamedTuple):
    shows: bool
    what: str


def _judged(defect: KnownDefect, target: str | os.PathLike[str]) -> Record:
    model = examples.parse(defect.example, f"the example of {defect.id}")
    return rewrite_model(model, Options(rules=[], target=target))


def mistake(defect: KnownDefect, target: str | os.PathLike[str]) -> str:
    """What is wrong with the example; empty if the defect is why one of its nodes is illegal."""
    if not defect.example:
        return "it has no example"
    try:
        record = _judged(defect, target)
    except RewriteError as error:
        return str(error)
    nodes, targets = record.model.graph.walk(), record.targets
    judges = (targets.defects, targets.corners, targets.fusion_defects)
    found = [each for node in nodes for judge in judges for each in judge(node)]
    if any(each.id == defect.id for each in found):
        return ""
    instead = f"; it has another: {found[0].reason}" if found else ""
    return f"the example does not have this defect{instead}"


def in_tvm(defect: KnownDefect, target: str | os.PathLike[str], tvm: TVMProcess) -> Finding:
    """Run the example as it stands, beside onnxruntime, until TVM fails or is wrong."""
    record = _judged(defect, target)
    feeds: list[oracle.Feeds] = [examples.feeds_for(record.proto, variant) for variant in (0, 1)]
    feeds, wants = _answered(record.proto, feeds)
    device = record.targets[0].data.device
    for mode in _MODES[tvm.importer] if device == "cpu" else (f"{device}-build",):
        if mode == "build" and verdicts.needs_vm(record.model):
            continue
        run = tvm.run(record.proto.SerializeToString(), feeds, mode, _TIMEOUT)
        if run.stage:
            return Finding(True, f"fails to {run.stage} ({mode}): {run.cause}")
        for gots, right in zip(run.outputs, wants, strict=False):
            if difference := oracle.mismatch(gots, right):
                return Finding(True, f"is wrong ({mode}): {difference}")
    return Finding(False, "TVM gets the example right" if wants else "TVM alone runs the example")


def _answered(
    model: ModelProto, feeds: list[oracle.Feeds]
) -> tuple[list[oracle.Feeds], list[list[Array]]]:
    """The inputs that the model takes, and the right outputs. None, where only TVM is left."""
    for run in (oracle.in_onnxruntime, oracle.in_reference):
        for taken in (feeds, feeds[:1]):
            with suppress(oracle.NoAnswer):
                return taken, run(model, taken)
    return feeds[:1], []
