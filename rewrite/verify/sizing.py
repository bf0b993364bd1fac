"""Sizes to try for a model's dynamic dims. Nothing declares which ones it takes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx_rewrite.graph import equal_dims, interface
from onnx_rewrite.graph.model import Value
from onnx_rewrite.pipeline import bounds

Shapes = dict[str, tuple[int, ...]]
Places = dict[tuple[str, int], int]  # a size for an input and an axis
_MOST_ELEMENTS = 1 << 24
_TERM = re.compile(r"([-+]?)(?:(\d+)\*)?(\w+)(?:\*(\d+))?(?://?([1-9]\d*))?")


class _Plan(NamedTuple):
    batch: int
    size: int
    stride: int = 0  # between the sizes of different dims, so that a mix-up shows
    last_only: bool = False  # every dim but a tensor's last is a batch
    one_token: bool = False  # a decoder's step: only the past is long


def _plans(variant: int, has_image: bool, has_past: bool) -> Iterator[_Plan]:
    for batch in (2, 1) if variant else (1,):
        size = 8 if variant else 5
        small = [_Plan(batch, size, 2), _Plan(batch, size)]
        small += [_Plan(batch, size, 2, one_token=True)] * has_past
        strided = _Plan(batch, 96 if variant else 32, 32)  # what strided convolutions divide
        yield from [strided, *small] if has_image else [*small, strided]
        for size in (64, 256, 576, 2048) if variant else (32, 224, 512, 1024):
            yield from (_Plan(batch, size), _Plan(batch, size, last_only=True))
    yield from (_Plan(size, size) for size in ((2, 3, 12) if variant else (1, 4, 6, 16)))


def candidates(inputs: Sequence[Value], variant: int) -> Iterator[Shapes]:
    """Shapes for the inputs, the likeliest first. Variants 0 and 1 differ in every dynamic dim."""
    seen: list[Shapes] = []
    every = [declared(value) for value in inputs]
    has_image = any(len(dims) == 4 and isinstance(dims[-1], str) for dims in every)
    has_past = any("past" in str(dim) for dims in every for dim in dims)
    stated = bounds.stated(inputs[0].graph.model) if inputs else {}
    most = {place: max(bound - (not variant), 1) for place, bound in stated.items()}
    forced, plans = _forced(inputs), list(_plans(variant, has_image and not has_past, has_past))
    # The second set reaches each bound if it can, and the first stays below.
    tries = [(plan, forced | stated) for plan in plans[:3] if variant and stated]
    for plan, fixed in (*tries, *((plan, forced) for plan in plans)):
        shapes = _shapes(inputs, plan, most, fixed)
        is_small = sum(map(math.prod, shapes.values())) <= _MOST_ELEMENTS
        if shapes not in seen and (is_small or not (seen or fixed is not forced)):
            seen.append(shapes)
            yield shapes


def _forced(inputs: Sequence[Value]) -> Places:
    """The dynamic dims that only one size fits, such as a cache's head size."""
    equal = equal_dims.classes(inputs[0].graph.model) if inputs else {}
    return {
        (value.name, axis): size
        for value in inputs
        for axis, dim in enumerate(value.shape or ())
        for size in equal.get(dim, ())
        if isinstance(size, int) and not isinstance(dim, int)
    }


def small(inputs: Sequence[Value], variant: int, fixed: Places) -> Shapes:
    """Shapes with these sizes, and short ones otherwise."""
    stated = bounds.stated(inputs[0].graph.model)
    return _shapes(inputs, _Plan(1 + variant, 8 if variant else 5), stated, _forced(inputs) | fixed)


def over_a_bound(inputs: Sequence[Value]) -> Iterator[tuple[str, Shapes]]:
    """For each bounded dim, its name, and shapes in which it alone is one too long."""
    stated, seen = bounds.stated(inputs[0].graph.model) if inputs else {}, set()
    for value in inputs:
        for axis, name in enumerate(declared(value)):
            if (value.name, axis) in stated and isinstance(name, str) and name not in seen:
                seen.add(name)
                over = {(value.name, axis): stated[value.name, axis] + 1}
                shapes = small(inputs, 0, over)
                if sum(map(math.prod, shapes.values())) <= _MOST_ELEMENTS:
                    yield name, shapes


def declared(value: Value) -> list[int | str]:
    """Each dim's size or name. One without a name has an empty one; an unknown rank is 2."""
    if value.shape is None:
        return ["", ""]
    unfilled = interface.unfilled_caches(value.graph.model)
    names = [unfilled.get((value, i), n) for i, n in enumerate(interface.declared_names(value))]
    return [
        dim if isinstance(dim, int) else name.replace(" ", "")
        for dim, name in zip(value.shape, names, strict=True)
    ]


def _shapes(inputs: Sequence[Value], plan: _Plan, most: Places, fixed: Places) -> Shapes:
    keyed = {
        value.name: [
            f"axis{axis}of{len(dims)}" if dim == "" else dim for axis, dim in enumerate(dims)
        ]
        for value, dims in zip(inputs, map(declared, inputs), strict=True)
    }
    sizes: dict[str, int] = {}
    others = 0
    for dims in keyed.values():
        for axis, name in enumerate(dims):
            if isinstance(name, int) or name in sizes:
                continue
            is_leading = axis < len(dims) - 1 and (axis == 0 or plan.last_only)
            if "batch" in name.lower() or is_leading:
                sizes[name] = plan.batch
            elif plan.one_token and "past" not in name:
                sizes[name] = 1
            else:
                sizes[name] = plan.size + plan.stride * (others % 4)
                others += 1
    for input_name, dims in keyed.items():
        for axis, name in enumerate(dims):
            if isinstance(name, str):
                sizes[name] = min(sizes[name], most.get((input_name, axis), sizes[name]))
    for (input_name, axis), size in fixed.items():
        if input_name in keyed and isinstance(name := keyed[input_name][axis], str):
            sizes[name] = size
    sizes |= {name: derived for name in sizes if (derived := _derived(name, sizes))}
    return {
        name: tuple(dim if isinstance(dim, int) else sizes[dim] for dim in dims)
        for name, dims in keyed.items()
    }


def _derived(name: str, sizes: dict[str, int]) -> int | None:
    """The size of a dim whose name says how it follows from others, as `past + sequence` does,
    and the `past_sequence` that a rewrite makes of it."""
    if name.isidentifier():
        parts = [size for other, size in sizes.items() if other != name and "seq" in other]
        sums = (sizes[a] + sizes[b] for a in sizes for b in sizes if name == f"{a}_{b}")
        return sum(parts) if "total" in name and len(parts) == 2 else next(sums, None)
    if _TERM.sub("", name):
        return None
    total = 0
    for sign, before, word, after, divisor in _TERM.findall(name):
        size = int(word) if word.isdecimal() else sizes.get(word)
        if size is None:
            return None
        term = int(before or 1) * size * int(after or 1) // int(divisor or 1)
        total += -term if sign == "-" else term
    return total if 0 < total <= _MOST_ELEMENTS else None
