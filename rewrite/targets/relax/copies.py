"""Which copying kernels Relax's default pipeline fails on.

RewriteDataflowReshape asks of each whether it is a reshape. To tell, it divides a product such as
(n + 3) * 4 by n + 3, and raises an error where its simplifier cannot. That takes two static axes
before the only dynamic one, and terms with unlike factors: n + 1 and 2 * n + 2 are fine.
"""

from __future__ import annotations

from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.model import Value


def is_fit_copy(y: Value) -> bool:
    dynamic = [(axis, dim) for axis, dim in enumerate(y.shape or ()) if isinstance(dim, Expr)]
    if len(dynamic) != 1:
        return True
    ((axis, dim),) = dynamic
    factors = {abs(factor) for _, factor in dim.terms}
    return len(factors) == 1 or sum(size != 1 for size in y.dims[:axis]) < 2
