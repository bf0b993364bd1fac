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
from .marks import PATTERN, TAKES_EPILOGUE
from .processor import Processor

_Decode = Callable[[relax.Expr], relax.Expr]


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
        self._made: dict[Any, relax.Expr] = {}
        self._encoded: dict[relax.Expr, tuple[relax.Expr, _Decode]] = {}
        self._ages: dict[relax.Expr, int] = {}
        self._heads: dict[relax.Expr, int] = {}  # the age of the last product that it comes from

    def view(self, expr: relax.Expr) -> View:
        return self.views.get(expr) or View.of(expr)

    def call_of(self, expr: relax.Expr, op: str) -> relax.Call | None:
        """The call that the model computes it with, if that is of this op."""
        call = self.calls.get(expr)
        return call if call is not None and call.op.name == op else None

    def age(self, view: View) -> tuple[int, int]:
        """The later the product that its data comes from, and then the data itself, the higher."""
        return self._heads.get(view.data, -1), self._ages.get(view.data, -1)

    def emit(self, expr: relax.Expr) -> relax.Var:
        var = self.builder.emit(expr, f"{self.label}{len(self._ages)}")  # a name of its own
        self._ages[var] = len(self._ages)
        self._inherit_head(var, expr)
        return var

    def _inherit_head(self, var: relax.Var, expr: relax.Expr) -> None:
        operands = [x for arg in getattr(expr, "args", ()) for x in getattr(arg, "fields", [arg])]
        self._heads[var] = max((self._heads.get(x, -1) for x in operands), default=-1)

    def decoded(self, view: View, decode: _Decode) -> View:
        """A cheap elementwise op that widens. Each reader moves the narrow data and decodes it
        anew, in its own kernel, so that the wide tensor is never stored."""
        source = self.stored(view, view.order, dims_of(view.data))
        data = self.builder.emit(decode(source), self.label)
        self._encoded[data] = source, decode
        self._heads[data], self._ages[data] = self.age(view)
        return View(data, view.dims, view.order)

    def is_encoded(self, view: View) -> bool:
        return view.data in self._encoded

    def beside(self, leader: View, view: View, dims: Sequence[Dim] | None) -> relax.Expr:
        """An operand of an elementwise op, in the leader's order. FuseOps would have the kernel of
        an earlier product decode it, so a reshape, which costs nothing, stands between them."""
        if not self.is_encoded(view) or self.age(view)[0] == self.age(leader)[0]:
            return self.stored(view, leader.order, dims)
        source, decode = self._encoded[view.data]
        moved = self.stored(View(source, view.dims, view.order), leader.order, dims)
        apart = self.builder.emit(relax.op.reshape(moved, relax.ShapeExpr(dims_of(moved))))
        return self.builder.emit(decode(apart), self.label)

    def call(self, name: str, compute: Callable[..., Any], *args: Any, pattern: int) -> relax.Call:
        """Of a kernel of ours. Its `pattern` tells FuseOps what may join it."""
        attrs = {PATTERN: pattern}
        args = tuple(map(self._with_settled_dims, args))
        return self.builder.call_te(compute, *args, primfunc_name_hint=name, primfunc_attrs=attrs)

    def kernel(self, name: str, compute: Callable[..., Any], *args: Any, pattern: int) -> relax.Var:
        call = self.call(name, compute, *args, pattern=pattern)
        var = self.emit(call)
        if pattern == TAKES_EPILOGUE:
            self._heads[var] = self._ages[var]
        return var

    def _with_settled_dims(self, arg: Any) -> Any:
        """Legalising turns a Concat's `1 + n` into `n + 1`, and FuseTIR matches term by term."""
        if not isinstance(arg, relax.Var) or is_static(*(dims := dims_of(arg))):
            return arg
        analyzer = tvm.sym.Analyzer()
        settled = [dim if is_static(dim) else analyzer.simplify(dim) for dim in dims]
        if tvm_ffi.structural_equal(settled, dims):
            return arg
        return self.builder.emit(relax.op.reshape(arg, relax.ShapeExpr(settled)))

    def once(self, key: Any, make: Callable[[], relax.Expr]) -> relax.Expr:
        """What several ops need of one operand."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def reshape(self, data: relax.Expr, dims: Sequence[Dim]) -> relax.Expr:
        if all_equal(dims_of(data), dims):
            return data
        var = self.builder.emit(relax.op.reshape(data, relax.ShapeExpr(list(dims))))
        self._heads[var] = self._heads.get(data, -1)
        return var

    def stored(self, view: View, order: Sequence[int], dims: Sequence[Dim] | None = None) -> Any:
        """The data with its axes in `order`, copied only if they are not, then shaped as `dims`."""
        if dims is None:
            dims = [view.dims[axis] for axis in order]
        if view.data in self._encoded:
            source, decode = self._encoded[view.data]
            moved = self.stored(View(source, view.dims, view.order), order, dims)
            return self.emit(decode(moved))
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

        def copy() -> relax.Expr:
            source = self.reshape(view.data, view.stored_dims)
            return self.builder.emit(relax.op.permute_dims(source, axes), self.label)

        return self.reshape(self.once((view.data, f"{view.stored_dims} {axes}"), copy), dims)

    def tensor(self, view: View) -> relax.Expr:
        """As the model has it."""
        return self.stored(view, range(view.rank))

    def weight(self, expr: relax.Expr) -> View:
        """Folded if it is known, even where that makes it larger: else each run would unpack it."""
        return View.of(self.constants.folded(expr)) if expr in self.constants else self.view(expr)
