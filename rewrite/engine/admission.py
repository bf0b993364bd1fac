"""The checks that stand between what a rule made and the graph."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.engine.lookahead import lasting_defects
from onnx_rewrite.engine.rule import Rule, Site
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.editor import can_be_output, needed
from onnx_rewrite.graph.model import Node, Unknown, Value


def admit(rule: Rule, b: Site, node: Node, made: Any) -> list[Value | None]:
    """The replacement as one value for each output. Raises Unknown with the reason to refuse it."""
    listed = list(made) if isinstance(made, list | tuple) else [made]
    listed += [None] * (len(node.outputs) - len(listed))
    results: list[Value | None] = []
    for old, item in zip(node.outputs, listed, strict=False):
        results.append(None if item is None or not old.used else b.value(item, old.dtype or None))
    b.nodes = needed(b.nodes, results)
    for built in b.nodes:
        if built.error:
            raise Unknown(f"the new {built.kind} cannot run: {built.error}")
        if any(value.producer is node for value in built.operands):
            raise Unknown("the replacement reads the node that it replaces")
        b.targets.note(built)
    for old, new in zip(node.outputs, results, strict=True):
        if old.used:
            _check_result(rule, b, old, new)
    if not any(old.used for old in node.outputs):
        raise Unknown("nothing reads the node")
    if rule.stage == "simplify" or rule.only_if_fit:
        _check_fit(rule, b, node)
    elif rule.stage == "legalise":
        _check_gain(b, node)
    return results


def _check_result(rule: Rule, b: Site, old: Value, new: Value | None) -> None:
    if new is None:
        raise Unknown(f"nothing replaces the output {old.name!r}")
    if new.producer is old.producer:
        raise Unknown("the replacement is the node itself")
    is_alias = old.is_output and old.made_by("Identity") and new.const is None
    if is_alias and not can_be_output(new, old.graph):
        raise Unknown("the output needs a node of its own")
    if rule.stage == "simplify" and b.targets.is_barrier(old):
        raise Unknown("the node keeps a compiler from a rewrite that changes values")
    if rule.exactness == "requested":
        return
    if old.dtype and new.dtype and old.dtype != new.dtype:
        raise Unknown(f"the replacement is {new.dtype}, but the node gives {old.dtype}")
    if old.shape is not None and new.shape is not None and old.shape != new.shape:
        pairs = zip(old.dims, new.dims, strict=False)
        if old.rank != new.rank or any(dims.same(a, b) is False for a, b in pairs):
            raise Unknown(f"the replacement has shape {list(new.dims)}, not {list(old.dims)}")
    if rule.stage == "simplify" and new.const is None and b.targets.loses_shapes(old, new):
        raise Unknown("an importer needs the node to keep track of shapes")


def _check_fit(rule: Rule, b: Site, node: Node) -> None:
    for built in b.nodes:
        defects = b.targets.defects(built)
        if not defects:
            continue
        # A node that is illegal anyway may turn into another of its kind.
        sources = [value.made_by(built.kind) for value in node.operands]
        olds = [node, *filter(None, sources)]
        before = {defect.importer for old in olds for defect in b.targets.defects(old)}
        is_alike = not rule.only_if_fit and any(old.kind == built.kind for old in olds)
        only_unpinned = all(defect.kind == "dynamic" for defect in defects)
        if not (before >= {defect.importer for defect in defects} and (is_alike or only_unpinned)):
            raise Unknown(f"the new {built.kind} would be illegal: {defects[0].reason}")
    if rule.only_if_fit:
        _check_gain(b, node)


def _check_gain(b: Site, node: Node) -> None:
    """Where only pinning helps, a lowering would cost the native op and gain nothing."""
    defects = b.root_defects or b.targets.defects(node)
    if defects and all(defect.kind == "dynamic" for defect in defects):
        helped = {defect.importer for defect in defects}
        for defect in lasting_defects(b, b.nodes):
            if defect.kind == "dynamic":
                helped.discard(defect.importer)
            if not helped:
                raise Unknown("the replacement would need pinned dims too")
