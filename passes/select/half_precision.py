"""Float16 is a way to store. A CPU computes in float32."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.select import levels

WIDE = "/float32"  # ends the name of a value that stands for the model's float16 one
# No small change of an operand changes their result by much.
_COMPUTING = """
    Abs Add Attention AveragePool BatchNormalization Clip Conv ConvTranspose Cos Div Elu Erf Exp
    Gelu Gemm GlobalAveragePool HardSigmoid HardSwish LayerNormalization LeakyRelu Log LogSoftmax
    MatMul Max Min Mish Mul Neg PRelu Pow RMSNormalization Reciprocal ReduceMean ReduceSum
    Relu Resize Sigmoid Sin Softmax Softplus Sqrt Sub Sum Tanh com.microsoft.MatMulNBits
"""
_MOVING = """
    Concat DepthToSpace Expand Flatten Gather GlobalMaxPool MaxPool Pad ReduceMax Reshape Slice
    SpaceToDepth Split Squeeze Tile Transpose Unsqueeze Where
"""


def _is_weight(x: Value) -> bool:
    cast = x.made_by("Cast")
    return (cast.x if cast else x).const is not None


def _before_rounding(x: Value) -> Value | None:
    """A Cast that the model itself has is meant to round."""
    cast = x.made_by("Cast")
    is_ours = cast and cast.origin and cast.origin.op not in ("Cast", "CastLike")
    return cast.x if cast and is_ours and cast.x.dtype == "float32" else None


@node_pass(
    f"{_COMPUTING} {_MOVING}",
    "convert",
    "close",
    may_match=lambda node: bool(node.outputs) and node.y.dtype == "float16",
    fires=[
        """target relax-fast (float16[n,4] x, float16[4,2] w) => (y) {
          p = MatMul(x, w) t = Transpose(p) y = Relu(t) }"""
    ],
    stays=[
        "target relax-fast (float16[n,4] x, float16[1,4] z) => (y) { y = Concat<axis = 0>(x, z) }"
    ],
)
def compute_float16_in_float32(b: Site, node: Node) -> list[Value] | None:
    """Activations are float32 from one layer to the next, as in onnxruntime. The weights stay
    float16, and so does a tensor that is only moved, such as a cache."""
    if not b.is_only_for("relay"):  # whose kernels of ours take nothing but float32
        levels.require_our_kernels(b)
    halves = [x for x in node.operands if x.dtype == "float16"]
    if node.y.dtype != "float16" or (node.output_count > 1 and node.op != "Split"):
        return None
    computed = [x for x in halves if not _is_weight(x)]
    if not computed or (node.op in _MOVING.split() and not all(map(_before_rounding, computed))):
        return None
    wide = {x: _before_rounding(x) or b.cast(x, "float32") for x in halves}
    results = b.remake(node, *(x and wide.get(x, x) for x in node.inputs))
    for old, result in zip(node.outputs, results, strict=False):
        result.name = b.model.fresh_name(old.name + WIDE)
    return [b.cast(result, "float16") for result in results]
