"""A product with one-hot rows picks rows of the weight."""

from __future__ import annotations

import numpy as np

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Value

_EXAMPLE = """target relax-fast (int32[n,1] ids) => (y) <int32[3] classes = {{{}}},
  float[3,2] w = {{1, 2, 3, 4, 5, {}}}> {{
  is = Equal(ids, classes) hot = Cast<to = 1>(is) y = MatMul(hot, w) }}"""


@node_pass(
    "MatMul",
    "convert",
    fires=[_EXAMPLE.format("0, 1, 2", 6), _EXAMPLE.format("1, 2, 3", 6)],
    stays=[_EXAMPLE.format("0, 2, 1", 6), _EXAMPLE.format("0, 1, 2", "inf")],
)
def look_up_one_hot_rows(b: Site, node: Node) -> Value | None:
    """JAX and Keras write an embedding as ids compared with each class, times the table. Gather the
    rows instead, with a row of zeros for an id that is of no class."""
    cast, table = node.x.made_by("Cast"), node.input(1)
    test = cast.x.made_by("Equal") if cast else None
    if not test or table.const is None or table.rank != 2:
        return None
    ids, classes = sorted(test.operands, key=lambda value: value.const is not None)
    if classes.const is None or ids.dtype not in dtypes.INTS or ids.dtype == "uint64":
        return None
    if ids.rank < classes.rank or ids.dims[-1:] != (1,):
        return None
    rows, numbers = table.numpy(), classes.numpy().ravel().tolist()
    first = numbers[0] if numbers and abs(numbers[0]) < 2**31 else 0
    is_ramp = numbers == [*range(first, first + len(rows))] and classes.dims[-1:] == (len(rows),)
    if not is_ramp or not np.isfinite(rows).all():  # 0 times infinity would spread NaN
        return None
    padded = b.const(np.pad(rows, ((1, 1), (0, 0))))
    place = b.Clip(b.cast(ids, "int64"), first - 1, first + len(rows)) - (first - 1)
    return b.Gather(padded, b.Squeeze(place, [ids.rank - 1]))
