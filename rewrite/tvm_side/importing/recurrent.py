"""LSTM, GRU and RNN: one product for the inputs of all steps, and then a kernel that steps."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from tvm import relax

from ..dims import Dim, dims_of
from .importer import Converter, Node
from .kernel_ops import KernelOp

RNN, GRU, LSTM = 1, 3, 4  # by their counts of gates


@dataclass(frozen=True)
class Recur(KernelOp):
    """Gives [steps + 2, directions, batch, hidden]: h at each step, the last h, and the last c."""

    projected: relax.Expr  # [steps, batch, directions * gates * hidden]
    recurrence: relax.Expr  # R and B, as ONNX has them
    bias: relax.Expr | None
    lengths: relax.Expr | None
    first_h: relax.Expr | None
    first_c: relax.Expr | None
    gates: int
    is_reversed: int
    resets_late: int


def _layer(gates: int, node: Node) -> Any:
    emit, (x, weights, recurrence), bias = node.builder.emit, node.inputs[:3], node.optional(3)
    (steps, batch, depth), (directions, width, hidden) = dims_of(x), dims_of(recurrence)
    rows = emit(relax.op.reshape(weights, [directions * width, depth]))
    projected = emit(relax.op.matmul(x, emit(relax.op.permute_dims(rows))))
    if bias is not None:
        of_inputs = emit(relax.op.strided_slice(bias, [1], [0], [width], [1]))
        projected = emit(projected + emit(relax.op.reshape(of_inputs, [directions * width])))
    state = [directions, batch, hidden]
    lengths, *first = (
        node.checked(node.optional(index), dims)
        for index, dims in enumerate([[batch], state, state], 4)
    )
    ways = int(node.attrs.get("direction") == b"reverse"), node.attrs.get("linear_before_reset", 0)
    op = Recur(projected, recurrence, bias, lengths, first[0], first[1], gates, *ways)
    whole = emit(op.call([steps + 2, *state], "float32"))

    def part(first: Dim, count: Dim) -> Any:
        return emit(relax.op.strided_slice(whole, [0], [first], [first + count], [1], True))

    last = [relax.op.reshape(part(steps + place, 1), state) for place in range(2)]
    return relax.Tuple([part(0, steps), *last])


CONVERTERS: dict[str, Converter] = {
    name: functools.partial(_layer, gates)
    for name, gates in {"RNN": RNN, "GRU": GRU, "LSTM": LSTM}.items()
}
