"""The order in which rules are tried, as the `order` entries of a file state it."""

from __future__ import annotations

import graphlib
import heapq
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.engine.yamlfile import Text

OTHERS = "..."


class Chain(NamedTuple):
    """`a > b > ...`: each tier of names is tried before the next."""

    tiers: list[list[str]]
    source: Text


def read_chain(source: Text, rules: Mapping[str, Rule]) -> Chain:
    """`...` stands for the file's other rules of the same stage."""
    tiers = [tier.split() for tier in source.split(">")]
    if len(tiers) < 2 or not all(tiers):
        raise source.error("an order is written as first-rule > second-rule")
    stated = set(source.replace(">", " ").split())
    stages = {rules[name].stage for name in stated if name in rules}
    others = [name for name, rule in rules.items() if name not in stated and rule.stage in stages]
    spread = [
        [name for word in tier for name in (others if word == OTHERS else [word])] for tier in tiers
    ]
    return Chain([tier for tier in spread if tier], source)


def precedences(chains: Iterable[Chain]) -> dict[str, set[str]]:
    """For each name, those that come directly before it."""
    before: dict[str, set[str]] = {}
    for chain in chains:
        for earlier, later in pairwise(chain.tiers):
            for name in later:
                before.setdefault(name, set()).update(earlier)
    return before


def in_order(rules: Sequence[Rule], chains: Sequence[Chain]) -> list[Rule]:
    """As given, but that a rule waits for those that are stated to come before it."""
    if not chains:
        return list(rules)
    place = {rule.name: i for i, rule in enumerate(rules)}
    sorter = graphlib.TopologicalSorter(dict.fromkeys(place, ()) | precedences(chains))
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        stating = (c for c in reversed(chains) if any(circle[0] in tier for tier in c.tiers))
        raise next(stating).source.error(f"the order is a circle: {' > '.join(circle)}") from None
    ready: list[tuple[int, str]] = []
    ordered = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (place.get(name, -1), name))
        index, name = heapq.heappop(ready)
        sorter.done(name)
        ordered += [rules[index]] if index >= 0 else []
    return ordered
