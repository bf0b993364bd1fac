"""Foresee which nodes of a replacement the rules would go on to legalise."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnx_rewrite.engine.legality import Defect
from onnx_rewrite.engine.rule import Site
from onnx_rewrite.graph import signature
from onnx_rewrite.graph.analysis import facts_of
from onnx_rewrite.graph.copying import copy_node
from onnx_rewrite.graph.editor import needed
from onnx_rewrite.graph.emit import NeedsOpset
from onnx_rewrite.graph.model import Node, Unknown, Value

_MOST_STEPS = 3
_FORESEEN = "foreseen"  # in a site's memory


def lasting_defects(b: Site, nodes: Iterable[Node]) -> Iterator[Defect]:
    """Of these nodes of the builder. One that is of the op being lowered is no step forward."""
    if b.root is None:
        return
    lowered = (*b.lowering, b.root.kind)
    for built in b.nodes:
        b.targets.note(built)
    for node in nodes:
        defects = b.targets.defects(node)
        can_go_on = node.kind not in lowered and len(lowered) <= _MOST_STEPS and not node.subgraphs
        if defects and not (can_go_on and _is_legalised(b, node, lowered)):
            yield from defects


def _trial(b: Site, node: Node, lowered: tuple[str, ...]) -> Site:
    return Site(node, b.targets, {_FORESEEN: b.memory[_FORESEEN]}, b.legalisers, lowered)


def _is_legalised(b: Site, node: Node, lowered: tuple[str, ...]) -> bool:
    """Layers repeat, so the answer is kept. A wrong one costs a lowering, and never a result."""
    defects, foreseen = b.targets.defects(node), b.memory.setdefault(_FORESEEN, {})
    facts = tuple(map(facts_of, node.operands))
    key = signature.of_node(node, with_weights=True), facts, *defects, lowered, b.model.opset
    if key not in foreseen:
        foreseen[key] = _has_legaliser(b, node, {defect.importer for defect in defects}, lowered)
    return bool(foreseen[key])


def _has_legaliser(b: Site, node: Node, importers: set[str], lowered: tuple[str, ...]) -> bool:
    for rule in b.legalisers(node.kind):
        if rule.apply is None or (rule.may_match and not rule.may_match(node)):
            continue
        trial = _trial(b, node, lowered)
        try:
            with trial.active():
                made = rule.apply(trial, node)
        except Unknown:
            continue
        except NeedsOpset as need:
            if _is_legalised_at(need.opset, b, node, lowered):
                return True
            continue
        results = made if isinstance(made, list | tuple) else [made]
        if results[0] is None:  # it declined, or saw that nothing reads the node yet
            continue
        kept = needed(trial.nodes, [item for item in results if isinstance(item, Value)])
        if importers.isdisjoint(defect.importer for defect in lasting_defects(trial, kept)):
            return True
    return False


def _is_legalised_at(opset: int, b: Site, node: Node, lowered: tuple[str, ...]) -> bool:
    model, trial = b.model, _trial(b, node, lowered)
    current, model.opsets[""] = model.opset, opset
    try:
        with trial.active():
            copy_node(trial, node, node.inputs)
        return opset > current and all(
            not trial.defects(made) or _is_legalised(trial, made, lowered) for made in trial.nodes
        )
    except (Unknown, NeedsOpset):
        return False
    finally:
        model.opsets[""] = current
