"""Whether a node's operands are of the types, ranks and values that ONNX has for its op."""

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

# The words that an attribute can be, in any version of the op.
_CHOICES = {
    "auto_pad": "NOTSET SAME_UPPER SAME_LOWER VALID",
    "BitShift.direction": "LEFT RIGHT",
    "DepthToSpace.mode": "DCR CRD",
    "direction": "forward reverse bidirectional",
    "Gelu.approximate": "none tanh",
    "GridSample.mode": "linear nearest cubic bilinear bicubic",
    "GridSample.padding_mode": "zeros border reflection",
    "NegativeLogLikelihoodLoss.reduction": "none sum mean",
    "Pad.mode": "constant reflect edge wrap",
    "Resize.coordinate_transformation_mode": "half_pixel half_pixel_symmetric pytorch_half_pixel "
    "align_corners asymmetric tf_half_pixel_for_nn tf_crop_and_resize",
    "Resize.keep_aspect_ratio_policy": "stretch not_larger not_smaller",
    "Resize.mode": "nearest linear cubic",
    "Resize.nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
    "RoiAlign.coordinate_transformation_mode": "half_pixel output_half_pixel",
    "RoiAlign.mode": "avg max",
    "ScatterElements.reduction": "none add mul max min mean",
    "ScatterND.reduction": "none add mul max min mean",
    "SoftmaxCrossEntropyLoss.reduction": "none sum mean",
    "SpaceToDepth.mode": "DCR CRD",
    "TensorScatter.mode": "linear circular",
    "Upsample.mode": "nearest linear bilinear",
}
_FIRST_VERSION = {("Pad", "wrap"): 19} | {
    (op, word): 18 for op in ("ScatterElements", "ScatterND") for word in ("max", "min")
}
_FLAGS = frozenset({"center_point_box", "fmod", "keepdims", "layout"})


def attribute_problem(node: Node) -> str:
    """Which attribute has a value that the op does not; empty if none has."""
    for name, content in node.attrs.items() if node.schema and not node.domain else ():
        if name in _FLAGS and content not in (0, 1):
            return f"{name} has to be 0 or 1"
        if type(content) is not str or not content:
            continue
        words = (_CHOICES.get(f"{node.op}.{name}") or _CHOICES.get(name, "")).split()
        if words and content not in words:
            return f"{name} is {content!r}, and has to be one of {', '.join(words)}"
        if node.version < (first := _FIRST_VERSION.get((node.op, content), 0)):
            return f"{name} can be {content!r} only from opset {first} on"
    return ""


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
