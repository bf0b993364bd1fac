"""What the fast pipelines keep Relax from fusing."""

from __future__ import annotations

import tvm
from tvm import tirx

OPAQUE = 8  # as a PrimFunc's `op_pattern`


def keep_scalars_apart() -> tvm.transform.Pass:
    """FuseTIR fails on a group that takes one dim as a scalar and another as a shape."""

    def mark(function: tirx.PrimFunc) -> tirx.PrimFunc:
        return function.with_attr("op_pattern", OPAQUE) if _takes_scalar(function) else function

    return tirx.transform.Apply(mark)


def _takes_scalar(function: tirx.PrimFunc) -> bool:
    """One that is in the shape of none of its buffers."""
    scalars = [param for param in function.params if isinstance(param.ty, tvm.ir.PrimType)]
    if not scalars:
        return False
    dims = (dim for param in function.params for dim in getattr(param.ty, "shape", ()))
    known = [var for dim in dims for var in tirx.analysis.undefined_vars(dim)]
    return not all(any(map(scalar.same_as, known)) for scalar in scalars)
