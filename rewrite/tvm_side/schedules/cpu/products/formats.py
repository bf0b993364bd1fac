"""How a product's weights are stored. Each format packs them in panels, and reads those back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tvm import relax, te

from ....dims import Dim, ceil_div, dims_of, dtype_of, product, round_up
from ....weights_file import Handle
from ..constants import Array
from ..microkernels import Microkernel
from ..processor import Processor
from ..views import Graph
from . import halves
from .tiles import pack_at_run_time

_PART_BYTES = 16 << 20  # of a weight that is packed at a time
_LEAST_NARROWED = 1 << 13  # elements; fewer stay in the first-level cache


class Format(ABC):
    """A weight of [taps..., depth, columns], in the terms of a `Reader`."""

    @property
    @abstractmethod
    def operands(self) -> str:
        """Those of the microkernels that multiply it."""

    @property
    @abstractmethod
    def columns(self) -> Dim: ...

    @property
    def suffix(self) -> str:
        """Of the kernel's name."""
        return ""

    def most_vectors(self, cpu: Processor) -> int:
        """In a row of a tile."""
        return 8

    @abstractmethod
    def pack(self, graph: Graph, kernel: Microkernel, width: int) -> list[relax.Expr]:
        """The tensors that hold it, for panels of `width` columns."""

    @abstractmethod
    def contents(self, graph: Graph) -> list[Array]:
        """All that its packing depends on; nothing unless it is known at build time."""

    def element(self, panel: Any, step: Any, place: Any, *packed: te.Tensor) -> Any:
        """From what `pack` gave. The terms of a column have neighbouring places."""
        return packed[0][panel, step, place]

    def panels(self, steps: Dim, *packed: te.Tensor) -> Callable[..., Any]:
        """How a product reads the elements."""
        return lambda *index: self.element(*index, *packed)


def panels_of(
    graph: Graph, read: Callable[[], Array], dims: Sequence[int], dtype: str, width: int,
    terms: int = 1,
) -> relax.Expr:  # fmt: skip
    """An array of [taps..., depth, columns] as [panels, steps, width * terms], filled up with
    zeros. A step is `terms` channels of one tap. It is only read if the result is used."""
    *taps, depth, columns = dims
    steps = product(taps) * ceil_div(depth, terms)

    def parts() -> Iterator[Array]:
        array = read()
        reach = width * max(1, _PART_BYTES // (steps * terms * width * array.itemsize))
        for start in range(0, columns, reach):
            part = array[..., start : start + reach]
            margins = [(0, -depth % terms), (0, -part.shape[-1] % width)]
            part = np.pad(part, [(0, 0)] * len(taps) + margins)
            yield part.reshape(steps, terms, -1, width).transpose(2, 0, 3, 1)

    shape = ceil_div(columns, width), steps, width * terms
    return graph.constants.declare(Handle(shape, dtype, parts))


@dataclass(frozen=True)
class Plain(Format):
    """In the type in which it is multiplied."""

    weight: relax.Expr
    axes: Sequence[int]  # its taps, its depth and its columns

    @property
    def operands(self) -> str:
        return dtype_of(self.weight)

    @property
    def columns(self) -> Dim:
        return dims_of(self.weight)[self.axes[-1]]

    def contents(self, graph: Graph) -> list[Array]:
        is_known = self.weight in graph.constants
        return [graph.constants[self.weight].transpose(self.axes)] if is_known else []

    def pack(self, graph: Graph, kernel: Microkernel, width: int) -> list[relax.Expr]:
        if self.weight not in graph.constants:
            return [pack_at_run_time(graph, self.weight, self.axes, 0, width)]
        dims = [dims_of(self.weight)[axis] for axis in self.axes]
        return [panels_of(graph, lambda: self.contents(graph)[0], dims, self.operands, width)]


@dataclass(frozen=True)
class Floats(Plain):
    """Multiplied as float32, and stored as float16 or bfloat16 where that changes no number."""

    stored: str

    @staticmethod
    def of(graph: Graph, weight: relax.Expr, axes: Sequence[int]) -> Plain:
        if weight not in graph.constants or dtype_of(weight) not in ("float16", "float32"):
            return Plain(weight, axes)
        is_large = product(dims_of(weight)) >= _LEAST_NARROWED
        numbers = graph.constants[weight].astype("float32", copy=False)
        return Floats(weight, axes, halves.narrowest(numbers) if is_large else "float32")

    @property
    def operands(self) -> str:
        return "float32"

    def contents(self, graph: Graph) -> list[Array]:
        return [each.astype("float32", copy=False) for each in super().contents(graph)]

    def pack(self, graph: Graph, kernel: Microkernel, width: int) -> list[relax.Expr]:
        def read() -> Array:
            return halves.narrowed(self.contents(graph)[0], self.stored)

        dims = [dims_of(self.weight)[axis] for axis in self.axes]
        return [panels_of(graph, read, dims, self.stored, width)]

    def element(self, panel: Any, step: Any, place: Any, *packed: te.Tensor) -> Any:
        return halves.widened(packed[0][panel, step, place])


@dataclass(frozen=True)
class Bytes(Plain):
    """As int8, and so less 128 if they are unsigned.

    An instruction takes a whole vector of columns, so narrow groups are joined in `sets`, with
    zeros where a column meets the channels of another group.
    """

    groups: int
    sets: int
    set_columns: int  # with those that fill its last vector
    terms: int

    @staticmethod
    def of(weight: relax.Expr, axes: Sequence[int], groups: int, lanes: int, terms: int) -> Bytes:
        depth, columns = (dims_of(weight)[axis] for axis in axes[-2:])

        def filled(sets: int) -> int:
            return int(columns if sets == 1 else round_up(columns // sets, lanes))

        def steps(sets: int) -> float:
            vectors = sets * ceil_div(columns // sets, lanes)
            cutting = 0 if sets * filled(sets) == columns else 0.5  # a pass of its own
            return float(vectors * ceil_div(depth * groups // sets, terms) * (1 + cutting))

        sets = min((n for n in range(1, groups + 1) if groups % n == 0), key=steps)
        return Bytes(weight, axes, groups, sets, filled(sets), terms)

    @property
    def operands(self) -> str:
        return "int8"

    @property
    def columns(self) -> Dim:
        return self.sets * self.set_columns

    @property
    def suffix(self) -> str:
        return "_int8"

    @property
    def offset(self) -> int:
        """What is added to each."""
        return -128 if dtype_of(self.weight) == "uint8" else 0

    def contents(self, graph: Graph) -> list[Array]:
        return [np.array([self.groups]), *super().contents(graph)]

    @property
    def _set_depth(self) -> int:
        return int(dims_of(self.weight)[self.axes[-2]] * self.groups // self.sets)

    @property
    def channels_read(self) -> int:
        """The last step of a set reads on into the next channels, which it multiplies by 0."""
        return int((self.sets - 1) * self._set_depth + round_up(self._set_depth, self.terms))

    def pack(self, graph: Graph, kernel: Microkernel, width: int) -> list[relax.Expr]:
        *taps, depth, columns = (dims_of(self.weight)[axis] for axis in self.axes)
        dims, joined = [*taps, self._set_depth, self.columns], self.groups // self.sets

        def read() -> Array:
            array = graph.constants[self.weight].transpose(self.axes)
            array = (array ^ 128).view("int8") if self.offset else array
            if dims == list(array.shape):
                return array
            blocks, own = np.zeros(dims, "int8"), columns // self.groups
            for group, part in enumerate(np.split(array, self.groups, -1)):
                row, start = group % joined * depth, group % joined * own
                start += group // joined * self.set_columns
                blocks[..., row : row + depth, start : start + own] = part
            return blocks

        return [panels_of(graph, read, dims, "int8", width, kernel.terms)]
