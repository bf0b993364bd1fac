"""Leave out a launch that has no work. TVM runs one block for a grid of 0, out of bounds."""

from __future__ import annotations

import functools
from typing import Any

import tvm_ffi
from tvm import tirx

from ...dims import is_static
from ..stages import find


def _extent(statement: Any) -> Any:
    """Of an axis of blocks or threads; None for any other statement."""
    if isinstance(statement, tirx.For):
        return statement.extent if statement.kind == tirx.ForKind.THREAD_BINDING else None
    return statement.value if statement.attr_key == "thread_extent" else None


def skip_empty(function: tirx.PrimFunc) -> tirx.PrimFunc:
    kinds = (tirx.For, tirx.AttrStmt)

    def axes(node: Any) -> list[Any]:
        return [each for each in find(node, kinds) if _extent(each) is not None]

    inner = {each for axis in axes(function.body) for each in axes(axis.body)}
    launches = {axis for axis in axes(function.body) if axis not in inner}

    def guard(launch: Any) -> Any:
        if launch not in launches:
            return launch
        extents = [e.astype("int64") for e in map(_extent, axes(launch)) if not is_static(e)]
        if not extents:
            return launch
        # A loop of one step or none, as TVM puts no barrier into a kernel that is under a test.
        steps = functools.reduce(tirx.min, extents, tirx.const(1, "int64"))
        zero = tirx.const(0, "int64")
        return tirx.For(tirx.Var("launch", "int64"), zero, steps, tirx.ForKind.SERIAL, launch)

    return function.with_body(tvm_ffi.structural_map(function.body, (kinds, guard)))
