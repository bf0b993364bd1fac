"""Inputs to verify on: the user's, or seeded ones that make sense for the model.

The model is a working graph whose types have been inferred, such as a result's.
"""

from __future__ import annotations

import math
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Model, Node, Value
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.pipeline import bounds
from onnx_rewrite.verify import sizing

Feeds = dict[str, Any]

# Ops whose first output holds nothing but elements of their first input.
_CARRIERS = frozenset({
    "Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand", "Tile",
    "Slice", "Gather", "Split",
})  # fmt: skip
_LENGTH = re.compile(r"(?<![a-z])(seq)?(lens?|lengths?)(?![a-z])")
_MOST_INPUT_BYTES = 8 << 30


def fed(model: Model) -> list[Value]:
    """The inputs that a caller has to give."""
    return [value for value in model.graph.inputs if value.default is None]


def unfeedable(model: Model) -> str:
    """Why no inputs can be made up for the model; empty if they can."""
    for value in fed(model):
        if value.dtype not in dtypes.PLAIN | {"string"}:
            return f"the input {value.name!r} is {value.dtype or 'no tensor'}, which numpy lacks"
        if math.prod(d for d in value.shape or () if isinstance(d, int)) * 8 > _MOST_INPUT_BYTES:
            return f"the input {value.name!r} is too large to make up"
    return ""


def seeded(model: Model, runs: Callable[[Feeds], bool] = lambda _: True) -> list[Feeds]:
    """Two sets of inputs, with two sizes for each dynamic dim.

    `runs` says whether the model takes a set; other sizes and values are tried until it does.
    There are fewer than two if none is found.
    """
    found = (next(filter(runs, candidates(model, variant)), None) for variant in (0, 1))
    return [feeds for feeds in found if feeds is not None]


def candidates(model: Model, variant: int) -> Iterator[Feeds]:
    for tame in (False, True):
        for shapes in sizing.candidates(fed(model), variant):
            yield fill(model, shapes, variant, tame=tame)


def over_a_bound(model: Model) -> Iterator[tuple[str, Feeds]]:
    """For each bounded dim, its name, and inputs that a run has to refuse."""
    for name, shapes in sizing.over_a_bound(fed(model)) if not unfeedable(model) else ():
        yield name, fill(model, shapes, 0)


def fill(model: Model, shapes: sizing.Shapes, variant: int, *, tame: bool = False) -> Feeds:
    """Values for these shapes. `tame` ones suit any op: floats in (0, 1), small integers."""
    return {value.name: _values(value, shapes, variant, tame) for value in fed(model)}


def _values(value: Value, shapes: sizing.Shapes, variant: int, tame: bool) -> Array:
    rng = np.random.default_rng([variant, zlib.crc32(value.name.encode())])
    shape, dtype, name = shapes[value.name], value.dtype, value.name.lower()
    if dtype == "string":
        return np.asarray(rng.choice(["a", "b", "the", "word"], shape)).astype(object)
    if dtype == "bool" and math.prod(shape) == 1:
        return np.full(shape, not variant)  # each branch of an If once
    if "mask" in name:
        return _mask(shape).astype(dtype)
    if dtype in dtypes.FLOATS:
        return np.asarray(rng.uniform(0.1, 0.9, shape) if tame else rng.normal(size=shape), dtype)
    if dtype == "bool":
        return np.asarray(rng.integers(0, 2, shape), bool)
    readers = list(_readers(value))
    if tables := [size for reader in readers if (size := _table_size(*reader, shapes))]:
        top = min(*tables, dtypes.int_range(dtype)[1])
        return np.asarray(rng.integers(0, top, shape), dtype)
    if _LENGTH.search(name) or any(node.operand("sequence_lens") is v for node, v in readers):
        return np.full(shape, _length(value, shapes, tame), dtype)
    if math.prod(shape) == 1 and (special := _compared_with(readers)):
        return np.full(shape, special[variant % len(special)]).astype(dtype)
    if tame:
        divides = any(node.kind in ("Div", "Mod") for node, _ in readers)
        return np.full(shape, variant + divides, dtype)
    low, high = dtypes.int_range(dtype) if dtypes.BITS[dtype] == 8 else (1, 4)
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)


def _mask(shape: tuple[int, ...]) -> Array:
    """Ones, with the end of the last row padded."""
    mask = np.ones(shape)
    if mask.size and shape and shape[-1] > 2:
        mask.reshape(-1, shape[-1])[-1, -(shape[-1] // 3) :] = 0
    return mask


def _readers(value: Value) -> Iterator[tuple[Node, Value]]:
    """Each node that reads the value's elements, with the operand that brings them."""
    todo, seen = [value], {value}
    while todo:
        current = todo.pop()
        for node in current.uses:
            yield node, current
            is_carried = node.kind in _CARRIERS and node.x is current
            if (is_carried or node.kind in ("Concat", "Where")) and node.y not in seen:
                seen.add(node.y)
                todo.append(node.y)


def _table_size(node: Node, index: Value, shapes: sizing.Shapes) -> int | None:
    """How many entries the table has that the node looks `index` up in."""
    table, axes = node.optional(0), slice(0, 1)
    if node.kind == "com.microsoft.EmbedLayerNormalization":
        places = ((0, 2), (1, 4), (8, 3))
        table = next((node.optional(t) for i, t in places if node.optional(i) is index), None)
    elif node.kind == "OneHot" and node.x is index and (depth := node.input(1).const):
        return int(depth.numpy().max())
    elif node.optional(1) is not index:
        return None
    elif node.op in ("Gather", "GatherElements", "Scatter", "ScatterElements"):
        axis = node.attrs.get("axis", 0)
        axes = slice(axis, axis + 1 or None)
    elif node.op in ("GatherND", "ScatterND"):
        first, count = node.attrs.get("batch_dims", 0), (index.shape or (1,))[-1]
        axes = slice(first, first + count if isinstance(count, int) else None)
    elif node.op in ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"):
        axes = slice(1, 2)
    elif node.op != "GatherBlockQuantized":
        return None
    known = shapes.get(table.name, table.shape) if table else None
    return min((d if isinstance(d, int) else 1 for d in (known or ())[axes]), default=None)


def _length(value: Value, shapes: sizing.Shapes, tame: bool) -> int:
    """The length of the sequences that the other inputs hold."""
    others = [shape for name, shape in shapes.items() if name != value.name and len(shape) > 1]
    time_first = any(node.op in ("LSTM", "GRU", "RNN") for node in value.uses)
    return 1 if tame or not others else others[0][0 if time_first else 1]


def _compared_with(readers: list[tuple[Node, Value]]) -> list[Any]:
    """The numbers that the model tests the input for, such as a sample rate."""
    tests = (node for node, _ in readers if node.kind == "Equal")
    numbers = [v.numpy().item() for n in tests for v in n.operands if v.const and v.const.size == 1]
    return [*numbers, numbers[0] // 2 if numbers[0] else 1] if numbers else []


def from_file(path: str | os.PathLike[str], model: Model) -> Feeds:
    """An .npz with an array for each input, under its name or `in:NAME`."""
    inputs = fed(model)
    arrays = _named(path, "in:", [value.name for value in inputs])
    for value in inputs:
        if value.name not in arrays:
            has = text.listing(map(repr, arrays), 8) or "nothing"
            raise UsageError(f"{path} has no array for the input {value.name!r}; it has {has}")
    feeds = {value.name: _fitted(arrays[value.name], value, path) for value in inputs}
    for (name, axis), most in bounds.stated(model).items():
        if name in feeds and 0 <= axis < feeds[name].ndim and feeds[name].shape[axis] > most:
            shape = list(feeds[name].shape)
            raise UsageError(f"{name!r} in {path} is {shape}; its dim {axis} is at most {most}")
    return feeds


def expected(path: str | os.PathLike[str], outputs: Sequence[str]) -> dict[str, Array]:
    """An .npz with the right answer for some outputs, under their names or `out:NAME`."""
    arrays = _named(path, "out:", outputs)
    if not (found := {name: arrays[name] for name in outputs if name in arrays}):
        wanted, has = (text.listing(map(repr, names), 8) for names in (outputs, arrays))
        raise UsageError(f"{path} has none of the outputs {wanted}; it has {has or 'nothing'}")
    return found


def _named(path: str | os.PathLike[str], prefix: str, names: Sequence[str]) -> dict[str, Array]:
    try:
        with open(path, "rb") as file:
            if not zipfile.is_zipfile(file):
                raise UsageError(f"{path} is not an .npz file; make one with numpy.savez")
            file.seek(0)
            with np.load(file, allow_pickle=False) as data:
                arrays = {key: np.asarray(data[key]) for key in data.files}
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{path} is corrupt, or holds pickled objects: {error}") from None
    if list(arrays) == [f"arr_{i}" for i in range(len(names))]:  # saved without names
        return dict(zip(names, arrays.values(), strict=True))
    return arrays | {k.removeprefix(prefix): a for k, a in arrays.items() if k.startswith(prefix)}


def _fitted(array: Array, value: Value, path: str | os.PathLike[str]) -> Array:
    wanted = sizing.declared(value)
    pairs = zip(wanted, array.shape, strict=False)
    if value.shape is not None and (
        array.ndim != len(wanted) or any(isinstance(a, int) and a != b for a, b in pairs)
    ):
        shown = [dim if dim != "" else "?" for dim in wanted]
        raise UsageError(
            f"{value.name!r} in {path} is {list(array.shape)}; the model takes {shown}"
        )
    if value.dtype == "string" and array.dtype.kind in "US":
        return array.astype(str).astype(object)
    if value.dtype in dtypes.PLAIN and array.dtype.kind in "fiub":
        with np.errstate(all="ignore"):
            cast = array.astype(value.dtype, order="C")
        if value.dtype in dtypes.FLOATS or np.array_equal(cast, array):
            return cast
    raise UsageError(f"{value.name!r} in {path} is {array.dtype}; the model takes {value.dtype}")
