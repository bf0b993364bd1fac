"""Find the demands of a model, and give each its place in the library.

The original's demands make a library refuse what onnxruntime does, in the user's own terms, also
where the rewrite has taken it for granted. The rewritten model's keep every kernel within its
tensors. A demand that the inputs alone decide is checked as a run starts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import RewriteError
from onnx_rewrite.compile.guards import of_layers, of_tensors  # noqa: F401 - they fill BY_OP
from onnx_rewrite.compile.guards.demands import BY_OP, Demand, Site, described, matching
from onnx_rewrite.compile.guards.terms import Flat, Read, Terms, at_most
from onnx_rewrite.engine import rulesets
from onnx_rewrite.graph import checks, dims, interface, skeleton
from onnx_rewrite.graph.infer import infer
from onnx_rewrite.graph.infer.common import Mismatch
from onnx_rewrite.graph.model import Graph, Model, Node, Unknown, Value
from onnx_rewrite.pipeline import bounds, stages
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.targets.target import Targets
from onnx_rewrite.tvm_side.records import Guard

# Of a node that fails for every input, or of which inference knows too little.
_UNCLEAR = (Unknown, Mismatch, IndexError, KeyError, TypeError, ValueError, ZeroDivisionError)
_BLIND = ("Shape", "Size")
_MOST_SEARCHED = 200


class _Line(NamedTuple):
    condition: Flat
    numbers: Flat
    message: str  # with a tab for each number

    @property
    def tensors(self) -> dict[str, Value]:
        words = (*self.condition, *self.numbers)
        found = (word.value if isinstance(word, Read) else word for word in words)
        return {value.name: value for value in found if isinstance(value, Value)}


def guards(record: Record, shares_dims: bool) -> list[Guard]:
    """With `shares_dims`, TVM takes the inputs' dims of one name for equal."""
    built = _afresh(record.model)
    shares_dims |= any(checks.is_stop(node, checks.SHARED_DIMS) for node in built.graph)
    places = _Places(built)
    for line in _of_inputs(_afresh(record.model), shares_dims):
        places.add(None, line)
    origins = {node.y.name: node.origin or node for node in record.model.graph.walk()}
    own = list(_of_model(built, shares_dims, origins))
    with suppress(RewriteError):  # what was asked for may need the rules to be possible
        for _, line in _of_model(_original(record), shares_dims, None):
            places.add_if_possible(line)
    for node, line in own:
        places.add(node, line)
    return places.guards()


def _afresh(model: Model) -> Model:
    """With nothing inferred, and so nothing taken for granted."""
    copy = skeleton.reread(model)
    pairs = zip(copy.graph.inputs, model.graph.inputs, strict=True)
    interface.type_inputs(copy, frozenset(new for new, old in pairs if 0 in (old.shape or ())))
    return copy


def _original(record: Record) -> Model:
    model = stages.as_requested(record.loaded.read(), record.options, record.model)
    if model.functions:
        stages.run(model, Options(), rulesets.select("inline-functions"), Targets.named("onnx"))
    return _afresh(model)


def _of_inputs(model: Model, shares_dims: bool) -> Iterator[_Line]:
    """It leaves the model's dims of one name apart."""
    terms, inputs = Terms(), {value.name: value for value in model.graph.inputs}
    shared = interface.shared_dims(model) if shares_dims else {}
    _separate_dims(model)
    for value in inputs.values():
        terms.learn(value)
    for symbol, ((first, axis), *others) in shared.items():
        for other, place in others:
            for condition, complaint in matching(other, [place], first, [axis]):
                why = f", as the model calls both {symbol.name!r}"
                yield from _lines(Demand(condition, [*complaint, why]), "", terms)
    for (name, axis), most in bounds.stated(model).items():
        if name in inputs:
            value = inputs[name]
            complaint = [f"dim {axis} of ", *described(value), f" is over its bound of {most}"]
            yield from _lines(Demand(at_most(value.dims[axis], most), complaint), "", terms)


def _separate_dims(model: Model) -> None:
    for _, *others in interface.shared_dims(model).values():
        for value, axis in others:
            value.shape = (*value.dims[:axis], dims.symbol(value.name), *value.dims[axis + 1 :])


def _of_model(
    model: Model, shares_dims: bool, origins: Mapping[str, Node] | None
) -> Iterator[tuple[Node, _Line]]:
    """Without `origins` it is the original, of which only what every run computes counts."""
    if not shares_dims:
        _separate_dims(model)
    live = _live(model.graph)

    def walk(graph: Graph, terms: Terms) -> Iterator[tuple[Node, _Line]]:
        for value in graph.inputs:
            terms.learn(value)
        for node in (node for node in graph if graph.owner or node in live):
            source = (origins or {}).get(node.y.name, node)
            # Before it is inferred, as inference goes on from a node's having succeeded.
            for find in BY_OP.get(node.kind, ()) if node.schema or node.domain else ():
                with suppress(*_UNCLEAR):
                    for demand in find(Site(node, terms, origins is not None)):
                        lines = _lines(demand, f"{source.op} {source.label!r}: ", terms)
                        yield from ((node, line) for line in lines)
            infer(node)
            for subgraph in node.subgraphs if origins is not None else ():
                yield from walk(subgraph, terms.scope())
            for value in node.outputs:
                terms.learn(value)

    return walk(model.graph, Terms())


def _live(graph: Graph) -> set[Node]:
    live: set[Node] = set()
    for node in reversed(list(graph)):
        uses = (use for value in node.outputs for use in value.uses)
        if any(v.is_output for v in node.outputs) or any(u in live or u.graph.owner for u in uses):
            live.add(node)
    return live


def _lines(demand: Demand, prefix: str, terms: Terms) -> Iterator[_Line]:
    """None for what is proved."""
    if demand.condition is True:
        return
    with suppress(Unknown):
        condition = terms.flat(demand.condition or (0,))
        at_hand = set(_Line(condition, (), "").tensors)
        numbers, message = list[str | Value | Read](), text.printable(prefix)
        for part in demand.complaint:
            if isinstance(part, str | int):
                message += text.printable(str(part))
            elif code := _if_at_hand(part, terms, at_hand):
                numbers, message = [*numbers, *code], f"{message}\t"
            else:
                message += "?"
        yield _Line(condition, tuple(numbers), message)


def _if_at_hand(number: dims.Expr, terms: Terms, at_hand: set[str]) -> Flat:
    """A message keeps no tensor alive that the condition does not."""
    with suppress(Unknown):
        code = terms.flat((number,))
        needed = _Line(code, (), "").tensors
        return code if all(n in at_hand or _is_input(v) for n, v in needed.items()) else ()
    return ()


def _is_input(value: Value) -> bool:
    return value in value.graph.inputs and not value.graph.owner and value.default is None


class _Places:
    def __init__(self, model: Model) -> None:
        graph = model.graph
        self._order = {node: place for place, node in enumerate(graph)}
        self._made_at = {value: i for node, i in self._order.items() for value in node.outputs}
        self._values = {v.name: v for v in (*graph.inputs, *graph.initializers, *self._made_at)}
        # By the node and the operand that wait for them; None is the start of a run.
        self._lines: dict[tuple[Node, int] | None, dict[str, _Line]] = {}

    def add(self, node: Node | None, line: _Line) -> None:
        tensors = line.tensors
        place: tuple[Node, int] | None = None
        needs_inputs_alone = all(map(_is_input, tensors.values()))
        if node and node.graph.owner and needs_inputs_alone:
            place = self._guard_before(node)
        if node and not place and (node.graph.owner or not needs_inputs_alone):
            # An operand that inference follows may be a shape in TVM, and has to stay one.
            operand = min(
                node.operands,
                key=lambda v: (v.const is not None, v.sym is not None, v.name not in tensors),
            )
            place = node, node.inputs.index(operand)
        self._lines.setdefault(place, {}).setdefault(_spelt(line.condition, repr), line)

    def _guard_before(self, node: Node) -> tuple[Node, int] | None:
        """One that the node waits for in its own graph. Each guard costs a copy."""
        todo, seen = [node], {node}
        while todo and len(seen) < _MOST_SEARCHED:
            each = todo.pop()
            for place in ((each, operand) for operand in range(len(each.inputs))):
                if place in self._lines:
                    return place
            for value in each.operands:
                maker = value.producer
                # TVM knows a shape without computing its tensor.
                if maker and maker.graph is node.graph and maker not in seen and value.sym is None:
                    seen.add(maker)
                    todo += [maker] * (maker.kind not in _BLIND)
        return None

    def add_if_possible(self, line: _Line) -> None:
        """A line of the original needs its tensors to have outlived the rewrite."""
        old = line.tensors
        kept = [new for n in old if (new := self._values.get(n)) and _is_like(new, old[n])]
        if len(kept) < len(old):
            return
        if all(map(_is_input, kept)):
            self.add(None, line)
        elif made := [v for v in kept if v in self._made_at and v.const is None]:
            uses = max(made, key=self._made_at.__getitem__).uses
            if readers := [n for n in uses if n in self._order and n.kind not in _BLIND]:
                self.add(min(readers, key=self._order.__getitem__), line)

    def guards(self) -> list[Guard]:
        return [_guard(place, list(lines.values())) for place, lines in self._lines.items()]


def _guard(place: tuple[Node, int] | None, lines: list[_Line]) -> Guard:
    words = [word for line in lines for word in (*line.condition, *line.numbers)]
    read = dict.fromkeys(word.value.name for word in words if isinstance(word, Read))
    names = list(read | dict.fromkeys(word.name for word in words if isinstance(word, Value)))
    program = "".join(
        f"{_spelt(condition, names.index)};{_spelt(numbers, names.index)};{message}\n"
        for condition, numbers, message in lines
    )
    node = next(value.name for value in place[0].outputs if value.name) if place else ""
    return Guard(node, place[1] if place else 0, names, len(read), program)


def _is_like(new: Value, old: Value) -> bool:
    """A tensor whose size the data decides may have been padded to its bound."""
    if new.dtype != old.dtype or new.shape is None or old.shape is None or new.rank != old.rank:
        return False
    pairs = zip(new.dims, old.dims, strict=True)
    return all(a == b if dims.is_static([b]) else _has_data(a) == _has_data(b) for a, b in pairs)


def _has_data(dim: dims.Dim) -> bool:
    return any(not symbol.name for symbol in dims.symbols(dim))


def _spelt(code: Flat, number_of: Callable[[str], object]) -> str:
    words = (word.value if isinstance(word, Read) else word for word in code)
    return "".join(w if isinstance(w, str) else f"#{number_of(w.name)}" for w in words)
