"""Where Relay's graph passes would change values: SimplifyExpr, and FoldScaleAxis at level 3.

Each of their rewrites matches an op together with what computes an operand, and none looks through
an Identity, which costs nothing once it is fused. Those that only move the last bit are left to
Relay, unless the result is about to be rounded or compared.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable

import numpy as np

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.targets.arithmetic import reaches_step

# A reader, the place of its operand, and that operand.
Check = Callable[[Node, int, Value], bool]

_STARTS_WITH_CAST = """Cast ConvInteger DequantizeLinear Gather GatherElements MatMulInteger Pow
    QLinearConv QLinearMatMul"""
_NORMS = ("BatchNormalization", "InstanceNormalization", "LayerNormalization")
_SIGNIFICAND_BITS = {"float16": 11, "float32": 24, "float64": 53}
# An offset up to this size moves a result by about 1e-5 at most, or 1e-2 in float16.
_HARMLESS_OFFSET = {"float16": 8.0, "float32": 128.0, "float64": 2.0**36}
_STEEP_AT_ZERO = ("Log", "Reciprocal", "Sqrt")  # they magnify what is left where terms cancel
_DEPTH = 8


def _loses_nothing(source: str, target: str) -> bool:
    if source == "bool" or target == "bool":
        return source == "bool"
    if dtypes.is_float(source):
        return dtypes.is_float(target) and dtypes.BITS[source] <= dtypes.BITS[target]
    if dtypes.is_float(target):
        return dtypes.BITS[source] <= _SIGNIFICAND_BITS[target]
    (low, high), (lowest, highest) = dtypes.int_range(source), dtypes.int_range(target)
    return lowest <= low and high <= highest


def _seems_wider(source: str, target: str) -> bool:
    """Relay takes signed, unsigned and float for ever wider, where the bits are no fewer."""
    old, new = np.dtype(source), np.dtype(target)
    if "b" in (old.kind, new.kind):
        return old.kind == "b" and new.kind != "i"
    return "iuf".index(old.kind) <= "iuf".index(new.kind) and old.itemsize <= new.itemsize


def _skips_cast(reader: Node, index: int, value: Value) -> bool:
    """It skips a Cast that seems to widen, also once it has skipped those before that one."""
    cast = value.made_by("Cast") if value.dtype in dtypes.PLAIN else None
    while cast and cast.x.dtype in dtypes.PLAIN:
        source = cast.x.dtype
        if cast.y is not value and not _seems_wider(source, cast.y.dtype):
            break
        if _seems_wider(source, value.dtype) and not _loses_nothing(source, value.dtype):
            return True
        cast = cast.x.made_by("Cast")
    return False


def _skips_cast_of_clip(reader: Node, index: int, value: Value) -> bool:
    """It drops a Cast whose range holds the bounds, whatever that rounds and however the Casts
    before it have wrapped, and fails on uint64."""
    source, target = _before_casts(value), reader.y.dtype
    if not {source.dtype, value.dtype, target} <= dtypes.PLAIN:
        return False
    if not source.made_by("Clip", "HardSigmoid", "QuantizeLinear"):
        return False
    may_change = source is not value or dtypes.is_float(source.dtype) or dtypes.is_float(target)
    may_change &= not _loses_nothing(value.dtype, target)
    return target == "uint64" or (may_change and bool(reader.y.uses))


def _extent(constant: Value) -> tuple[float, float]:
    """The least magnitude but 0, and the greatest."""
    sizes = np.abs(constant.numpy())
    return float(sizes.min(initial=np.inf, where=sizes > 0)), float(sizes.max(initial=0))


def _last_constant(value: Value) -> tuple[str, Value, Value] | None:
    """The op, the constant and the other operand, if the value ends in `+ c` or `* c`."""
    node = value.producer
    if node is None or len(node.inputs) < 2:
        return None
    operands = node.operands
    if node.kind in ("Add", "Mul", "Sum"):
        kind = "Mul" if node.kind == "Mul" else "Add"
        for constant, other in ((operands[-1], operands[0]), (operands[-2], operands[-1])):
            if constant.const is not None:
                return kind, constant, other
    if node.kind in ("Gemm", *_NORMS) and len(operands) > 2 and operands[2].const is not None:
        return "Add", operands[2], node.x
    return None


def _merges_constants(reader: Node, index: int, value: Value) -> bool:
    """It turns any chain of `+ c` and `* c` into one `x * a + b`."""
    if value.dtype not in _HARMLESS_OFFSET or (link := _last_constant(value)) is None:
        return False
    others = reader.operands[:index] + reader.operands[index + 1 :]
    own = next((other for other in others if other.const is not None), None)
    if own is None or (reader.kind != "Mul" and link[0] == "Mul"):
        return False
    least, most = _extent(own)
    offsets = [] if reader.kind == "Mul" else [most]
    least, most = (least, most) if reader.kind == "Mul" else (1.0, 1.0)
    for _ in range(_DEPTH):
        low, high = _extent(link[1])
        if link[0] == "Mul":
            least, most = least * low, most * high
        else:
            offsets.append(high * max(most, 1))
        if (link := _last_constant(link[2])) is None:
            break
    limits = np.finfo(value.dtype)
    is_in_range = float(limits.tiny) <= least and most <= float(limits.max)
    is_harmless = is_in_range and sum(offsets) <= _HARMLESS_OFFSET[value.dtype]
    return not is_harmless or reaches_step(reader.y, _STEEP_AT_ZERO if offsets else ())


def _factors(value: Value, depth: int = _DEPTH) -> Counter[Value]:
    """Those of a product that are not constant."""
    node = value.made_by("Mul", "Add") if depth else None
    if node and node.kind == "Mul":
        return _factors(node.x, depth - 1) + _factors(node.input(1), depth - 1)
    if node and node.x is node.input(1):
        return _factors(node.x, depth - 1)
    return Counter([value] if value.const is None else [])


def _factors_quadratic(reader: Node, index: int, value: Value) -> bool:
    """It factors `a*x*x + b*x*z + c*z*z` by roots that it finds in floats, from the first
    element of each coefficient."""
    inner = value.made_by("Add", "Sum")
    terms = [*reader.operands[:index], *reader.operands[index + 1 :]]
    terms += inner.operands if inner else [value]
    terms = [term for term in terms if term.made_by("Mul")][:_DEPTH]
    if len(terms) < 3:
        return False
    return any(
        all(count % 2 == 0 for count in first.values()) and first + second == mixed + mixed
        for first, second, mixed in itertools.permutations(map(_factors, terms), 3)
    )


def _doubles(reader: Node, index: int, value: Value) -> bool:
    """It turns `x + x` into a product, also once it has dropped Casts, and infers the types of
    all above anew, which cuts a Conv off from a weight that is an input."""
    other = reader.inputs[1 - index] if index < 2 <= len(reader.inputs) else None
    if other is None or _before_casts(value) is not _before_casts(other):
        return False
    return index == 1 or other.producer is None  # an input is not asked about


def _before_casts(value: Value) -> Value:
    while cast := value.made_by("Cast"):
        value = cast.x
    return value


def _multiplies_by_root(reader: Node, index: int, value: Value) -> bool:
    """It turns `x / sqrt(z)` into `x * (1 / sqrt(z))`."""
    return index == 1 and value.made_by("Sqrt") is not None and reaches_step(reader.y)


def _is_per_channel(operand: Value, like: Value) -> bool:
    if operand.shape is None or operand.rank > like.rank:
        return False
    shape = [1] * (like.rank - operand.rank) + list(operand.dims)
    return all(size == 1 for size in shape[:1] + shape[2:])


def _divides_by_scale(reader: Node, index: int, value: Value) -> bool:
    """It moves the scale of `x * scale + shift` into the next weight, and divides the shift by
    it."""
    if index or not value.static or value.rank not in ((4, 5) if reader.kind == "Conv" else (2,)):
        return False
    todo = [(value, False)]
    for current, is_shifted in todo:
        node = current.producer
        if node is None or len(todo) > 4 * _DEPTH:
            continue
        if node.kind in ("Relu", "LeakyRelu"):
            todo.append((node.x, is_shifted))
        elif node.kind in _NORMS and not _is_safe_divisor(node.input(1)):
            return True
        elif node.kind in ("Add", "Sub", "Sum", "Mul") and len(node.inputs) > 1:
            pairs = (node.operands[-2:], node.operands[:-3:-1])
            whole, part = next((p for p in pairs if _is_per_channel(p[1], value)), (None, None))
            if whole and node.kind != "Mul":
                todo.append((whole, True))
            elif part and is_shifted and not _is_safe_divisor(part):
                return True
    return False


def _is_safe_divisor(scale: Value) -> bool:
    if scale.const is None or scale.dtype not in dtypes.FLOATS:
        return False
    return bool((np.abs(scale.numpy()) >= np.sqrt(np.finfo(scale.dtype).tiny)).all())


_REWRITES: dict[str, tuple[str, Check]] = {
    "cast-of-cast": (_STARTS_WITH_CAST, _skips_cast),
    "cast-of-clip": ("Cast", _skips_cast_of_clip),
    "merged-constants": ("Add Mul Sum", _merges_constants),
    "quadratic": ("Add Sum", _factors_quadratic),
    "doubled": ("Add Sum", _doubles),
    "reciprocal-root": ("Div", _multiplies_by_root),
    "folded-scale": ("Conv Gemm MatMul", _divides_by_scale),
}
_BY_READER: dict[str, list[tuple[str, Check]]] = {}
for _name, (_ops, _check) in _REWRITES.items():
    for _op in _ops.split():
        _BY_READER.setdefault(_op, []).append((_name, _check))
READERS = frozenset(_BY_READER)


def _rewrite_at(reader: Node, index: int, value: Value) -> str:
    if value.producer and value.const is None:
        for name, check in _BY_READER.get(reader.kind, ()):
            if check(reader, index, value):
                return name
    return ""


def unsound_rewrites(node: Node) -> dict[int, str]:
    """By the place of the operand, the rewrite that would take it together with the node."""
    operands = enumerate(node.inputs)
    return {i: name for i, value in operands if value and (name := _rewrite_at(node, i, value))}


def stops_rewrite(y: Value) -> bool:
    """Whether this is an Identity without which Relay would change values."""
    identity = y.made_by("Identity")
    return identity is not None and any(
        value is y and _rewrite_at(reader, index, identity.x)
        for reader in y.uses
        if reader.kind in READERS
        for index, value in enumerate(reader.inputs)
    )
