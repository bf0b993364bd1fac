"""Whether a dynamic dim can come out as 0 or below, found by trying the sizes at which it would."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Atom, Dim, Expr

_MOST_TRIED = 2000
_USUAL = (1, 2, 3, 4096)


def may_be_empty(dim: Dim, given: Sequence[Dim] = (), with_empty_inputs: bool = False) -> bool:
    """Whether it can be 0 while none of `given` is. Unless `with_empty_inputs`, that is for inputs
    that have elements, or are caches: it is a part of an ordinary input that is empty then."""
    if isinstance(dim, int):
        return dim == 0
    others = tuple(d for d in given if type(d) is Expr)
    # Another op, such as a window along that axis, may rule out what the dim alone allows.
    return _reaches(dim, 0, others, with_empty_inputs) and not dims.nonnegative(dim - 1)


def may_be_negative(size: Dim) -> bool:
    """For inputs that have elements, or are caches."""
    return size < 0 if isinstance(size, int) else _reaches(size, -1, (), False)


@functools.lru_cache(4096)
def _reaches(dim: Expr, limit: int, given: tuple[Dim, ...], with_empty_inputs: bool) -> bool:
    if dim in given or dims.bounds(dim)[0] > limit:
        return False
    for sizes in _trials(dim, with_empty_inputs):
        try:
            if size_at(dim, sizes) <= limit and all(size_at(d, sizes) > 0 for d in given):
                return True
        except ZeroDivisionError:  # no run has these sizes
            continue
    return False


def _trials(dim: Expr, with_empty_inputs: bool) -> Iterator[dict[Atom, int]]:
    near = {size for number in _numbers(dim) for size in (number - 1, number, number + 1)}
    sizes = sorted({*_USUAL, *(size for size in near if 0 < size < dims.ENDLESS)})
    symbols = sorted(set(dims.symbols(dim)))
    choices = [
        [0] * (with_empty_inputs or each.may_be_empty) + [n for n in sizes if n <= each.high]
        for each in symbols
    ]
    for picked in itertools.islice(itertools.product(*choices), _MOST_TRIED):
        yield dict(zip(symbols, picked, strict=True))


def _numbers(dim: Dim) -> Iterator[int]:
    yield abs(dims.offset(dim))
    for atom in dims.atoms(dim):
        for arg in atom.args:
            yield from _numbers(arg)


def size_at(dim: Dim, sizes: Mapping[Atom, int]) -> int:
    """A symbol that has no size there is large."""
    if isinstance(dim, int):
        return dim
    total = 0
    for monomial, factor in dim.terms:
        for atom in monomial:
            factor *= _atom_at(atom, sizes)
        total += factor
    return total


def _atom_at(atom: Atom, sizes: Mapping[Atom, int]) -> int:
    if atom.kind == "symbol":
        return sizes.get(atom, _USUAL[-1])
    a, b = (size_at(arg, sizes) for arg in atom.args)
    return a // b if atom.kind == "div" else max(a, b) if atom.kind == "max" else b if a == 1 else a
