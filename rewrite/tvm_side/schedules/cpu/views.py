"""A tensor of the model as it lies in memory, and the builder that the ops emit into."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import tvm
import tvm_ffi
from tvm import relax

from ...dims import Dim, all_equal, dims_of, is_one, is_static
from .constants import Constants
from .processor import Processor


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


@dataclass(frozen=True, eq=False)
class View:
    """A tensor of `dims`. `data`, whatever its own shape, holds its axes in `order`."""

    data: relax.Expr
    dims: Sequence[Dim]
    order: Sequence[int]

    @staticmethod
    def of(data: relax.Expr) -> View:
        dims = dims_of(data)
        return View(data, dims, range(len(dims)))

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def stored_dims(self) -> list[Dim]:
        return [self.dims[axis] for axis in self.order]

    @property
    def is_permuted(self) -> bool:
        return not self.lies_in(range(self.rank))

    def lies_in(self, order: Sequence[int]) -> bool:
        """Axes of size 1 may stand anywhere."""
        mine, theirs = ([a for a in o if not is_one(self.dims[a])] for o in (self.order, order))
        return mine == theirs

    def order_ending_in(self, *last: int) -> list[int]:
        return [*(axis for axis in self.order if axis not in last), *last]

    def with_rank(self, rank: int) -> View:
        """With axes of size 1 in front, as broadcasting adds them."""
        added = rank - self.rank
        order = [*range(added), *(axis + added for axis in self.order)]
        return View(self.data, [*[1] * added, *self.dims], order)

    def permuted(self, axes: Sequence[int]) -> View:
        order = [list(axes).index(axis) for axis in self.order]
        return View(self.data, [self.dims[axis] for axis in axes], order)


class Graph:
    """One block of a Relax function while it is rebuilt."""

    def __init__(
        self,
        module: tvm.IRModule,
        builder: relax.BlockBuilder,
        cpu: Processor,
        constants: Constants,
    ) -> None:
        self.module, self.builder, self.cpu, self.constants = module, builder, cpu, constants
        self.label = ""  # of the node that is being planned, which its variables are named after
        self.views: dict[relax.Expr, View] = {}
        self.calls: dict[relax.Expr, relax.Call] = {}  # as the model has them
        self.parts: dict[relax.Expr, list[View]] = {}  # of tuples
        self._copies: dict[tuple[relax.Expr, str], relax.Expr] = {}
        self._ages: dict[relax.Expr, int] = {}

    def view(self, expr: relax.Expr) -> View:
        return self.views.get(expr) or View.of(expr)

    def call_of(self, expr: relax.Expr, op: str) -> relax.Call | None:
        """The call that the model computes it with, if that is of this op."""
        call = self.calls.get(expr)
        return call if call is not None and call.op.name == op else None

    def age(self, view: View) -> int:
        """The later its data was computed, the higher."""
        return self._ages.get(view.data, -1)

    def emit(self, expr: relax.Expr) -> relax.Var:
        var = self.builder.emit(expr, self.label)
        self._ages[var] = len(self._ages)
        return var

    def kernel(self, name: str, compute: Callable[..., Any], *args: Any, pattern: int) -> relax.Var:
        """Call a kernel of ours. Its `pattern` tells FuseOps what may join it."""
        attrs = {"op_pattern": pattern}
        args = tuple(map(self._with_settled_dims, args))
        call = self.builder.call_te(compute, *args, primfunc_name_hint=name, primfunc_attrs=attrs)
        return self.emit(call)

    def _with_settled_dims(self, arg: Any) -> Any:
        """Legalising turns a Concat's `1 + n` into `n + 1`, and FuseTIR matches term by term."""
        if not isinstance(arg, relax.Var) or is_static(*(dims := dims_of(arg))):
            return arg
        analyzer = tvm.sym.Analyzer()
        settled = [dim if is_static(dim) else analyzer.simplify(dim) for dim in dims]
        if tvm_ffi.structural_equal(settled, dims):
            return arg
        return self.builder.emit(relax.op.reshape(arg, relax.ShapeExpr(settled)))

    def reshape(self, data: relax.Expr, dims: Sequence[Dim]) -> relax.Expr:
        if all_equal(dims_of(data), dims):
            return data
        return self.builder.emit(relax.op.reshape(data, relax.ShapeExpr(list(dims))))

    def stored(self, view: View, order: Sequence[int], dims: Sequence[Dim] | None = None) -> Any:
        """The data with its axes in `order`, copied only if they are not, then shaped as `dims`."""
        if dims is None:
            dims = [view.dims[axis] for axis in order]
        axes = [list(view.order).index(axis) for axis in order]
        if self.constants.is_compact(view.data):
            if view.lies_in(order) and all_equal(dims_of(view.data), dims):
                return self.constants.folded(view.data)
            stored = view.stored_dims
            return self.constants.arranged(
                view.data, dims, lambda x: x.reshape(stored).transpose(axes)
            )
        if view.lies_in(order):
            return self.reshape(view.data, dims)
        key = view.data, f"{view.stored_dims} {axes}"
        if key not in self._copies:
            source = self.reshape(view.data, view.stored_dims)
            self._copies[key] = self.builder.emit(relax.op.permute_dims(source, axes), self.label)
        return self.reshape(self._copies[key], dims)

    def tensor(self, view: View) -> relax.Expr:
        """As the model has it."""
        return self.stored(view, range(view.rank))

    def weight(self, expr: relax.Expr) -> View:
        """Folded if it is known, even where that makes it larger: else each run would unpack it."""
        return View.of(self.constants.folded(expr)) if expr in self.constants else self.view(expr)
