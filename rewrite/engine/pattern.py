"""Patterns: what a rule's `match` says, and the ways it fits a node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onnx_rewrite.base import limits
from onnx_rewrite.graph import dtypes, schema
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.model import Node, Unknown, Value, plain

Bindings = dict[str, Any]


class Attempt:
    """One try of a pattern on a node. Keeps the reason of the try that came furthest."""

    __slots__ = ("builder", "flattened_softmax", "progress", "reason", "standard_only", "steps")

    def __init__(self, builder: Builder, flattened_softmax: bool, standard_only: bool) -> None:
        self.builder = builder
        self.flattened_softmax = flattened_softmax
        self.standard_only = standard_only  # a standard op's name is not enough: it needs a schema
        self.progress = -1
        self.steps = 0
        self.reason = ""

    def fail(self, bound: Bindings, reason: str) -> None:
        if len(bound) > self.progress:
            self.progress, self.reason = len(bound), reason

    def step(self) -> None:
        self.steps += 1
        if self.steps > limits.MATCH_STEPS:
            raise Unknown(f"matching takes more than the limit of {limits.MATCH_STEPS:,} steps")


class Pattern:
    def match(self, found: Any, bound: Bindings, attempt: Attempt) -> Iterator[Bindings]:
        raise NotImplementedError


@dataclass
class Variable(Pattern):
    name: str
    inner: Pattern | None = None  # of `name := inner`

    def match(self, found: Any, bound: Bindings, attempt: Attempt) -> Iterator[Bindings]:
        if self.name in bound and not _alike(bound[self.name], found):
            attempt.fail(bound, f"{self.name} stands for both {bound[self.name]} and {found}")
            return
        if self.name != "_":
            bound = {**bound, self.name: found}
        yield from self.inner.match(found, bound, attempt) if self.inner else (bound,)


def _alike(a: Any, b: Any) -> bool:
    if isinstance(a, Value) and isinstance(b, Value) and a.const and b.const:
        return bool(a.const.key == b.const.key)
    return bool(a == b)


@dataclass
class Literal(Pattern):
    content: Any

    def match(self, found: Any, bound: Bindings, attempt: Attempt) -> Iterator[Bindings]:
        wanted = self.content
        if isinstance(found, Value):
            is_number = found.const and found.const.size == 1 and found.dtype in dtypes.PLAIN
            if is_number and found.dtype in dtypes.FLOATS and isinstance(wanted, int | float):
                with np.errstate(all="ignore"):
                    wanted = np.array(wanted, found.dtype).item()
            same = bool(is_number) and found.numpy().item() == wanted
        else:
            same = found == wanted or (type(wanted) is float and found == float(np.float32(wanted)))
        if same:
            yield bound
        else:
            attempt.fail(bound, f"{found!r} is not the constant {self.content!r}")


@dataclass
class Constant(Pattern):
    inner: Pattern

    def match(self, found: Any, bound: Bindings, attempt: Attempt) -> Iterator[Bindings]:
        if isinstance(found, Value) and found.const is None:
            attempt.fail(bound, f"{found.name!r} is not constant")
        else:
            yield from self.inner.match(found, bound, attempt)


@dataclass
class Optional(Pattern):
    inner: Pattern
    default: Any = None

    def match(self, found: Any, bound: Bindings, attempt: Attempt) -> Iterator[Bindings]:
        return self.inner.match(self.default if found is None else found, bound, attempt)


@dataclass
class Listed(Pattern):
    items: list[Pattern]

    def match(self, found: Any, bound: Bindings, attempt: Attempt) -> Iterator[Bindings]:
        found = _content(found)
        if isinstance(found, list) and len(found) == len(self.items):
            yield from _match_all(list(zip(self.items, found, strict=True)), bound, attempt)
        else:
            attempt.fail(bound, f"{found!r} is not a constant list of {len(self.items)}")


@dataclass
class Either(Pattern):
    """`a | b`, tried in that order."""

    alternatives: list[Pattern]

    def match(self, found: Any, bound: Bindings, attempt: Attempt) -> Iterator[Bindings]:
        for alternative in self.alternatives:
            attempt.step()
            yield from alternative.match(found, bound, attempt)


@dataclass
class Definition:
    """A named pattern. Only its parameters are seen from outside."""

    parameters: list[str]
    body: Pattern
    scope_for: Callable[[Bindings, Attempt], Bindings | None]  # applies its `let` and `when`

    def __post_init__(self) -> None:
        self.kinds = top_kinds(self.body)


@dataclass
class Named(Pattern):
    """A use of a named pattern: each argument has to match what its parameter came to be."""

    definition: Definition
    arguments: list[Pattern]

    def match(self, found: Any, bound: Bindings, attempt: Attempt) -> Iterator[Bindings]:
        attempt.step()
        for inner in self.definition.body.match(found, {}, attempt):
            if scope := self.definition.scope_for(inner, attempt):
                given = [scope[name] for name in self.definition.parameters]
                yield from _match_all(list(zip(self.arguments, given, strict=True)), bound, attempt)


def _content(found: Any) -> Any:
    """A small constant as a Python value, so that it reads like the attribute it once was."""
    if isinstance(found, Value) and (found.const is None or found.const.size <= 1024):
        try:
            return plain(found)
        except Unknown:
            pass
    return found


def _match_all(
    pairs: Sequence[tuple[Pattern, Any]], bound: Bindings, attempt: Attempt
) -> Iterator[Bindings]:
    if not pairs:
        yield bound
        return
    pattern, found = pairs[0]
    for extended in pattern.match(found, bound, attempt):
        yield from _match_all(pairs[1:], extended, attempt)


@dataclass
class Op(Pattern):
    kinds: tuple[str, ...]
    inputs: list[Pattern] = field(default_factory=list)
    keywords: dict[str, Pattern] = field(default_factory=dict)
    more_inputs: Pattern | None = None  # of `*rest`
    more_keywords: Pattern | None = None  # of `**rest`

    def match(self, found: Any, bound: Bindings, attempt: Attempt) -> Iterator[Bindings]:
        node = found.producer if isinstance(found, Value) else None
        if node is None or node.kind not in self.kinds or node.y is not found:
            source = node.kind if node else "no node"
            attempt.fail(bound, f"{found!r} comes from {source}, not {'|'.join(self.kinds)}")
            return
        if attempt.standard_only and is_namesake(node):
            attempt.fail(bound, f"ONNX has no {node.op} at the model's opset")
            return
        attempt.step()
        orders = [node.inputs]
        if node.kind in schema.COMMUTATIVE_OPS and len(node.inputs) == 2 and self.inputs:
            orders.append(node.inputs[::-1])
        for inputs in orders:
            pairs = self._pair_up(node, inputs, attempt)
            if isinstance(pairs, str):
                attempt.fail(bound, f"{node.kind} {node.label!r} {pairs}")
            else:
                yield from _match_all(pairs, bound, attempt)

    def _pair_up(
        self, node: Node, inputs: list[Value | None], attempt: Attempt
    ) -> list[tuple[Pattern, Any]] | str:
        """Each sub-pattern with its operand, or why the node is not of this kind."""
        formal, count = node.schema, len(self.inputs)
        if node.kind in schema.SOFTMAX_OPS and node.version < 13 and not attempt.flattened_softmax:
            last = -1 if node.x.shape is None else node.x.rank - 1
            if node.arg("axis") not in (-1, last):
                return "flattens the trailing axes, as before opset 13"
        pairs: list[tuple[Pattern, Any]] = list(
            zip(self.inputs, [*inputs, *[None] * count], strict=False)
        )
        attrs, extra = dict(node.attrs), dict(enumerate(inputs[count:], count))
        for name, pattern in self.keywords.items():
            own = (formal.own_name(name) if formal else None) or name
            found = node.operand(name)
            if formal and own in formal.inputs:
                extra.pop(formal.inputs.index(own), None)
            elif found is None and formal and not formal.own_name(name):
                newest = schema.newest(node.domain, node.op)
                found = newest.defaults.get(name) if newest else None
            attrs.pop(own, None)
            if found is None and not _may_be_absent(pattern):
                return f"has no {name}"
            pairs.append((pattern, found if _looks_upstream(pattern) else _content(found)))
        if any(found is None and not _may_be_absent(p) for p, found in pairs[:count]):
            return "has too few inputs"
        if self.more_inputs:
            pairs.append((self.more_inputs, list(extra.values())))
        elif self.more_keywords and formal and formal.max_inputs == len(formal.inputs):
            attrs |= {formal.inputs[i]: value for i, value in extra.items() if value}
        elif any(extra.values()):
            return "has more inputs than the pattern"
        if self.more_keywords:
            rest = {formal.current_name(k) if formal else k: v for k, v in attrs.items()}
            return [*pairs, (self.more_keywords, rest)]
        for name, content in attrs.items():
            if formal is None or formal.defaults.get(name) != content:
                return f"has {name}={content!r}, which the pattern does not mention"
        return pairs


def quick_test(pattern: Pattern) -> Callable[[Node], bool]:
    """Whether a node's operands come from the ops, or are the constants, that the pattern needs."""
    root = unnamed(pattern)
    children = [unnamed(child) for child in root.inputs] if isinstance(root, Op) else []
    sources = [kinds for child in children if (kinds := top_kinds(child))]
    needs_constant = any(isinstance(child, Constant) for child in children)

    def may_match(node: Node) -> bool:
        for kinds in sources:
            if not any(v and v.producer and v.producer.kind in kinds for v in node.inputs):
                return False
        return not needs_constant or any(value and value.const for value in node.inputs)

    return may_match


def is_namesake(node: Node) -> bool:
    """It has the name of a standard op, which ONNX does not define at the model's opset."""
    return node.schema is None and not node.domain and schema.newest("", node.op) is not None


def unnamed(pattern: Pattern) -> Pattern:
    return unnamed(pattern.inner) if isinstance(pattern, Variable) and pattern.inner else pattern


def top_kinds(pattern: Pattern) -> tuple[str, ...]:
    """The ops that can make what the pattern matches; none if it need not come from a node."""
    top = unnamed(pattern)
    if isinstance(top, Either):
        each = [top_kinds(alternative) for alternative in top.alternatives]
        return tuple(dict.fromkeys(kind for kinds in each for kind in kinds)) if all(each) else ()
    if isinstance(top, Named):
        return top.definition.kinds
    return top.kinds if isinstance(top, Op) else ()


def _looks_upstream(pattern: Pattern) -> bool:
    if isinstance(pattern, Either):
        return any(map(_looks_upstream, pattern.alternatives))
    return isinstance(pattern, Op | Named)


def _may_be_absent(pattern: Pattern) -> bool:
    if isinstance(pattern, Either):
        return any(map(_may_be_absent, pattern.alternatives))
    return isinstance(pattern, Optional) or pattern == Literal(None)
