"""Expand an op into the body that the ONNX spec gives for it."""

from __future__ import annotations

from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.engine.lookahead import lasting_defects
from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.copying import inline
from onnx_rewrite.graph.editor import needed
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.protos import FunctionProto, NodeProto, ValueInfoProto
from onnx_rewrite.graph.reader import read_function
from onnx_rewrite.graph.schema import Schema
from onnx_rewrite.graph.writer import write_info, write_node

_CANCELS = "takes the variance as a difference of squares, which cancels"
_UNSOUND = {
    "Bernoulli": "draws ones with the opposite probability",
    "DynamicQuantizeLinear": "divides by zero on an input of zeros",
    "GroupNormalization": _CANCELS,
    "LayerNormalization": _CANCELS,
    "MeanVarianceNormalization": _CANCELS,
    "Range": "is a Loop",
    "ReduceLogSumExp": "overflows on large inputs",
    "Softmax": "would be fused into a Softmax again",
    "Softplus": "overflows on large inputs",
}
# Defects of the operands rather than of the op, which the ops of a body tend to have as well.
_INHERITED = frozenset({"dtype", "dynamic", "empty", "rank", "symbolic"})


@node_pass(
    "*",
    "legalise",
    "close",
    fires=[
        "opset 28 (float[n,3] a, float[n,3] b) => (y) { y = SwiGLU<alpha = 0.5>(a, b) }",
        'opset 29 (float[2,3] a, float[2,3] b) => (y) { y = GeGLU<approximate = "tanh">(a, b) }',
    ],
    stays=[
        "(float[2] x) => (y) { y = Bernoulli(x) }",
    ],
)
def expand_function_body(b: Site, node: Node) -> list[Value | None] | None:
    """Replace an op that an importer gets wrong by the simpler ops that define it in the ONNX
    spec, unless that definition is numerically worse than the op."""
    formal = node.schema
    if formal is None or not (formal.raw.has_function or formal.raw.has_context_dependent_function):
        return None
    if node.op in _UNSOUND:
        raise Unknown(f"the spec's body {_UNSOUND[node.op]}")
    try:
        body = read_function(b.model, _body(node, formal), formal.defaults | node.attrs)
    except ModelError as error:
        raise Unknown(f"the spec's body cannot be read: {error}") from None
    results = inline(b, body, node.inputs)
    defects = {(defect.importer, defect.kind) for defect in b.defects(node)}
    if all(kind in _INHERITED for _, kind in defects):
        left = lasting_defects(b, needed(b.nodes, results))
        if defects <= {(defect.importer, defect.kind) for defect in left}:
            raise Unknown("the ops of the body have the same defect")
    return results


def _body(node: Node, formal: Schema) -> FunctionProto:
    """The newest body that the model's opset can say, or else the oldest."""
    raw, opset = formal.raw, node.graph.model.opsets.get(node.domain, 1)
    versions = [*raw.function_opset_versions, *raw.context_dependent_function_opset_versions]
    version = max((each for each in versions if each <= opset), default=min(versions))
    if version in raw.function_opset_versions:
        content = raw.get_function_with_opset_version(version)
    else:
        call, types = _call(node), [_type(value) for value in node.inputs]
        try:
            content = raw.get_context_dependent_function_with_opset_version(version, call, types)
        except Exception as error:  # whatever its C++ threw
            raise Unknown(f"the spec has no body for these operands: {error}") from None
    body: FunctionProto = FunctionProto.FromString(content)
    defined = {name for inner in body.node for name in inner.output}
    if not defined.intersection(body.output):
        raise Unknown("the spec has no body for these operands")
    # A body lists the optional outputs that the call leaves out, but does not compute them.
    stand_in = next(name for name in body.output if name in defined)
    for index, name in enumerate(body.output):
        if name not in defined:
            if node.wants(index):
                raise Unknown(f"the spec's body does not compute {name}")
            body.output[index] = stand_in
    return body


def _call(node: Node) -> bytes:
    proto = NodeProto()
    write_node(node, proto)
    return bytes(proto.SerializeToString())


def _type(value: Value | None) -> bytes:
    info = ValueInfoProto()
    if value is not None:
        if not value.dtype:
            raise Unknown(f"the dtype of {value.name!r} is not known")
        write_info(value, info)
        if value.dtype not in dtypes.CODES and not info.HasField("type"):
            raise Unknown(f"the type of {value.name!r} is not known")
    return bytes(info.type.SerializeToString())
