"""Follow the contents of small integer tensors, as numbers and dims, through shape computations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.dims import Dim
from onnx_rewrite.graph.infer import tensors
from onnx_rewrite.graph.infer.common import registrar
from onnx_rewrite.graph.model import MAX_SYMBOLIC, Node, Unknown, Value
from onnx_rewrite.graph.tensor import Array

CONTENTS: dict[str, Callable[[Node], Any]] = {}
contents_of = registrar(CONTENTS)
_MAX_WEIGHT = 400  # keeps a chain of products from growing without end


@dataclass(frozen=True)
class Ratio:
    """A float that is a dim over a power of two, which float32 holds exactly."""

    top: Dim
    bottom: int = 1


def follow(node: Node) -> None:
    """Set `sym` on the outputs. Constants alone are left to folding, which computes them truly."""
    if node.y.dtype not in ("int64", "int32", "bool", "float32"):
        return
    has_source = node.op in ("Shape", "Size") or any(v.sym is not None for v in node.operands)
    if not has_source and (node.y.dtype == "float32" or not node.x.const):
        return
    if not all(v.static and dims.product(v.dims) in range(MAX_SYMBOLIC + 1) for v in node.outputs):
        return
    try:
        found = CONTENTS[node.kind](node)
        for value, part in zip(node.outputs, found if node.op == "Split" else [found], strict=True):
            sym = np.asarray(part, object).reshape(value.sizes)
            if value.dtype != "float32":
                low, high = (0, 1) if value.dtype == "bool" else dtypes.int_range(value.dtype)
                if any(type(item) is int and not low <= item <= high for item in sym.flat):
                    return
            value.sym = sym if any(item is not None for item in sym.flat) else None
    except (Unknown, IndexError, ValueError, ZeroDivisionError):
        return


def _read(value: Value) -> Array:
    sym = value.symbolic()
    if sym is not None:
        return sym
    if not value.static or dims.product(value.dims) not in range(MAX_SYMBOLIC + 1):
        raise Unknown("too large to follow")
    if value.const is not None and value.dtype == "float32":
        return _each(_exact_ratio, value.numpy().astype(object))
    return np.full(value.sizes, None, object)


def _exact_ratio(number: float) -> Ratio | None:
    if not abs(number) <= 256:
        return None
    top, bottom = number.as_integer_ratio()
    return Ratio(top, bottom) if abs(top) <= 256 and bottom <= 256 else None


def _each(function: Callable[..., Any], *arrays: Array) -> Array:
    def guarded(*items: Any) -> Any:
        result = None if any(item is None for item in items) else function(*items)
        if isinstance(result, dims.Expr) and dims.is_intricate(result, _MAX_WEIGHT):
            return None
        return int(result) if isinstance(result, bool) else result

    return np.asarray(np.frompyfunc(guarded, len(arrays), 1)(*arrays), object)


@contents_of("Shape")
def _shape(node: Node) -> Any:
    return node.x.dims[tensors.shape_span(node)]


@contents_of("Size")
def _size(node: Node) -> Any:
    return dims.product(node.x.dims)


@contents_of("Identity Reshape Squeeze Unsqueeze Flatten")
def _same(node: Node) -> Any:
    return _read(node.x)


@contents_of("Transpose")
def _transpose(node: Node) -> Any:
    return _read(node.x).transpose(tensors.permutation(node))


@contents_of("Expand")
def _expand(node: Node) -> Any:
    return np.broadcast_to(_read(node.x), node.y.sizes)


@contents_of("ConstantOfShape")
def _constant_of_shape(node: Node) -> Any:
    if node.y.dtype == "float32":
        raise Unknown("only integers are followed")
    return np.full(node.y.sizes, int(node.attrs["value"].numpy().item()), object)


@contents_of("Gather")
def _gather(node: Node) -> Any:
    return _read(node.x).take(node.arg("indices"), node.arg("axis"))


@contents_of("Concat")
def _concat(node: Node) -> Any:
    return np.concatenate([_read(value) for value in node.operands], node.arg("axis"))


@contents_of("Split")
def _split(node: Node) -> Any:
    return np.split(_read(node.x), np.cumsum(tensors.split_sizes(node))[:-1], node.arg("axis"))


@contents_of("Slice")
def _slice(node: Node) -> Any:
    return take_slices(node, _read(node.x))


def take_slices(node: Node, array: Array) -> Array:
    for axis, start, end, step in tensors.slice_specs(node):
        first, count = tensors.slice_range(array.shape[axis], start, end, step) or (None, None)
        if not isinstance(first, int) or not isinstance(count, int):
            raise Unknown("the bounds are not constant")
        array = array[(slice(None),) * axis + (slice(first, None, step),)]
        array = array[(slice(None),) * axis + (slice(count),)]
    return array


@contents_of("ReduceProd ReduceSum")
def _reduce(node: Node) -> Any:
    items = node.x.elements()
    if node.x.dtype == "float32" or dims.product(node.y.dims) != 1:
        raise Unknown("only whole integer tensors are followed")
    return dims.product(items) if node.op == "ReduceProd" else dims.total(items)


@contents_of("Cast")
def _cast(node: Node) -> Any:
    def convert(item: Any) -> Any:
        if node.y.dtype == "float32":
            exact = isinstance(item, Ratio | dims.Expr) or abs(item) < 2**16
            return None if not exact else item if isinstance(item, Ratio) else Ratio(item)
        if node.y.dtype == "bool":
            return _negated(dims.same(item.top if isinstance(item, Ratio) else item, 0))
        return _truncated(item.top, item.bottom) if isinstance(item, Ratio) else item

    return _each(convert, _read(node.x))


@contents_of("Where")
def _where(node: Node) -> Any:
    def choose(condition: Any, a: Any, b: Any) -> Any:
        return a if condition == 1 or a == b else b if condition == 0 else None

    return np.frompyfunc(choose, 3, 1)(*map(_read, node.operands))


def _negated(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def _truncated(a: Dim, b: Dim) -> Dim | None:
    if isinstance(a, int) and isinstance(b, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    if b != 0 and (exact := dims.exact_div(a, b)) is not None:
        return exact
    return a // b if dims.nonnegative(a) and dims.nonnegative(b) else None


def _has_division(dim: Dim) -> bool:
    return isinstance(dim, dims.Expr) and any(atom.kind == "div" for atom in dims.atoms(dim))


def _sum(a: Dim, b: Dim) -> Dim | None:
    """Also reads how `sizes.py` emits a broadcast."""
    if isinstance(a, dims.Expr) and _has_division(b):
        rest = dims.exact_div(b, 2 // (a + 1) - 1 // (a + 1) * 2)
        if rest is not None:
            return dims.broadcast(a, rest + 1)
    return a + b


def _product(a: Dim, b: Dim) -> Dim:
    """Also reads how `sizes.py` emits max(a, 0)."""
    if _has_division(b) and b == (a + dims.BIAS) // dims.BIAS:
        return dims.maximum(a, 0)
    return dims.product([a, b])


def _float_div(a: Ratio, b: Ratio) -> Ratio | None:
    if isinstance(b.top, int) and b.top > 0 and b.top.bit_count() == 1:
        return Ratio(a.top * b.bottom, a.bottom * b.top)
    return None


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "Add": _sum,
    "Sub": lambda a, b: a - b,
    "Mul": _product,
    "Div": _truncated,
    "Mod": lambda a, b: a % b if dims.nonnegative(a) and dims.nonnegative(b) else None,
    "Neg": lambda a: -a,
    "Abs": lambda a: dims.maximum(a, -a),
    "Min": lambda *items: functools.reduce(dims.minimum, items),
    "Max": lambda *items: functools.reduce(dims.maximum, items),
    "Equal": dims.same,
    "LessOrEqual": dims.at_most,
    "GreaterOrEqual": lambda a, b: dims.at_most(b, a),
    "Less": lambda a, b: dims.at_most(a + 1, b),
    "Greater": lambda a, b: dims.at_most(b + 1, a),
    "Not": lambda a: 1 - a,
    "And": lambda a, b: a * b,
    "Or": lambda a, b: a + b - a * b,
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "Add": lambda a, b: Ratio(a.top * b.bottom + b.top * a.bottom, a.bottom * b.bottom),
    "Sub": lambda a, b: Ratio(a.top * b.bottom - b.top * a.bottom, a.bottom * b.bottom),
    "Mul": lambda a, b: Ratio(a.top * b.top, a.bottom * b.bottom) if _scales(a, b) else None,
    "Div": _float_div,
    "Floor": lambda a: Ratio(a.top // a.bottom),
    "Ceil": lambda a: Ratio(dims.ceil_div(a.top, a.bottom)),
}


def _scales(a: Ratio, b: Ratio) -> bool:
    return any(isinstance(r.top, int) and abs(r.top) <= 256 for r in (a, b))


@contents_of(" ".join(_ON_INTEGERS | _ON_FLOATS))
def _arithmetic(node: Node) -> Any:
    function = (_ON_FLOATS if node.x.dtype == "float32" else _ON_INTEGERS).get(node.op)
    if node.op == "Mod" and function and not node.attrs.get("fmod"):  # it has the divisor's sign
        function = lambda a, b: a % b if dims.nonnegative(b) else None  # noqa: E731
    if function is None:
        raise Unknown("not followed for this dtype")
    return _each(function, *map(_read, node.operands))
