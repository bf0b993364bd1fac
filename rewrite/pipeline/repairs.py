"""Trace what reading and writing a model repair. No rule set lists these steps: all rewrites take
them."""

from __future__ import annotations

from onnx_rewrite.base import text
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph import dtypes, interface
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.flaws import Flaw
from onnx_rewrite.graph.model import Value

REPAIR = Rule(
    "repair-file",
    "Put right what ONNX's checker or an importer refuses, where it has only one meaning.",
    "exact",
    "convert",
)
RESOLVE = Rule(
    "resolve-ambiguity",
    "Choose a meaning for a file that contradicts itself, or leaves out its opset.",
    "assumed",
    "convert",
)
DECLARE = Rule(
    "declare-types",
    "Declare the type of an output that lacks it, and correct those that the graph contradicts.",
    "exact",
    "convert",
)


def rule_for(flaw: Flaw) -> Rule:
    return RESOLVE if flaw.is_ambiguous else REPAIR


def trace_reading(editor: Editor) -> None:
    for flaw, names in editor.model.flaws.items():
        subjects = text.listing(map(repr, names), 3)
        editor.log(rule_for(flaw), f"{flaw.subject} {subjects}: {flaw.problem}; {flaw.repair}")


def trace_writing(editor: Editor) -> None:
    graph = editor.model.graph
    made = (value for node in graph.walk() for value in node.outputs if value.info is not None)
    values = dict.fromkeys([*graph.outputs, *made, *graph.initializers])
    if names := [repr(value.name) for value in values if _is_misdeclared(value)]:
        editor.log(DECLARE, text.listing(names))


def _is_misdeclared(value: Value) -> bool:
    """In a way that writing corrects."""
    is_result = value.is_output and value.graph.owner is None
    if value.dtype not in dtypes.CODES or value.info is None:
        return False
    declared = value.info.type.tensor_type
    if declared.elem_type != dtypes.CODES[value.dtype] and is_result != bool(declared.elem_type):
        return True
    if value.shape is None or not declared.HasField("shape"):
        return is_result and value.shape is not None
    slots = interface.slots(value)
    return len(slots) != value.rank or any(
        isinstance(dim, int) and 0 < slot.dim_value != dim
        for slot, dim in zip(slots, value.shape, strict=True)
    )
