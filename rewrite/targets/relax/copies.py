"""Which copying kernels Relax's default pipeline fails on.

RewriteDataflowReshape asks of each whether it is a reshape. To tell, it divides a product such as
(n + 3) * 4 by n + 3, and raises an error where its simplifier cannot. That takes two static axes
before the only dynamic one, and terms with unlike factors: n + 1 and 2 * n + 2 are fine.
If they share a factor, as in 2 * n + 4, or if a Reshape makes the dim of other symbols, one static
axis on each side is enough.
"""

from __future__ import annotations

import math

from onnx_rewrite.graph.dims import Dim, Expr, symbols
from onnx_rewrite.graph.model import Value


def fails_between_axes(y: Value, dim: Dim) -> bool:
    """Whether one static axis on each side of this dim of a copy is enough to fail."""
    reshape = y.made_by("Reshape")
    given = (
        {symbol for size in (reshape.x.shape or ()) for symbol in symbols(size)}
        if reshape
        else None
    )
    is_renamed = given is not None and given != set(symbols(dim))
    return is_renamed or (isinstance(dim, Expr) and math.gcd(*(n for _, n in dim.terms)) > 1)


def is_fit_copy(y: Value) -> bool:
    dynamic = [(axis, dim) for axis, dim in enumerate(y.shape or ()) if isinstance(dim, Expr)]
    if len(dynamic) != 1:
        return True
    ((axis, dim),) = dynamic
    factors = {abs(factor) for _, factor in dim.terms}
    before, after = (
        sum(size != 1 for size in part) for part in (y.dims[:axis], y.dims[axis + 1 :])
    )
    before += 2 * bool(y.made_by("DepthToSpace", "SpaceToDepth"))  # the axes of its blocks
    return len(factors) == 1 or before < (1 if after and fails_between_axes(y, dim) else 2)
