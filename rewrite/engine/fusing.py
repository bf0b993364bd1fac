"""A rule of the stage `fuse` fires only where legalising would not take its result apart again."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.engine.opsets import at_opset, emit_again
from onnx_rewrite.engine.rule import Apply, Site
from onnx_rewrite.graph.emit import NeedsOpset
from onnx_rewrite.graph.model import Node, Unknown


def only_where_supported(apply: Apply) -> Apply:
    def fuse(b: Site, node: Node) -> Any:
        try:
            return _supported(apply, b, node)
        except NeedsOpset as need:
            _try_at(need.opset, apply, b, node)
            raise

    return fuse


def _supported(apply: Apply, b: Site, node: Node) -> Any:
    made = apply(b, node)
    for built in b.nodes:
        if defects := b.defects(built):
            raise Unknown(f"the new {built.kind} would not be supported: {defects[0].reason}")
    return made


def _try_at(opset: int, apply: Apply, b: Site, node: Node) -> None:
    """Raises Unknown if the opset would be raised for nothing, or at the cost of another node."""
    trial = Site(node, b.targets, b.memory)
    try:
        with at_opset(b.model, opset), trial.active():
            _supported(apply, trial, node)
    except NeedsOpset as need:
        return _try_at(need.opset, apply, b, node)
    key = _try_at, opset, b.model.sweep
    if key not in b.memory:
        b.memory[key] = _first_loss(b, opset)
    if b.memory[key]:
        raise Unknown(f"it needs opset {opset}, at which {b.memory[key]}")
    return None


def _first_loss(b: Site, opset: int) -> str:
    """What a target would no longer support at that opset; empty if nothing."""
    standard = [node for node in b.model.graph.walk() if node.schema and not node.domain]
    before = {node: {defect.importer for defect in b.targets.defects(node)} for node in standard}
    with at_opset(b.model, opset):
        for node in standard:
            trial = Site(node, b.targets, b.memory)
            try:
                emit_again(trial, node)
            except (Unknown, NeedsOpset):
                return f"{node.kind} {node.label!r} cannot be written"
            for defect in (defect for made in trial.nodes for defect in trial.defects(made)):
                if defect.importer not in before[node]:
                    return f"{node.kind} {node.label!r} is not supported: {defect.reason}"
    return ""
