"""The language of the guards: conditions on dims, which are dropped where they can be proved.

A number that only a run can tell is a symbol, with the code that computes it. Code is in reverse
Polish notation; `runtime/linked/guards.c` has its operators.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnx_rewrite.graph import dims
from onnx_rewrite.graph.dims import Atom, Dim, Expr
from onnx_rewrite.graph.model import Unknown, Value

_LARGEST = 2**63 - 1
_MOST_ELEMENTS = 64
_OPERATORS = {"div": "/", "max": "M", "broadcast": "B"}


@dataclass(frozen=True)
class Read:
    """A tensor whose elements the code reads. A bare `Value` is one whose dims it does."""

    value: Value


Code = tuple["str | Dim | Value | Read", ...]
Condition = bool | Code
Flat = tuple[str | Value | Read, ...]  # with no dim left in it


def at_most(a: Dim, b: Dim) -> Condition:
    known = dims.at_most(a, b)
    return (b, a, "<", "!") if known is None else known


def equal(a: Dim, b: Dim) -> Condition:
    known = dims.same(a, b)
    return (a, b, "=") if known is None else known


def negated(condition: Condition) -> Condition:
    return not condition if isinstance(condition, bool) else (*condition, "!")


def any_of(*conditions: Condition) -> Condition:
    open_ = [each for each in conditions if not isinstance(each, bool)]
    if True in conditions or not open_:
        return True in conditions
    return functools.reduce(lambda a, b: (*a, *b, "|"), open_)


def all_of(*conditions: Condition) -> Condition:
    return negated(any_of(*map(negated, conditions)))


def multiple(a: Dim, b: Dim) -> Condition:
    return False if b == 0 else equal(a % b, 0)


class Terms:
    """Where a run finds each symbol."""

    def __init__(self) -> None:
        self._codes: dict[Dim, Code] = {}
        self._symbols: dict[Code, Expr] = {}
        self._from_data: set[Atom] = set()

    def scope(self) -> Terms:
        """For a subgraph, whose values nothing outside it can read."""
        inner = Terms()
        inner._codes, inner._symbols = dict(self._codes), dict(self._symbols)
        inner._from_data = self._from_data
        return inner

    def learn(self, value: Value) -> None:
        """It is the source of those of its dims that have none yet."""
        for axis, dim in enumerate(value.shape or ()):
            if not self._is_known(dim):
                self._codes[dim] = value, axis, "d"

    def computed(self, *code: str | Dim | Value | Read) -> Expr:
        if code not in self._symbols:
            atom = Atom("symbol")
            atom.low, atom.high = -_LARGEST, _LARGEST
            self._from_data.add(atom)
            self._symbols[code] = dims.of_atom(atom)
            self._codes[self._symbols[code]] = code
        return self._symbols[code]

    def depends_on_data(self, dim: Dim) -> bool:
        return not self._from_data.isdisjoint(dims.symbols(dim))

    def element(self, value: Value, place: Dim) -> Dim:
        """A float is rounded up."""
        return self.computed(Read(value), place, "e")

    def elements(self, operand: Value | Sequence[int] | int | None) -> list[Dim]:
        """Of an attribute or a short tensor."""
        if not isinstance(operand, Value):
            return [operand] if isinstance(operand, int) else list(operand or ())
        count = dims.product(operand.dims)
        if not isinstance(count, int) or count > _MOST_ELEMENTS:
            raise Unknown(f"the length of {operand.name!r} is not known")
        known = operand.symbolic() if "int" in operand.dtype else None
        items = [None] * count if known is None else list(known.flat)
        return [
            item if item is not None and self._is_known(item) else self.element(operand, place)
            for place, item in enumerate(items)
        ]

    def chosen(self, condition: Condition, yes: Dim, no: Dim) -> Dim:
        if isinstance(condition, bool):
            return yes if condition else no
        return self.computed(*condition, yes, no, "?")

    def flat(self, code: Code) -> Flat:
        return tuple(word for item in code for word in self._words(item))

    def _is_known(self, dim: Dim) -> bool:
        return dim in self._codes or all(
            dims.of_atom(symbol) in self._codes for symbol in dims.symbols(dim)
        )

    def _words(self, item: str | Dim | Value | Read) -> Iterator[str | Value | Read]:
        if isinstance(item, int):
            yield f"#{max(-_LARGEST - 1, min(item, _LARGEST))}"
        elif not isinstance(item, Expr):
            yield item
        elif item in self._codes:
            yield from self.flat(self._codes[item])
        elif item.atom and item.atom.args:
            yield from self.flat((*item.atom.args, _OPERATORS[item.atom.kind]))
        elif item.atom:
            raise Unknown("no tensor has this dim")
        else:
            for number, (monomial, factor) in enumerate(item.terms):
                factors: list[Dim] = [*map(dims.of_atom, monomial)]
                factors += [factor] if factor != 1 or not monomial else []
                yield from self.flat((*factors, *"*" * (len(factors) - 1), *"+" * bool(number)))
