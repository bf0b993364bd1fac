"""The dynamic dims of a model's inputs that an importer misreads as they are declared."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from onnx_rewrite.graph import interface
from onnx_rewrite.graph.model import Model, Value


class Misread(NamedTuple):
    value: Value
    axis: int
    problem: str
    by_all: bool  # else only by an importer with symbolic shapes, which reads the names


def misread(model: Model) -> Iterator[Misread]:
    dynamic = [
        # Relax drops the spaces in a name, and gives a new symbol only for "?".
        (value, axis, slot, slot.dim_param.replace(" ", ""))
        for value in model.graph.inputs
        for axis, (slot, dim) in enumerate(
            zip(interface.slots(value), value.shape or (), strict=False)
        )
        if not isinstance(dim, int) and value.default is None
    ]
    twins = {
        (v, axis) for v, first, axis in interface.twin_axes(model) if v.dims[first] != v.dims[axis]
    }
    twins |= interface.unfilled_caches(model).keys()
    symbols = {(v.dims[axis], name) for v, axis, _, name in dynamic if (v, axis) not in twins}
    shared = Counter(name for _, name in symbols if name != "?")
    for value, axis, slot, name in dynamic:
        if (value, axis) in twins:
            yield Misread(value, axis, "has the name of another, and is taken to equal it", False)
        elif slot.dim_value < 0:
            yield Misread(value, axis, "is negative, which the importer takes as a size", True)
        elif re.search(r"[-+*/]|^\d+$", name):
            problem = f"is named {slot.dim_param!r}, which is read as arithmetic"
            yield Misread(value, axis, problem, False)
        elif shared[name] > 1:
            problem = "has no name of its own, so it is taken to equal another"
            yield Misread(value, axis, problem, False)
