"""The model's inputs: what they declare, and what the user pins."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.graph import dims, dtypes
from onnx_rewrite.graph.dims import Atom, Dim, Expr
from onnx_rewrite.graph.model import Model, Value
from onnx_rewrite.graph.protos import ValueInfoProto

# Exporters write these for "unknown"; two dims of such a name need not be equal.
_PLACEHOLDERS = frozenset({"", "?", "*", "-1", "None", "none", "null", "unk", "unknown"})
_CACHE = re.compile("past|cache", re.IGNORECASE)


def slots(value: Value) -> Sequence[Any]:
    return value.info.type.tensor_type.shape.dim if value.info else ()


def declared_names(value: Value) -> list[str]:
    return ["" if slot.dim_param in _PLACEHOLDERS else slot.dim_param for slot in slots(value)]


def own_info(value: Value) -> ValueInfoProto:
    """The declaration, copied, so that changing it leaves the caller's model alone."""
    info = ValueInfoProto()
    if value.info is not None:
        info.CopyFrom(value.info)
    value.info = info
    return info


def made_up_name(value: Value, axis: int) -> str:
    return f"{identifier(value.name)}_dim{axis}"


def identifier(name: str) -> str:
    word = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return word if word[:1].isalpha() else f"d{word}"


def rename(value: Value, axis: int, wanted: str) -> str:
    """Declare that dim of an input under a name that no other has."""
    model, name = value.graph.model, identifier(wanted)
    taken = {own.replace(" ", "") for v in model.graph.inputs for own in declared_names(v)}
    while name in taken:
        name += "_"
    model.first_dim_names[name] = declared_names(value)[axis]
    own_info(value).type.tensor_type.shape.dim[axis].dim_param = name
    return name


def shared_dims(model: Model) -> dict[Atom, list[tuple[Value, int]]]:
    """The dynamic dims that stand in several places of the inputs, with the input and the axis."""
    places: dict[Atom, list[tuple[Value, int]]] = {}
    for value in model.graph.inputs:
        for axis, dim in enumerate(value.shape or ()):
            if isinstance(dim, Expr) and dim.atom and value.default is None:
                places.setdefault(dim.atom, []).append((value, axis))
    return {symbol: found for symbol, found in places.items() if len(found) > 1}


def twin_axes(model: Model) -> Iterator[tuple[Value, int, int]]:
    """Each input with two dynamic axes of one name: the first of them, and a later one."""
    for value in model.graph.inputs:
        names = declared_names(value)
        for axis, name in enumerate(names):
            if name and names.index(name) < axis:
                yield value, names.index(name), axis


def unfilled_caches(model: Model) -> dict[tuple[Value, int], str]:
    """The lengths of a merged decoder's caches that are named after the encoder's length, each with
    a name of its own. They are 0 in the first step, whose branch does not read them."""
    if not any(node.kind == "If" for node in model.graph):
        return {}
    caches = [v for v in model.graph.inputs if _CACHE.search(v.name) and len(slots(v)) == 4]
    others = {name for v in model.graph.inputs if v not in caches for name in declared_names(v)}
    lengths = {value: declared_names(value)[2] for value in caches}
    return {
        (value, 2): f"past_{name}" for value, name in lengths.items() if name and name in others
    }


def type_inputs(model: Model, empty: frozenset[Value] = frozenset()) -> None:
    """Give each input its declared type. A dim of 0 is unknown, but in the inputs in `empty`. Of
    axes of one input with one name, only the first is that dim of the other inputs."""
    named, unfilled = dict[str, Dim](), unfilled_caches(model)
    for value in model.graph.inputs:
        declared = value.info.type if value.info else None
        kind = declared.WhichOneof("value") if declared else None
        if declared is None or kind != "tensor_type":
            value.dtype = {"sequence_type": "seq", "optional_type": "optional"}.get(kind or "", "")
            continue
        value.dtype = dtypes.NAMES.get(declared.tensor_type.elem_type, "")
        shape: list[Dim] = []
        names = [unfilled.get((value, i), name) for i, name in enumerate(declared_names(value))]
        for axis, (slot, name) in enumerate(zip(slots(value), names, strict=True)):
            if slot.dim_value > 0 or (slot.HasField("dim_value") and value in empty):
                shape.append(slot.dim_value)
                continue
            is_first = bool(name) and names.index(name) == axis
            dim = dims.symbol(name if is_first else made_up_name(value, axis))
            for symbol in dims.symbols(dim):
                symbol.may_be_empty = slot.HasField("dim_value") and not slot.dim_value
                symbol.may_be_empty |= bool(_CACHE.search(name)) and "+" not in name
            shape.append(named.setdefault(name, dim) if is_first else dim)
        value.shape = tuple(shape) if declared.tensor_type.HasField("shape") else None
    for node in model.graph:
        node.stale = True


def pin(
    model: Model, shapes: Mapping[str, Sequence[int | None]], sizes: Mapping[str, int]
) -> tuple[list[str], frozenset[Value]]:
    """Write the user's dims into the inputs. Gives the changes, and the empty inputs."""
    inputs = {value.name: value for value in model.graph.inputs}
    fed = [name for name, value in inputs.items() if value.default is None]
    known = {name for value in inputs.values() for name in declared_names(value) if name}
    is_pinned = all(slot.dim_value > 0 for value in inputs.values() for slot in slots(value))
    for name in sorted(sizes.keys() - known) if not is_pinned else ():  # as our own output may be
        raise UsageError(f"no input has a dim {name!r}{text.suggest(name, sorted(known))}")
    wanted: dict[str, list[int | None]] = {}
    seen: dict[str, set[int]] = {}
    for name, shape in shapes.items():
        if name not in inputs:
            raise UsageError(f"the model has no input {name!r}{text.suggest(name, fed)}")
        wanted[name] = _checked(inputs[name], shape, sizes)
        for dim, size in zip(declared_names(inputs[name]), wanted[name], strict=False):
            if dim and size is not None:
                seen.setdefault(dim, set()).add(size)
    # A shape pins the dims of its names elsewhere too, unless the user gives a name two sizes.
    by_name = {dim: min(found) for dim, found in seen.items() if len(found) == 1} | dict(sizes)
    changes = []
    for name, value in inputs.items():
        given = wanted.get(name) or [None] * len(slots(value))
        names = declared_names(value) or [""] * len(given)
        pinned = [
            by_name.get(n) if size is None else size for n, size in zip(names, given, strict=True)
        ]
        before = value.info.SerializeToString() if value.info else b""
        if name in wanted or any(size is not None for size in pinned):
            declared = own_info(value).type.tensor_type.shape
            declared.SetInParent()
            for axis, size in enumerate(pinned):
                slot = declared.dim[axis] if axis < len(declared.dim) else declared.dim.add()
                if size is not None:
                    slot.dim_value = size
        if value.info and value.info.SerializeToString() != before:
            shown = (str(s.dim_value) if s.HasField("dim_value") else "?" for s in slots(value))
            changes.append(f"{name} is [{', '.join(shown)}]")
        wanted[name] = pinned
    return changes, frozenset(inputs[name] for name, pinned in wanted.items() if 0 in pinned)


def _checked(
    value: Value, shape: Sequence[int | None], sizes: Mapping[str, int]
) -> list[int | None]:
    if value.info is None or not value.info.type.HasField("tensor_type"):
        raise UsageError(f"the input {value.name!r} is not a tensor, so it has no shape")
    if not value.info.type.tensor_type.HasField("shape"):
        return list(shape)
    declared = [s.dim_value if s.dim_value > 0 else s.dim_param or "?" for s in slots(value)]
    pairs = list(zip(declared, shape, strict=False))
    if len(declared) != len(shape) or any(
        isinstance(a, int) and b not in (a, None) for a, b in pairs
    ):
        raise UsageError(
            f"the shape {list(shape)} contradicts the model, "
            f"whose input {value.name!r} is {declared}"
        )
    for name, size in zip(declared_names(value), shape, strict=True):
        if size is not None and sizes.get(name, size) != size:
            raise UsageError(
                f"the shape {list(shape)} of {value.name!r} contradicts the given dims: "
                f"{name!r} cannot be both {sizes[name]} and {size}"
            )
    return list(shape)
