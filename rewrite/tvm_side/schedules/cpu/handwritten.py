"""Kernels that are written as loops over vectors, as no schedule of a `te.compute` gives them.

The vectors are LLVM's, so such a kernel is right on a CPU whose own are narrower.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import relax, tirx

from ...dims import Dim, dims_of, dtype_of, is_one, is_static, plain, product, ravel, unravel
from ..fusing import OPAQUE
from ..stages import IS_SCHEDULED
from .lowering.statements import sequence
from .marks import HANDWRITTEN, RULES
from .views import Graph


def index(value: Dim) -> Any:
    return tirx.IntImm("int64", int(value)) if is_static(value) else value


def lanes_of(x: Any) -> int:
    return int(x.ty.dtype.lanes)


def vector_type(dtype: str, lanes: int) -> str:
    return dtype if lanes == 1 else f"{dtype}x{lanes}"


def spread(x: Any, lanes: int) -> Any:
    """A scalar, or a number of float32 or int32, in each lane."""
    if isinstance(x, int | float):
        x = tirx.const(x, "int32" if isinstance(x, int) else "float32")
    return x if lanes == 1 else tirx.Broadcast(x, lanes)


def across_lanes(how: str, x: Any) -> Any:
    """One of LLVM's reductions of a vector, such as `add`."""
    dtype = str(x.ty.dtype).partition("x")[0]
    return tirx.call_llvm_pure_intrin(dtype, f"llvm.vector.reduce.{how}", x)


def some_lanes(vectors: Sequence[Any], places: Iterable[int]) -> Any:
    return tirx.Shuffle(list(vectors), [tirx.const(place, "int32") for place in places])


class Array:
    """A tensor of a kernel, whose vectors lie along its last axis."""

    def __init__(self, code: Code, flat: Any, dims: Sequence[Dim]) -> None:
        self._code, self.flat, self.dims, self.dtype = code, flat, list(dims), str(flat.dtype)

    def _place(self, at: Sequence[Dim], lanes: int) -> list[Any]:
        first = index(ravel(at, self.dims))
        return [first if lanes == 1 else tirx.Ramp(first, index(1), lanes)]

    def load(self, *at: Dim, lanes: int = 1) -> Any:
        return tirx.BufferLoad(self.flat, self._place(at, lanes))

    def widened(self, *at: Dim, lanes: int = 1) -> Any:
        return self.load(*at, lanes=lanes).astype(vector_type("float32", lanes))

    def store(self, value: Any, *at: Dim) -> None:
        self._code.add(tirx.BufferStore(self.flat, value, self._place(at, lanes_of(value))))


@dataclass(frozen=True)
class Variable:
    """A number or a vector, which LLVM keeps in a register."""

    array: Array

    def get(self) -> Any:
        return self.array.load(0, lanes=self.array.dims[0])

    def set(self, value: Any) -> None:
        self.array.store(value, 0)


class Code:
    """The statements of a kernel, in the order in which they are added."""

    def __init__(self) -> None:
        self._scopes: list[list[tirx.Stmt]] = [[]]

    def add(self, statement: tirx.Stmt) -> None:
        self._scopes[-1].append(statement)

    @contextmanager
    def _scope(self, wrap: Callable[[tirx.Stmt], tirx.Stmt]) -> Iterator[None]:
        self._scopes.append([])
        yield
        body = sequence(self._scopes.pop() or [tirx.Evaluate(0)])
        self.add(wrap(body))

    @contextmanager
    def loop(
        self, count: Dim, in_threads: bool = False, kind: int = tirx.ForKind.SERIAL
    ) -> Iterator[Any]:
        var = tirx.Var("i", "int64")
        kind = (
            tirx.ForKind.SERIAL if is_one(count) else tirx.ForKind.PARALLEL if in_threads else kind
        )
        with self._scope(lambda body: tirx.For(var, index(0), index(count), kind, body)):
            yield var

    @contextmanager
    def when(self, test: Any) -> Iterator[None]:
        """A test that is known already leaves the statements in, or out."""

        def wrap(body: tirx.Stmt) -> tirx.Stmt:
            if isinstance(test, bool):
                return body if test else tirx.Evaluate(0)
            return tirx.IfThenElse(test, body, None)

        with self._scope(wrap):
            yield

    def array(self, dtype: str, *dims: Dim) -> Array:
        """A small one whose places are all constants ends up in registers."""
        flat = tirx.decl_buffer([index(product(dims))], dtype, "local", layout=None)
        self.add(tirx.AllocBuffer(flat))
        return Array(self, flat, dims)

    def variable(self, first: Any) -> Variable:
        made = Variable(self.array(str(first.ty.dtype).partition("x")[0], lanes_of(first)))
        made.set(first)
        return made

    def value(self, x: Any) -> Any:
        """Computed here and once, out of the sight of TVM's simplifier."""
        return self.variable(x).get()

    def unravelled(self, flat: Any, dims: Sequence[Dim]) -> list[Any]:
        return [self.value(place) for place in unravel(flat, dims)]

    def by_lane(self, function: Callable[[Any], Any], x: Any) -> Any:
        """A function of one number, on each of a vector."""
        held = self.variable(x)
        with self.loop(lanes_of(x), kind=tirx.ForKind.VECTORIZED) as lane:
            held.array.store(function(held.array.load(lane)), lane)
        return held.get()

    def folded(self, combine: Callable[[Any, Any], Any], x: Any) -> Any:
        """The lanes of a vector combined in halves. LLVM would add floats one after the other."""
        x, lanes = self.value(x), lanes_of(x)
        if lanes == 1:
            return x
        half = lanes // 2
        pairs = self.folded(
            combine, combine(*(some_lanes([x], range(n, n + half)) for n in (0, half)))
        )
        return combine(pairs, some_lanes([x], [lanes - 1])) if lanes % 2 else pairs

    def transposed(self, rows: Sequence[Any]) -> list[Any]:
        """Of a square of vectors, whose side is a power of two."""
        side, rows = len(rows), [self.value(row) for row in rows]
        half = side // 2
        for _ in range(side.bit_length() - 1):
            rows = [
                self.value(some_lanes(pair, [n for i in part for n in (i, side + i)]))
                for pair in zip(rows[:half], rows[half:], strict=True)
                for part in (range(half), range(half, side))
            ]
        return rows

    def body(self) -> tirx.Stmt:
        return sequence(self._scopes[0])


def kernel(
    graph: Graph, name: str, write: Callable[..., None], operands: Sequence[relax.Expr],
    dims: Sequence[Dim], dtype: str,
) -> relax.Var:  # fmt: skip
    """`write(code, *operands, result)` gets arrays. Each dynamic dim of those is a symbol of its
    own, so the kernel may compare none with another."""
    code, parameters, arrays = Code(), [], []
    for shape, kind in [*((dims_of(x), dtype_of(x)) for x in operands), (dims, dtype)]:
        own = [plain(dim) if is_static(dim) else tirx.Var("n", "int64") for dim in shape]
        parameters.append(tirx.decl_buffer([index(dim) for dim in own], kind, "x", layout=None))
        flat = tirx.decl_buffer([index(product(own))], kind, "flat", layout=None)
        code.add(tirx.DeclBuffer(flat, data=parameters[-1].data))
        arrays.append(Array(code, flat, own))
    write(code, *arrays)
    attrs = {"op_pattern": OPAQUE, "tirx.noalias": True, IS_SCHEDULED: True, RULES: [HANDWRITTEN]}
    function = tirx.PrimFunc(
        parameters, code.body(), attrs=tvm.ir.make_node("ir.DictAttrs", **attrs)
    )
    callee = graph.builder.add_func(function, name)
    return graph.emit(relax.call_tir(callee, list(operands), relax.TensorType(list(dims), dtype)))
