"""Symbolic dims: polynomials over symbols, floor division, max(x, 0) and broadcast.

Nothing here guesses. A simplification holds for every size from 0 up, and a question that cannot
be decided is answered with None.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

ENDLESS = 2**31 - 1  # no dim reaches this, so a slice that ends here runs to the end
BIAS = 2**32  # larger than any difference of dims
_MOST_DEPTH = 16  # of atoms within atoms
_HUGE = 2**256  # a bound beyond this counts as none, so that bounds mix with floats
_JUST_INT = frozenset({int})
_serials = itertools.count()


class Atom:
    """A symbol, or an operation that a polynomial cannot express."""

    __slots__ = (
        "_hash", "args", "depth", "high", "key", "kind", "low", "may_be_empty", "name", "sizes",
        "weight",
    )  # fmt: skip

    def __init__(self, kind: str, args: tuple[Dim, ...] = (), name: str = "") -> None:
        self.kind = kind  # symbol, div, max (with 0) or broadcast
        self.args = args
        self.name = name  # empty for a symbol that only the data decides
        self.may_be_empty = not name  # in ordinary use, as a cache or a selection is
        self.key: tuple[Any, ...] = (kind, *map(_key, args)) if args else (kind, next(_serials))
        self._hash = hash((kind, args)) if args else hash(self.key)
        self.weight: int = 1 + sum(arg.weight for arg in args if isinstance(arg, Expr))
        self.depth: int = max((atom.depth + 1 for arg in args for atom in atoms(arg)), default=0)
        self.low, self.high = _atom_bounds(kind, args)
        self.sizes: list[Expr] = []  # expressions with this atom that are some tensor's dim

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.key == other.key

    def __lt__(self, other: Atom) -> bool:
        return self.key < other.key

    def __repr__(self) -> str:
        if self.kind == "symbol":
            return self.name or "?"
        a, b = self.args
        return f"({a})//({b})" if self.kind == "div" else f"{self.kind}({a}, {b})"


Monomial: TypeAlias = tuple[Atom, ...]
Terms: TypeAlias = dict[Monomial, int]


class Expr:
    """A dim that is not a plain number. `==` compares structure; see `same` for sizes."""

    __slots__ = ("_hash", "terms", "weight")

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]) -> None:
        self.terms = terms
        self._hash = hash(terms)
        self.weight: int = sum(atom.weight for monomial, _ in terms for atom in monomial)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Expr) and self._hash == other._hash and self.terms == other.terms
        )

    @property
    def atom(self) -> Atom | None:
        """The atom, if that is all there is."""
        (monomial, factor), *rest = self.terms
        return monomial[0] if not rest and factor == 1 and len(monomial) == 1 else None

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Expr):
            return NotImplemented
        total = dict(self.terms)
        for monomial, factor in _terms(other):
            total[monomial] = total.get(monomial, 0) + factor
        return _dim(total)

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Expr):
            return NotImplemented
        total: Terms = {}
        for (left, a), (right, b) in itertools.product(self.terms, _terms(other)):
            monomial = tuple(sorted(left + right))
            total[monomial] = total.get(monomial, 0) + a * b
        return _dim(total)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other if isinstance(other, int | Expr) else NotImplemented

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floor_div(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return floor_div(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - floor_div(self, other) * other

    def __rmod__(self, other: int) -> Dim:
        return other - floor_div(other, self) * self

    def __repr__(self) -> str:
        parts = [
            "*".join([str(factor)] * (factor != 1 or not monomial) + [*map(repr, monomial)])
            for monomial, factor in reversed(self.terms)
        ]
        return " + ".join(parts).replace("+ -", "- ")


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str = "") -> Expr:
    """A new size that equals no other."""
    return of_atom(Atom("symbol", name=name))


def of_atom(atom: Atom) -> Expr:
    return Expr((((atom,), 1),))


def _terms(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    return dim.terms if isinstance(dim, Expr) else (((), dim),)


def _dim(terms: Terms) -> Dim:
    kept = sorted((term for term in terms.items() if term[1]), key=lambda t: (len(t[0]), t[0]))
    if not kept:
        return 0
    return Expr(tuple(kept)) if kept[-1][0] else kept[0][1]


def _key(dim: Dim) -> tuple[Any, ...]:
    return tuple((tuple(atom.key for atom in monomial), n) for monomial, n in _terms(dim))


def atoms(dim: Dim) -> Iterator[Atom]:
    return (atom for monomial, _ in _terms(dim) for atom in monomial)


def symbols(dim: Dim) -> Iterator[Atom]:
    for atom in atoms(dim):
        if atom.kind == "symbol":
            yield atom
        for arg in atom.args:
            yield from symbols(arg)


def is_static(shape: Iterable[Any] | None) -> bool:
    return shape is not None and _JUST_INT.issuperset(map(type, shape))


def total(sizes: Iterable[Dim]) -> Dim:
    """The sum, in one pass: `sum` would sort the terms again for each size."""
    terms: Terms = {}
    for size in sizes:
        for monomial, factor in _terms(size):
            terms[monomial] = terms.get(monomial, 0) + factor
    return _dim(terms)


def product(shape: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in shape:
        left, result = result, result * dim
        # Once it is multiplied out, nothing shows that (h - 2) * (w - 2) is a size.
        if type(left) is Expr and type(dim) is Expr and nonnegative(left) and nonnegative(dim):
            note_size(_primitive(result))
    return result


def _primitive(dim: Dim) -> Dim:
    """Without the factor that all its terms have in common."""
    common = math.gcd(*(factor for _, factor in _terms(dim)))
    return dim if common < 2 else _dim({monomial: n // common for monomial, n in _terms(dim)})


def is_intricate(dim: Expr, most_weight: int) -> bool:
    """Too long, too deep or too large to be worth following. Along a chain it would only grow."""
    return dim.weight > most_weight or any(
        abs(factor) >= 2**63 or any(atom.depth > _MOST_DEPTH for atom in monomial)
        for monomial, factor in dim.terms
    )


def bounds(dim: Dim) -> tuple[float, float]:
    low: float = 0
    high: float = 0
    for monomial, factor in _terms(dim):
        ends: list[float] = [factor]
        for atom in monomial:
            ends = [a * b if a and b else 0 for a in ends for b in (atom.low, atom.high)]
            ends = [_or_endless(min(ends), -1), _or_endless(max(ends), 1)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _or_endless(bound: float, side: int) -> float:
    if -_HUGE <= bound <= _HUGE:
        return bound
    return side * math.inf if bound * side > 0 else -side * _HUGE


def _atom_bounds(kind: str, args: tuple[Dim, ...]) -> tuple[float, float]:
    if kind == "symbol":
        return 0, ENDLESS - 1
    (low_a, high_a), (low_b, high_b) = map(bounds, args)
    if kind == "max":
        return max(low_a, low_b), max(high_a, high_b)
    if kind == "broadcast":
        return max(min(low_a, low_b), 0), max(high_a, high_b)
    if isinstance(args[1], int) and math.isfinite(high_a - low_a):
        return low_a // low_b, high_a // low_b
    return (0, high_a) if low_a >= 0 and low_b >= 0 else (-math.inf, math.inf)


def note_size(dim: Dim) -> None:
    """Record that a tensor has this dim whenever the model runs, so it is not negative."""
    if isinstance(dim, Expr) and bounds(dim)[0] < 0:
        sizes = next(symbols(dim)).sizes
        if dim not in sizes and len(sizes) < 32:
            sizes.append(dim)


def nonnegative(dim: Dim, depth: int = 3) -> bool:
    """True only where it can be shown."""
    if isinstance(dim, int):
        return dim >= 0
    low, high = bounds(dim)
    if low >= 0 or high < 0:
        return low >= 0
    sizes = next(symbols(dim)).sizes
    if sizes and (_primitive(dim) in sizes or any(bounds(dim - size)[0] >= 0 for size in sizes)):
        return True
    for monomial, factor in dim.terms if depth else ():
        if len(monomial) != 1 or not (atom := monomial[0]).args:
            continue
        rest, (a, b) = dim - of_atom(atom) * factor, atom.args
        if atom.kind == "div":
            # a - b + 1 <= (a // b) * b <= a
            worst = a if factor < 0 else a - b + 1
            if isinstance(b, int) and nonnegative(rest * b + worst * factor + b - 1, depth - 1):
                return True
            continue
        one_suffices = atom.kind == "max" and factor > 0
        cases = (nonnegative(rest + arg * factor, depth - 1) for arg in (a, b))
        if any(cases) if one_suffices else all(cases):
            return True
    return False


def at_most(a: Dim, b: Dim) -> bool | None:
    gap = b - a
    return True if nonnegative(gap) else False if nonnegative(-gap - 1) else None


def same(a: Dim, b: Dim) -> bool | None:
    if a == b:
        return True
    gap = a - b
    if isinstance(gap, Expr):  # 2n is never 1
        step = math.gcd(*(factor for monomial, factor in gap.terms if monomial))
        if offset(gap) % step:
            return False
    return False if nonnegative(gap - 1) or nonnegative(-gap - 1) else None


def offset(dim: Dim) -> int:
    """The constant term."""
    monomial, factor = _terms(dim)[0]
    return 0 if monomial else factor


def minimum(a: Dim, b: Dim) -> Dim:
    return a + b - maximum(a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    """Always by max(x, 0), with x of one sign, so that equal sizes come out as equal dims."""
    gap = a - b
    if nonnegative(gap):
        return a
    if nonnegative(-gap):
        return b
    if _terms(gap)[-1][1] < 0:
        gap, b = -gap, a
    return b + of_atom(Atom("max", (gap, 0)))


def broadcast(a: Dim, b: Dim) -> Dim | None:
    """The size after broadcasting, whenever it succeeds; None if it never does."""
    if a in (b, 1):
        return b
    if b == 1:
        return a
    if isinstance(a, int):
        return None if isinstance(b, int) else a
    if isinstance(b, int):
        return b
    for this, other in ((a, b), (b, a)):
        if (atom := this.atom) and atom.kind == "broadcast" and other in atom.args:
            return this
        if same(this, 1) is False:
            return this
    return of_atom(Atom("broadcast", (a, b) if _key(a) < _key(b) else (b, a)))


def ceil_div(a: Dim, b: Dim) -> Dim:
    return floor_div(a + b - 1, b)


def floor_div(a: Dim, b: Dim) -> Dim:
    if isinstance(b, Expr):
        exact = exact_div(a, b)
        return of_atom(Atom("div", (a, b))) if exact is None else exact
    if isinstance(a, int):
        return a // b
    if b < 0:
        return floor_div(-a, -b)
    whole = _dim({m: n // b for m, n in a.terms if not m or n % b == 0})
    rest = a - whole * b
    if isinstance(rest, int):
        return whole
    common = math.gcd(b, *(n for monomial, n in rest.terms if monomial))
    rest, b = _dim({m: n // common for m, n in rest.terms}), b // common
    inner = rest - offset(rest)
    if isinstance(inner, Expr) and (atom := inner.atom) and atom.kind == "div":
        top, divisor = atom.args
        if isinstance(divisor, int):
            return whole + floor_div(top + offset(rest) * divisor, divisor * b)
    return whole + of_atom(Atom("div", (rest, b)))


def exact_div(a: Dim, b: Dim) -> Dim | None:
    """The quotient, if polynomial division leaves no remainder."""
    quotient: Dim = 0
    lead, lead_factor = _terms(b)[-1]
    for _ in range(32):
        if a == 0:
            return quotient
        monomial, factor = _terms(a)[-1]
        left = list(monomial)
        for atom in lead:
            if atom not in left:
                return None
            left.remove(atom)
        if factor % lead_factor:
            return None
        step = _dim({tuple(left): factor // lead_factor})
        quotient, a = quotient + step, a - step * b
    return None
