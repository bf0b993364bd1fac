"""Copy without the kernels that Relax's default pipeline fails on."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets.relax.copies import fails_between_axes


@node_pass(
    "Reshape Squeeze Unsqueeze",
    "legalise",
    fires=[
        """(float[6,n] x) => (y) <int64[4] p = {0, 1, 0, 1}, int64[3] s = {2, 3, -1}> {
          q = Pad(x, p) r = Reshape(q, s) y = Neg(r) }"""
    ],
    stays=["(float[6,n] x) => (y) <int64[3] s = {2, 3, -1}> { r = Reshape(x, s) y = Neg(r) }"],
)
def gather_leading_axes(b: Site, node: Node) -> Value | None:
    """Relax fails on a reshape to dims such as [2, 3, n + 2]. Reshape to [6, n + 2], and part the
    leading axes by a Gather; after a dim such as 2 * n + 4, the trailing ones too."""
    if not any(defect.id == "copy-with-summed-dim" for defect in b.defects(node)):
        return None
    shape = node.y.dims
    axis = next(axis for axis, dim in enumerate(shape) if not isinstance(dim, int))
    leading = [node.y.size(i) for i in range(axis)]
    rows = np.arange(np.prod(leading)).reshape(leading)
    trailing = shape[axis:]
    if len(trailing) > 1 and fails_between_axes(node.y, shape[axis]):
        width = dims.product(trailing)
        columns = b.reshape(b.ramp(width), trailing)
        flat = b.Gather(b.reshape(node.x, [rows.size, width]), columns, axis=1)
    else:
        flat = b.reshape(node.x, [rows.size, *trailing])
    return b.Gather(flat, rows, axis=0)
