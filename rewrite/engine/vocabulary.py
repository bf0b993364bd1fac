"""The functions that expressions may call. `docs/rules.md` lists them for rule authors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from onnx_rewrite.base import limits
from onnx_rewrite.engine import legality
from onnx_rewrite.graph import dims, dtypes, flow, ranges, signs
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.infer import common, resize, tensors, windows
from onnx_rewrite.graph.model import Node, Unknown, Value, plain
from onnx_rewrite.graph.sizes import constant_target
from onnx_rewrite.graph.tensor import Tensor


def decided(answer: bool | None) -> bool:
    if answer is None:
        raise Unknown("it depends on a dynamic dim")
    return answer


def equal(a: Any, b: Any) -> bool:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and not _some(lambda p, q: not equal(p, q), zip(a, b, strict=True))
    if Expr in (type(a), type(b)) and isinstance(a, int | Expr) and isinstance(b, int | Expr):
        return decided(dims.same(a, b))
    return bool(a == b)


def is_in(item: Any, items: Any) -> bool:
    if isinstance(item, str):
        return item in items
    return _some(equal, ((item, other) for other in items))


def _some(test: Callable[[Any, Any], bool], pairs: Iterable[tuple[Any, Any]]) -> bool:
    doubt = None
    for pair in pairs:
        try:
            if test(*pair):
                return True
        except Unknown as unknown:
            doubt = unknown
    if doubt:
        raise doubt
    return False


def _dtype(x: Value | str | int) -> str:
    found = (
        x.dtype if isinstance(x, Value) else dtypes.NAMES.get(x, "") if isinstance(x, int) else x
    )
    if not found:
        raise Unknown("the dtype is not known")
    return found


def _value(x: Any) -> Any:
    tensor = x.const if isinstance(x, Value) else x
    if isinstance(tensor, Tensor) and tensor.size > limits.EXPRESSION_STEPS:
        raise Unknown("the constant is too large to read in an expression")
    return plain(x) if isinstance(x, Value) else x.numpy().tolist() if isinstance(x, Tensor) else x


def _flat(x: Any) -> list[Any]:
    return [] if x is None else list(np.ravel(_value(x)).tolist())


def _scalar(x: Any) -> Any:
    if (isinstance(x, Value) and x.const is not None and x.const.size != 1) or len(_flat(x)) != 1:
        raise Unknown("it is not a single number")
    return _flat(x)[0]


def _filled(x: Value | None, number: float) -> bool:
    if x is None or x.const is None or x.dtype == "string":
        return False
    if x.dtype in dtypes.PLAIN and (np.frombuffer(x.const.head(8), x.dtype) != number).any():
        return False  # without reading a weight
    return bool((x.numpy() == number).all())


def static(x: Value | None, *axes: int) -> bool:
    if x is None:
        return True
    return x.shape is not None and dims.is_static([x.dims[i] for i in axes] if axes else x.dims)


def aligned(*operands: Value | list[Any] | None) -> bool:
    shapes = [x.dims if isinstance(x, Value) else x for x in operands if x is not None]
    rank = max(map(len, shapes))
    columns = ({s[-i] for s in shapes if len(s) >= i} - {1} for i in range(1, rank + 1))
    return all(len(column) <= 1 for column in columns)


def _known(x: Value) -> bool:
    sym = x.symbolic()
    return sym is not None and x.dtype != "float32" and all(item is not None for item in sym.flat)


def _broadcast(*shapes: list[Any]) -> list[Any]:
    try:
        return list(common.broadcast(shapes))
    except common.Mismatch as mismatch:
        raise Unknown(str(mismatch)) from None


def node_of(y: Value) -> Node:
    if y.producer is None:
        raise Unknown(f"no node produces {y.name!r}")
    return y.producer


def _has_corner(y: Value, *names: str) -> bool:
    targets, node = legality.current.get(), node_of(y)
    found = [*targets.corners(node), *(targets.fusion_defects(node) if names else ())]
    return any(defect.matches(*names) for defect in found)


def _defects_match(y: Value, names: tuple[str, ...]) -> list[bool]:
    return [defect.matches(*names) for defect in legality.current.get().defects(node_of(y))]


def _range(*bounds: Any) -> list[int]:
    if not dims.is_static(bounds):
        raise Unknown("a bound is dynamic")
    if len(range(*bounds)) > limits.EXPRESSION_STEPS // 10:
        raise OverflowError("the range is too long")
    return list(range(*bounds))


def _extreme(of_numbers: Any, of_dims: Any) -> Callable[..., Any]:
    def extreme(*args: Any) -> Any:
        items = args[0] if len(args) == 1 else args
        if not items:
            raise Unknown("the list is empty")
        return functools.reduce(of_dims, items) if Expr in map(type, items) else of_numbers(items)

    return extreme


def _product(items: list[Any]) -> Any:
    if len(items) > 256 or sum(len(i.terms) > 1 for i in items if isinstance(i, Expr)) > 8:
        raise OverflowError("the product is too long")
    return dims.product(items)


def _limit(x: Any, side: int) -> float:
    dtype = _dtype(x)
    if dtypes.is_float(dtype):
        return (-math.inf, math.inf)[side]
    return side if dtype == "bool" else dtypes.int_range(dtype)[side]


def _number(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def converted(number: Any) -> Any:
        if isinstance(number, Expr):
            raise Unknown("it depends on a dynamic dim")
        return convert(number)

    return converted


def _constant(b: Builder, shape: list[Any], fill: float, like: Any) -> Value:
    """A weight of one number, where `full` would be a node."""
    if not dims.is_static(shape) or not 0 <= math.prod(shape) <= 10 * limits.EXPRESSION_STEPS:
        raise Unknown("the constant would be dynamic, or too large")
    return b.const(np.full(shape, fill), _dtype(like))


Functions = dict[str, Callable[..., Any]]

# Grouped by how far they see: an answer that rests on one node alone serves for every node alike.
_OF_NUMBERS: Functions = {
    "is_symbol": lambda dim: isinstance(dim, Expr) and bool(dim.atom and not dim.atom.args),
    "offset": dims.offset,
    "is_number": lambda item: isinstance(item, int | float),
    "broadcast": _broadcast,
    "min": _extreme(min, dims.minimum),
    "max": _extreme(max, dims.maximum),
    "prod": _product,
    "range": _range,
    "sum": lambda items: sum(items),
    "sorted": lambda items: sorted(items),
    "reversed": lambda items: list(items)[::-1],
    "zip": lambda *lists: [list(items) for items in zip(*lists, strict=False)],
    "enumerate": lambda items: [list(pair) for pair in enumerate(items)],
    "len": len,
    "all": all,
    "any": any,
    "abs": _number(abs),
    "int": _number(int),
    "float": _number(float),
    "sqrt": _number(math.sqrt),
    "log": _number(math.log),
}
OF_TYPES: Functions = _OF_NUMBERS | {
    "rank": lambda x: x.rank,
    "shape": lambda x: list(x.dims),
    "dim": lambda x, axis: x.dims[axis],
    "size": lambda x: dims.product(x.dims),
    "dtype": _dtype,
    "bits": lambda x: dtypes.BITS[_dtype(x)],
    "is_float": lambda x: dtypes.is_float(_dtype(x)),
    "is_int": lambda x: "int" in _dtype(x),
    "lowest": lambda x: _limit(x, 0),
    "highest": lambda x: _limit(x, 1),
    "largest": lambda x: (
        float(np.finfo(_dtype(x)).max) if _dtype(x) in dtypes.FLOATS else _limit(x, 1)
    ),
    "static": static,
    "aligned": aligned,
    "axis": lambda x, axis: x.axis(axis),
    "const": lambda x: not isinstance(x, Value) or x.const is not None,
    "is_empty": lambda x: 0 in x.dims,
    "given": lambda y, name: name in node_of(y).attrs,
    "version": lambda y: node_of(y).version,
}
OF_ONE_NODE: Functions = OF_TYPES | {
    "value": _value,
    "flat": _flat,
    "scalar": _scalar,
    "filled": _filled,
    "known": _known,
    "elements": lambda x: x.elements() if isinstance(x, Value) else x,
    "used": lambda x: x is not None and x.used,
    "reduced": lambda y: tensors.reduced_axes(node_of(y)),
    "permutation": lambda y: tensors.permutation(node_of(y)),
    "widths": lambda y: [list(pair) for pair in tensors.pad_widths(node_of(y))],
    "slices": lambda y: [list(spec) for spec in tensors.slice_specs(node_of(y))],
    "stretch": lambda y, field: [getattr(s, field) for s in resize.stretches(node_of(y))],
    "window": lambda y, field: [w._asdict()[field] for w in windows.windows(node_of(y))],
}
FUNCTIONS: Functions = OF_ONE_NODE | {
    "is_constant_reshape": lambda x, y: constant_target(x.dims, y.dims) is not None,
    "nonnegative": signs.nonnegative,
    "is_below": signs.is_below,
    "may_be_nan": lambda x: ranges.of(x).has_nan,
    "may_be": lambda x, number: ranges.of(x).low <= number <= ranges.of(x).high,
    "single": lambda x: x.used_once,
    "is_read": lambda x: bool(x.uses),
    "is_output": lambda x: x.is_output,
    "opset": lambda x: x.graph.model.opset,
    "is_nested": lambda x: x.graph.owner is not None,
    "producer": lambda x: x.producer.kind if x.producer else "",
    "outputs": lambda y: list(node_of(y).outputs),
    "operand": lambda y, index: node_of(y).optional(index),
    "parameters": lambda graph: list(graph.inputs),
    "results": lambda graph: list(graph.outputs),
    "trips": lambda y: flow.trip_count(node_of(y)),
    "loose_inputs": lambda y: flow.loose_inputs(node_of(y)),
    "tensors": flow.tensors,
    "is_false": lambda x: flow.truth(x) is False,
    "needs_guard": flow.needs_guard,
    "fails": flow.fails,
    "from_dims": flow.from_dims,
    "is_anchor": flow.is_anchor,
    "has_defect": lambda y, *names: any(_defects_match(y, names)),
    "has_corner": _has_corner,
    "only_defects": lambda y, *names: all(_defects_match(y, names)),
    "fact": lambda x, name: x.graph.model.facts[name].get(x),
}

# Users' rules keep working for good, and the names of the analyses may change.
INTERNAL = frozenset({"fact"})

# These may make nodes, so only a replacement has them.
BUILDING: Functions = {
    "cast": lambda b, x, to: b.cast(x, _dtype(to)),
    "tensor": lambda b, content, like=None: b.value(content, like and _dtype(like)),
    "full": lambda b, shape, fill, like: b.full(shape, fill, _dtype(like)),
    "constant": _constant,
    "reshape": Builder.reshape,
    "transpose": Builder.transpose,
    "slice": Builder.slice,
    "ramp": Builder.ramp,
    "remake": lambda b, y, /, *inputs, **changes: _only(b.remake(node_of(y), *inputs, **changes)),
}

CONSTANTS: dict[str, Any] = {
    "inf": math.inf, "nan": math.nan, "pi": math.pi, "true": True, "false": False,
}  # fmt: skip


def _only(values: list[Value]) -> Value | list[Value]:
    return values[0] if len(values) == 1 else values
