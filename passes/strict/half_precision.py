"""float16 as onnxruntime computes it on the CPU: in float32."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.passes.general.widening import widened

SUMMING_OPS = """AveragePool Conv ConvTranspose CumSum Einsum Gemm GlobalAveragePool
    GroupNormalization InstanceNormalization LayerNormalization LogSoftmax LpNormalization MatMul
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceSum ReduceSumSquare Softmax"""


@node_pass(
    SUMMING_OPS,
    exactness="close",
    fires=["(float16[2,64] x, float16[64,2] w) => (y) { y = MatMul(x, w) }"],
)
def sum_float16_in_float32(b: Site, node: Node) -> list[Value] | None:
    """TVM adds float16 up in float16, so a long sum drifts. The weights stay float16."""
    return widened(b, node, "float32") if node.x.dtype == "float16" else None
