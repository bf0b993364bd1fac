"""Raise a model's opset, keeping the meaning of every node."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph import schema
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.copying import copy_node
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.emit import NeedsOpset
from onnx_rewrite.graph.model import Model, Node, Unknown, Value
from onnx_rewrite.graph.upgrading import has_same_signature

_OLDEST_WRITTEN = 7
# onnxruntime runs these up to opset 9. DynamicSlice is left out, as it is lowered to a later Slice.
_WITHDRAWN = ("Affine", "Crop", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh")
_ADOPTED_UNCHANGED = "ThresholdedRelu"
LEAST_RAISE = 13  # one step to the opset that tools know best, in place of several small ones
RAISE_OPSET = Rule(
    "raise-opset",
    "A replacement needs an op that the model's opset lacks, so every node is upgraded.",
    "exact",
    "legalise",
)


def raise_opset(editor: Editor, opset: int, for_rule: str) -> bool:
    """All or nothing: false, with the model untouched, if some node has no like in that opset."""
    model = editor.model
    if any(_would_change_meaning(node, max(opset, LEAST_RAISE)) for node in model.graph.walk()):
        return False
    old, model.opsets[""] = model.opset, max(opset, LEAST_RAISE)
    nodes = [node for node in model.graph.walk() if node.schema and not node.domain]
    try:
        for node in nodes:
            _upgraded(node)
    except (Unknown, NeedsOpset):
        model.opsets[""] = old
        return False
    model.ir_version = max(model.ir_version, schema.ir_version_for(model.opset))
    editor.log(RAISE_OPSET, f"opset {old} to {model.opset}, for {for_rule}")
    for node in nodes:
        if node.removed:
            continue
        if replacement := _upgraded(node):
            editor.replace(node, *replacement, RAISE_OPSET)
        else:
            node.schema = schema.find("", node.op, model.opset)
            node.stale, node.pending = True, 1
    return True


@contextmanager
def at_opset(model: Model, opset: int) -> Iterator[None]:
    """Build as if the opset had been raised."""
    old, model.opsets[""] = model.opset, max(opset, LEAST_RAISE)
    try:
        yield
    finally:
        model.opsets[""] = old


def emit_again(b: Builder, node: Node) -> None:
    """Build the node as the model's opset has it, unless that is the version that it has."""
    if schema.find("", node.op, b.model.opset) is not node.schema and not node.subgraphs:
        with b.active():
            copy_node(b, node, node.inputs)


def _would_change_meaning(node: Node, opset: int) -> bool:
    """An op with no schema has to be lowered first, if the opset would withdraw it or read it as
    the standard op of its name. Below the oldest opset that we write, it is lowered afterwards."""
    if node.schema or node.domain or node.graph.model.opset < _OLDEST_WRITTEN:
        return False
    is_standard_there = schema.find("", node.op, opset) is not None
    return node.op in _WITHDRAWN or (is_standard_there and node.op != _ADOPTED_UNCHANGED)


def _upgraded(node: Node) -> tuple[list[Value], Builder] | None:
    formal = schema.find("", node.op, node.graph.model.opset)
    if formal is None or has_same_signature(node, formal):
        return None
    with Builder(node.graph, node).active() as b:
        return copy_node(b, node, node.inputs), b
