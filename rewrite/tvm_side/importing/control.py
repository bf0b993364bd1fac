"""If and Loop, of which a run does only the branch and the steps that it takes.

Relax has no loop. Until its kernels are planned, a body stands in an If, as if it ran once at most,
and takes its state from a call of `LOOP_STATE`. `schedules/outlining.py` then makes it repeat.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tvm
from onnx import helper
from tvm import relax

from ..dims import Dim, dims_of, dtype_of, equal

LOOP_STATE = "onnx_rewrite.loop_state"  # takes the first state, and how many of it are not rows
CHANGING = "CHANGING"  # the denotation of a carried dim that differs from step to step

# Converts a graph, given its inputs, and gives its outputs.
Convert = Callable[[Any, Sequence[Any]], list[Any]]


def _symbol() -> Dim:
    return tvm.tirx.Var("size", "int64")


def _branch(builder: relax.BlockBuilder, build: Callable[[], list[Any]]) -> relax.SeqExpr:
    builder.begin_scope(None)
    builder._begin_binding_block()
    result = builder.emit(relax.Tuple(build()))
    block = builder._end_block()
    builder.end_scope()
    return relax.SeqExpr([block], result)


def _types_made(branch: relax.SeqExpr) -> list[Any]:
    """With the symbols that only the branch knows."""
    return list(branch.body.ty.fields)


def _outer_dims(ty: Any, branch: relax.SeqExpr) -> list[Dim | None]:
    """None for one that the branch has made up."""
    if not isinstance(ty.shape, relax.ShapeExpr):
        return [None] * ty.ndim
    given = (relax.analysis.tir_vars_in_type(var.ty) for var in relax.analysis.free_vars(branch))
    own = set(relax.analysis.defined_symbolic_vars(branch)).difference(*given)
    symbols = tvm.tirx.analysis.undefined_vars
    return [dim if own.isdisjoint(symbols(dim)) else None for dim in ty.shape.values]


def _cast(builder: relax.BlockBuilder, x: Any, dims: Sequence[Dim | None], dtype: str) -> Any:
    """A run checks the dims that are given. The others get new symbols."""
    dims = [_symbol() if dim is None else dim for dim in dims]
    return builder.match_cast(x, relax.TensorType(dims, dtype))


def _scalar(builder: relax.BlockBuilder, x: Any) -> Any:
    return builder.emit(relax.op.reshape(x, relax.ShapeExpr([])) if x.ty.ndim else x)


def _dtype(ty: Any) -> str:
    return str(getattr(ty.dtype, "dtype", ty.dtype))


def convert_if(
    builder: relax.BlockBuilder, inputs: Sequence[Any], graphs: dict[str, Any], convert: Convert
) -> list[Any]:
    condition = _scalar(builder, inputs[0])
    yes = _branch(builder, lambda: convert(graphs["then_branch"], ()))
    no = _branch(builder, lambda: convert(graphs["else_branch"], ()))
    taken, results = builder.emit(relax.If(condition, yes, no)), []
    for place, (a, b) in enumerate(zip(_types_made(yes), _types_made(no), strict=True)):
        pairs = zip(_outer_dims(a, yes), _outer_dims(b, no), strict=True)
        dims = [p if p is not None and q is not None and equal(p, q) else None for p, q in pairs]
        results.append(_cast(builder, relax.TupleGetItem(taken, place), dims, _dtype(a)))
    return results


def convert_loop(
    builder: relax.BlockBuilder, inputs: Sequence[Any], graphs: dict[str, Any], convert: Convert
) -> list[Any]:
    """A state has whether to go on, the count of steps, the carried values, and the rows so far."""
    body, (limit, condition), first = graphs["body"], [*inputs, None, None][:2], inputs[2:]
    limit = None if limit is None else _scalar(builder, limit)
    counters, declared = body.input[:2], body.input[2:]
    shapes = [_lasting_dims(*pair) for pair in zip(first, declared, strict=True)]
    dtypes = list(map(dtype_of, first))

    def counted(count: Any, again: Any) -> list[Any]:
        tests = [] if again is None else [_scalar(builder, again)]
        tests += [] if limit is None else [builder.emit(relax.op.less(count, limit))]
        goes_on = relax.op.logical_and(*tests) if len(tests) > 1 else [*tests, relax.const(True)][0]
        return [builder.emit(goes_on), count]

    def carried(values: Sequence[Any]) -> list[Any]:
        return [_cast(builder, *each) for each in zip(values, shapes, dtypes, strict=True)]

    start = [*counted(relax.const(0, "int64"), condition), *first]
    row_types = [_rows_of(info.type.tensor_type) for info in body.output[1 + len(first) :]]
    loose = relax.TupleType([*(_loosened(x.ty) for x in start), *row_types])
    whole = builder.emit(relax.Tuple([*start, *(_no_rows(ty, [0] * ty.ndim) for ty in row_types)]))

    def step() -> list[Any]:
        arguments = whole, relax.prim_value(len(start))
        state = builder.emit(relax.call_pure_packed(LOOP_STATE, *arguments, ty_args=[loose]))
        _, count, *values = (builder.emit(relax.TupleGetItem(state, i)) for i in range(len(start)))
        count = _cast(builder, count, [], "int64")
        given = [
            builder.emit(relax.op.reshape(x, [1] * len(info.type.tensor_type.shape.dim)))
            for x, info in zip((count, relax.const(True)), counters, strict=True)
        ]
        again, *made = convert(body, [*given, *carried(values)])
        count = builder.emit(count + relax.const(1, "int64"))
        rows = [builder.emit(relax.op.expand_dims(row, 0)) for row in made[len(first) :]]
        return [*counted(count, again), *made[: len(first)], *rows]

    steps = _branch(builder, step)
    rows = [_outer_dims(ty, steps)[1:] for ty in _types_made(steps)[len(start) :]]

    def no_step() -> list[Any]:
        """As in onnxruntime, a dim that only a step could tell is 0."""
        shapes = ([0, *(0 if dim is None else dim for dim in row)] for row in rows)
        return [*start, *map(_no_rows, row_types, shapes)]

    last = builder.emit(relax.If(start[0], steps, _branch(builder, no_step)))
    fields = [relax.TupleGetItem(last, i) for i in range(2, len(loose.fields))]
    results, length = carried(fields[: len(first)]), _symbol()
    for field, row, ty in zip(fields[len(first) :], rows, row_types, strict=True):
        results.append(_cast(builder, field, [length, *row], _dtype(ty)))
    return results


def _lasting_dims(first: Any, declared: Any) -> list[Dim | None]:
    dims = declared.type.tensor_type.shape.dim
    known = dims_of(first) if isinstance(first.ty.shape, relax.ShapeExpr) else [None] * len(dims)
    return [None if d.denotation == CHANGING else size for d, size in zip(dims, known, strict=True)]


def _loosened(ty: Any) -> Any:
    return relax.TensorType(ndim=ty.ndim, dtype=_dtype(ty))


def _rows_of(declared: Any) -> Any:
    dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type).name
    return relax.TensorType(ndim=len(declared.shape.dim) + 1, dtype=dtype)


def _no_rows(ty: Any, dims: Sequence[Dim]) -> Any:
    return relax.op.zeros(relax.ShapeExpr(list(dims)), _dtype(ty))


BY_OP = {"If": convert_if, "Loop": convert_loop}
