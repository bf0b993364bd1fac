"""Whether a node's operands are of the types and ranks that ONNX has for its op."""

from __future__ import annotations

from functools import cache

from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.schema import Schema

# The inputs that are 1-D by definition. onnxruntime takes some as scalars, and exporters write so.
LIST_OPERANDS = {
    **dict.fromkeys(
        ("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
         "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare", "Squeeze", "Unsqueeze"),
        ("axes",),
    ),
    "ConstantOfShape": ("input",),
    "Expand": ("shape",),
    "Pad": ("pads", "axes"),
    "Reshape": ("shape",),
    "Slice": ("starts", "ends", "axes", "steps"),
    "Split": ("split",),
    "Tile": ("repeats",),
    "TopK": ("K",),
}  # fmt: skip


def misshapen_lists(node: Node) -> dict[str, Value]:
    """By name, the inputs that should be 1-D and are not."""
    operands = ((name, node.operand(name)) for name in LIST_OPERANDS.get(node.kind, ()))
    return {
        name: value
        for name, value in operands
        if isinstance(value, Value) and value.shape is not None and value.rank != 1
    }


def type_problem(node: Node, formal: Schema | None) -> str:
    """Why that version of the op does not take the node's operands; empty if it does."""
    if formal is None or not formal.inputs:
        return ""
    return _type_problem(formal, tuple([value.dtype if value else "" for value in node.inputs]))


def is_outdated(node: Node) -> bool:
    """Whether only a later version of the op takes the node's operands."""
    newest = schema.newest(node.domain, node.op)
    return bool(type_problem(node, node.schema)) and not type_problem(node, newest)


@cache
def _type_problem(formal: Schema, given: tuple[str, ...]) -> str:
    bound: dict[str, str] = {}
    for index, dtype in enumerate(given):
        if dtype not in dtypes.CODES:
            continue
        place = min(index, len(formal.inputs) - 1)
        name, type_name = formal.inputs[place], formal.input_types[place]
        if dtype not in formal.dtypes_of(type_name):
            return f"{formal.op}-{formal.version} does not take {dtype} as {name}"
        if formal.raw.inputs[place].is_homogeneous and bound.setdefault(type_name, dtype) != dtype:
            return f"its operands are {bound[type_name]} and {dtype}, and have to be of one type"
    return ""
