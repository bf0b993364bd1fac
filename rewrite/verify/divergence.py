"""Where two models first part ways, and whether a rule is to blame.

A rewrite keeps the name of each value that it recomputes, so the values that both models have cut
them into matching parts. Each part of the rewritten model is run on the original's values. That
shows the part's own error, free of what it inherits.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Node
from onnx_rewrite.verify import oracle, pieces
from onnx_rewrite.verify.compare import (
    Comparison,
    Tolerance,
    compare,
    compare_all,
    distance,
    joined,
    not_finite,
)
from onnx_rewrite.verify.findings import Level, named
from onnx_rewrite.verify.noise import quantises
from onnx_rewrite.verify.runtime import RunError, Runnable, Values
from onnx_rewrite.verify.sensitivity import SLIGHT, Sensitivity

_JUMPING_OPS = frozenset({
    "Round", "Floor", "Ceil", "Sign", "Mod", "ArgMax", "ArgMin", "TopK", "Hardmax", "Greater",
    "Less", "GreaterOrEqual", "LessOrEqual", "Equal", "NonZero", "NonMaxSuppression", "Unique",
    "Shrink", "ThresholdedRelu",
})  # fmt: skip
_WRONG_IN_REFERENCE = ("Softmax", "LogSoftmax", "Hardmax", "MaxPool")
# What rounding alone may cost one part, relative to the norm of its result: some 128 ulps.
_ROUNDING = {"float32": 2.0**-16, "float64": 2.0**-45}
_MOST_DISPUTED = 1 << 16  # elements; the reference loops in Python


class Divergence(NamedTuple):
    level: Level
    words: str
    value: str = ""  # that is wrong
    nodes: Sequence[Node] = ()  # that compute it in the original


def jumps(node: Node) -> bool:
    """Whether the smallest change of an operand can change the result by much."""
    if node.op == "Cast":
        return dtypes.is_float(node.x.dtype) and not dtypes.is_float(node.y.dtype)
    return quantises(node) or (node.op in _JUMPING_OPS and dtypes.is_float(node.x.dtype))


def is_one_step(comparison: Comparison) -> bool:
    """Whether a few quantised values fell on the other side of a rounding boundary."""
    return comparison.error == 1 and comparison.wrong <= max(1, comparison.size // 50)


def _exceeds_rounding(got: Any, want: Any) -> bool:
    got, want = joined(got), joined(want)
    if want.dtype.name not in _ROUNDING or got.shape != want.shape:
        return False
    finite = np.isfinite(want) & np.isfinite(got)
    error, size = distance(got, want)[finite], want[finite].astype(np.float64)
    return bool(np.linalg.norm(error) > _ROUNDING[want.dtype.name] * np.linalg.norm(size))


class Pair:
    """Two models on one set of inputs, which may hold stand-ins for inner values."""

    def __init__(
        self,
        original: Runnable,
        rewritten: Runnable,
        feeds: Mapping[str, Any],
        tolerance: Tolerance,
        allow_finite: bool,
    ) -> None:
        self.original, self.rewritten, self.feeds = original, rewritten, feeds
        self.tolerance, self.allow_finite = tolerance, allow_finite
        both = (name for name in pieces.computed(rewritten.nodes) if name in original.values)
        made = (name for name in both if original.values[name].producer)
        names = [*made, *(name for name in rewritten.outputs if name in original.values)]
        self.shared = dict.fromkeys(original.computable(rewritten.computable(names, feeds), feeds))

    def region(self, name: str) -> list[Node]:
        """The part of the original that computes a value from shared ones."""
        return self.original.cone([name], {*self.shared, *self.feeds})

    def _run(self, forced: Values) -> Values:
        return self.rewritten.run({**self.feeds, **self.rewritten.feedable(forced)}, self.shared)

    def _compare(self, gots: Values, wants: Values) -> list[Comparison]:
        return compare_all(gots, wants, self.tolerance, allow_finite=self.allow_finite)

    def _sensitivity(self, names: Iterable[str], forced: Values, limit: Tolerance) -> Sensitivity:
        feeds = {**self.feeds, **self.original.feedable(forced)}
        return Sensitivity(self.original, feeds, names, limit, allow_finite=self.allow_finite)

    def diverge(self, differing: Sequence[Comparison]) -> Divergence:
        """The cause of the outputs that differ."""
        try:
            wants, gots = self.original.run(self.feeds, self.shared), self._run({})
        except RunError:
            return self._wrong(differing[0])
        first = next((c for c in self._compare(gots, wants) if c.problem), differing[0])
        try:
            apart = self._run(wants)
            return (
                self._wrong_part(apart, wants)
                or self._tipped(first, wants)
                or self._amplified([c.name for c in differing], gots, apart, wants)
                or self._grown(first, apart, wants)
            )
        except RunError:  # the original's values do not fit the rewritten model
            return self._wrong(first)

    def _wrong_part(self, apart: Values, wants: Values) -> Divergence | None:
        """A part that differs even on the original's own operands."""
        parts = [c for c in self._compare(apart, wants) if c.problem and not self._is_tipped(c)]
        within, gap = self._sensitivity((part.name for part in parts), wants, self.tolerance), None
        for part in parts:
            why = self._incomparable(part) or self._disputed(part, wants)
            if not why and within.explains(part.name, apart[part.name], wants[part.name]):
                if within.is_slight(apart[part.name], wants[part.name]):
                    continue
                why = within.account(part.name)
            if not why:
                return self._wrong(part)
            gap = gap or Divergence("gap", why)
        return gap

    def _tipped(self, first: Comparison, wants: Values) -> Divergence | None:
        """All agrees once both models get the same values at each step."""
        edges = (v.name for n in self.original.nodes if jumps(n) for v in (*n.operands, *n.outputs))
        steadied = {name: wants[name] for name in edges if name in wants}
        if not steadied:
            return None
        left = (c for c in self._compare(self._run(steadied), wants) if c.problem)
        if not all(map(self._is_tipped, left)):
            return None
        where = next(filter(jumps, self.region(first.name)), None)
        return Divergence(
            "note",
            f"rounding tips {named(where) if where else repr(first.name)} over a step, "
            "and the outputs drift from there; with the same values at such steps, "
            "both models agree throughout",
        )

    def _amplified(
        self, names: Sequence[str], gots: Values, apart: Values, wants: Values
    ) -> Divergence | None:
        """The original makes as much of its own rounding."""
        whole = self._sensitivity(names, {}, self.tolerance)
        if not all(
            name in gots and whole.explains(name, gots[name], wants[name]) for name in names
        ):
            return None
        # Where noise spoils an output altogether, it would explain any error before that place.
        before = pieces.computed(self.original.cone(names, self.feeds))
        coarse = [n for n in before if n in apart and _exceeds_rounding(apart[n], wants[n])]
        within = self._sensitivity(coarse, wants, Tolerance(0, 0))
        if not all(within.explains(name, apart[name], wants[name]) for name in coarse):
            return None
        if all(whole.is_slight(gots[name], wants[name]) for name in names):
            return Divergence("note", SLIGHT)
        account = whole.account(names[0])
        return Divergence("gap", f"{account}; on the original's values, each part agrees")

    def _grown(self, first: Comparison, apart: Values, wants: Values) -> Divergence:
        before = self._compare(apart, wants)[: list(self.shared).index(first.name) + 1]
        worst = max(before, key=lambda part: part.share)
        words = (
            f"{self._wrong(first).words}; no single part is that far off, but small errors grow, "
            f"the largest of them in {worst.name!r} ({worst})"
        )
        return Divergence("wrong", words, worst.name, self.region(worst.name))

    def _is_tipped(self, part: Comparison) -> bool:
        return is_one_step(part) and any(map(quantises, self.region(part.name)))

    def _incomparable(self, part: Comparison) -> str:
        region = self.region(part.name)
        if random := next((node for node in region if node in self.original.random), None):
            return f"{named(random)} is random, and the two models do not draw the same numbers"
        if not self.allow_finite:
            return ""
        operands = {value.name for node in region for value in node.operands if not value.const}
        inner = self.original.run(self.feeds, [*pieces.computed(region), *operands])
        bad = {name for name, array in inner.items() if any(not_finite(array))}
        for node in region:
            has_bad_operand = any(
                v.name in bad
                or (v.const and dtypes.is_float(v.dtype) and any(not_finite(v.numpy())))
                for v in node.operands
            )
            if node.y.name in bad and not has_bad_operand and node.y.name != part.name:
                got = self.rewritten.run(self.feeds, [part.name])[part.name]
                if not any(not_finite(got)):
                    return (
                        f"the original overflows at {named(node)} and the rewritten model does "
                        f"not, so {part.name!r} cannot be compared on these inputs"
                    )
        return ""

    def _disputed(self, part: Comparison, wants: Values) -> str:
        """onnxruntime has bugs of its own, so ONNX's reference is asked about a single op."""
        import onnx

        region, known = self.region(part.name), {**wants, **self.feeds}
        ops = [node for node in region if node.kind != "Constant"]
        if len(ops) != 1 or ops[0].op in _WRONG_IN_REFERENCE or ops[0].subgraphs:
            return ""
        given = {v.name: known[v.name] for v in ops[0].operands if v.name in known}
        if not all(isinstance(a, np.ndarray) and a.size <= _MOST_DISPUTED for a in given.values()):
            return ""
        scratch = self.original.scratch
        infos = [pieces.declare(name, a.dtype.name, a.shape) for name, a in given.items()]
        path = scratch.write(pieces.piece(self.original, region, [part.name], infos, scratch))
        try:
            ((opinion,),) = oracle.in_reference(onnx.load(str(path)), [given])
        except oracle.NoAnswer:
            return ""
        got = self.rewritten.run({**self.feeds, **self.rewritten.feedable(wants)}, [part.name])
        if compare(part.name, got[part.name], opinion, self.tolerance).problem:
            return ""
        return (
            f"onnxruntime and ONNX's reference disagree on {named(ops[0])} of the original, "
            "and the rewritten model follows the reference"
        )

    def _wrong(self, part: Comparison) -> Divergence:
        node = self.rewritten.values[part.name].producer
        source = f", from {named(node)}" if node else ""
        words = f"the first value that differs is {part.name!r}{source}: {part.problem}"
        return Divergence("wrong", words, part.name, self.region(part.name))

    def breakdown(self, error: RunError) -> Divergence:
        """The cause of a rewritten model that does not run where the original does."""
        model = self.rewritten

        def fails(count: int) -> bool:
            try:
                names = (value.name for value in model.frontier(count))
                model.run(self.feeds, model.computable(names, self.feeds))
            except RunError:
                return True
            return False

        place = bisect.bisect_left(range(1, len(model.nodes)), True, key=fails)
        if not model.nodes:
            return Divergence("wrong", f"the rewritten model does not run: {error}")
        node = model.nodes[place]
        affected = model.downstream([node])
        name = next((name for name in self.shared if name in affected), "")
        words = f"the rewritten model fails at {named(node)}: {error}"
        return Divergence("wrong", words, name, self.region(name) if name else ())
