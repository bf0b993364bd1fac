"""Tensors with no elements, on which most of TVM's ops fail."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.tensor import Tensor

_NOTHING = "<int64[1] a = {1}, int64[1] b = {1}>"


@node_pass(
    "* Constant", "legalise", fires=[f"(float[2,3] x) => (y) {_NOTHING} {{ y = Slice(x, a, b) }}"]
)
def replace_empty_result(b: Site, node: Node) -> list[Value | None] | None:
    """A result with no elements needs no computing."""
    wanted = [value for value in node.outputs if value.used]
    if not all(0 in value.dims and value.dtype for value in wanted):
        return None
    if node.kind == "ConstantOfShape" or (node.kind == "Constant" and 0 not in node.y.dims[1:]):
        return None
    return [_empty_like(b, value) if value.used else None for value in node.outputs]


def _empty_like(b: Site, value: Value) -> Value:
    if value.static and 0 not in value.dims[1:]:  # Relax cannot store other empty constants
        return b.const(Tensor(value.dtype, tuple(value.sizes), b""))
    return b.full(value.dims, 0, value.dtype)
