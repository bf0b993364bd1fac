"""Side tables for what an analysis finds of values, beyond their types."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Generic, TypeVar

from onnx_rewrite.graph.model import Model, Value

T = TypeVar("T", bound=Hashable)


class Fact(Generic[T]):
    """`fact(value)` reads it. A model's table holds only the values that differ from the default.

    An analysis in `Model.analyses` keeps its facts up to date: it runs after each inference.
    """

    def __init__(self, name: str, default: T) -> None:
        self.name = name
        self.default = default

    def __call__(self, value: Value) -> T:
        found: T = value.graph.model.facts[self.name].get(value, self.default)
        return found

    def table(self, model: Model) -> dict[Value, T]:
        return model.facts[self.name]

    def set(self, value: Value, fact: T) -> bool:
        """True if that is news."""
        table = value.graph.model.facts[self.name]
        if fact == table.get(value, self.default):
            return False
        if fact == self.default:
            del table[value]
        else:
            table[value] = fact
        return True


def facts_of(value: Value) -> Hashable:
    """All that the analyses have found. Values that differ here are not interchangeable."""
    tables = value.graph.model.facts.items()
    return tuple([(name, table[value]) for name, table in tables if value in table])
