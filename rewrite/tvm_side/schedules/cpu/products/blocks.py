"""Weights of a few bits, with a scale and a zero point for each block of a column."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from tvm import relax, te, tirx

from ....dims import Dim, dims_of, product
from ..constants import Array
from ..marks import UNPACKED_WEIGHTS
from ..microkernels import Microkernel
from ..processor import Processor
from ..views import Graph
from . import halves
from .formats import Format, panels_of


@dataclass(frozen=True)
class Blocks(Format):
    """As MatMulNBits has them. They stay packed, in words whose four bytes hold four neighbouring
    codes in their lowest bits, the next four above those, and so on."""

    codes: relax.Expr  # [columns, bytes...]
    scales: relax.Expr
    zero_points: relax.Expr | None  # packed as the codes are, or floats; by default the middle code
    bits: int
    block_size: int

    operands: ClassVar[str] = "float32"

    @property
    def columns(self) -> Dim:
        return dims_of(self.codes)[0]

    @property
    def blocks(self) -> int:
        return int(product(dims_of(self.codes)[1:]) * 8 // self.bits // self.block_size)

    @property
    def suffix(self) -> str:
        return f"_{self.bits}bit"

    @property
    def middle(self) -> int:
        return 1 << (self.bits - 1)

    def most_vectors(self, cpu: Processor) -> int:
        """One row unpacks in its registers, with an offset and a scale for each vector."""
        return cpu.registers // 8

    def _by_column(self, graph: Graph, expr: relax.Expr) -> Array:
        return np.ascontiguousarray(graph.constants[expr]).reshape(self.columns, -1)

    def contents(self, graph: Graph) -> list[Array]:
        given = (each for each in (self.codes, self.scales, self.zero_points) if each is not None)
        return [np.array([self.bits]), *(self._by_column(graph, each) for each in given)]

    def pack(self, graph: Graph, kernel: Microkernel, width: int) -> list[relax.Expr]:
        def words() -> Array:
            given, bits = self._by_column(graph, self.codes).view("<u4"), self.bits
            moved = np.zeros_like(given)
            for k in range(32 // bits):
                moved |= (given >> k * bits & (1 << bits) - 1) << self._shift(k)
            return moved.view("int32").T

        def offsets() -> Array:
            zero = self._by_column(graph, self.zero_points)
            if zero.dtype == "uint8":
                shifts = np.arange(0, 8, self.bits, dtype="uint8")
                zero = (zero[..., None] >> shifts).reshape(len(zero), -1) & ((1 << self.bits) - 1)
            return -zero[:, : self.blocks].T.astype("float32")

        def floats(read: Callable[[], Array]) -> relax.Expr:
            dtype = halves.narrowest(read())
            dims = [self.blocks, self.columns]
            return panels_of(graph, lambda: halves.narrowed(read(), dtype), dims, dtype, width)

        dims = [self.blocks * self.block_size * self.bits // 32, self.columns]
        return [
            panels_of(graph, words, dims, "int32", width),
            floats(lambda: self._by_column(graph, self.scales).T.astype("float32")),
            *([] if self.zero_points is None else [floats(offsets)]),
        ]

    def _shift(self, k: Any) -> Any:
        return k % 4 * 8 + k // 4 * self.bits

    def element(self, panel: Any, k: Any, column: Any, *packed: te.Tensor) -> Any:
        (words, scales, *offsets), per_word = packed, 32 // self.bits
        shift = self._shift(k % per_word).astype("int32")
        code = (words[panel, k // per_word, column] >> shift) & ((1 << self.bits) - 1)
        block = panel, k // self.block_size, column
        offset = (
            halves.widened(offsets[0][block]) if offsets else tirx.const(-self.middle, "float32")
        )
        return (code.astype("float32") + offset) * halves.widened(scales[block])

    def panels(self, steps: Dim, *packed: te.Tensor) -> Callable[..., Any]:
        count, _, width = packed[0].shape
        attrs = {UNPACKED_WEIGHTS: [32 // self.bits, self.block_size * self.bits // 32]}
        dims = [count, steps, width]
        return te.compute(dims, lambda *i: self.element(*i, *packed), "unpacked", attrs=attrs)  # type: ignore[no-any-return]
