"""Judge nodes against what importers get right. This drives legalising and blockers alike."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.engine.legality import CORNERS, FUSION, Defect
from onnx_rewrite.engine.vocabulary import Functions, static
from onnx_rewrite.graph import dims, dtypes, schema, signature, validity
from onnx_rewrite.graph.model import Model, Node, Value
from onnx_rewrite.targets import targetfile, vocabulary
from onnx_rewrite.targets.conditions import Conditions
from onnx_rewrite.targets.description import KnownDefect, Support, TargetData
from onnx_rewrite.targets.erasure import erased
from onnx_rewrite.targets.relax import quotients
from onnx_rewrite.targets.relax import symbolic as shapes
from onnx_rewrite.targets.relax.symbolic import symbolic
from onnx_rewrite.targets.relay import simplifier

# What `--target` takes, and the built-in targets that each stands for.
NAMED_TARGETS: dict[str, tuple[str, ...]] = {
    "tvm": targetfile.IMPORTERS,
    **{name: (name,) for name in targetfile.built_in_names()},
    "onnx": (),
}


class Target:
    """One importer, in one release, on one device."""

    def __init__(self, name: str, data: TargetData, allowed: frozenset[str] = frozenset()) -> None:
        self.name = name  # of the built-in target, or the path of the file
        self.data = data
        self.importer = data.importer
        self.allowed = allowed
        self.known: dict[str, list[KnownDefect]] = {}  # by op
        self.known_corners: dict[str, list[KnownDefect]] = {}
        for defect in data.defects.values():
            by_op = self.known_corners if defect.corner else self.known
            for kind in defect.ops:
                by_op.setdefault(kind, []).append(defect)
        own: Functions = {
            "static": self.static,
            "const": self.const,
            "erased": lambda x: self.importer in erased(x),
        }
        self.conditions = Conditions(vocabulary.FUNCTIONS | own, data.helpers)
        self._holds = self.conditions.holds

    def static(self, x: Value | None, *axes: int) -> bool:
        """Static, and the importer knows it."""
        return static(x, *axes) and not (x and self.importer in erased(x))

    def const(self, x: Any) -> bool:
        """Constant, or a computation on static shapes, which both importers fold."""
        if not isinstance(x, Value) or x.const is not None:
            return True
        if x.sym is None or not dims.is_static(x.sym.flat):
            return False
        if self.data.symbolic_shapes:
            return shapes.is_folded(x)
        return all(value.static for value in x.graph.model.graph.inputs)

    def erases(self, node: Node) -> bool:
        entry = self.data.ops.get(node.kind)
        if entry is None or entry.erases is None:
            return any(self.importer in erased(value) for value in node.operands)
        return self._holds(entry.erases, node)

    def calls(self, kind: str) -> set[str]:
        """The functions in the conditions on an op."""
        conditions = self.data.ops[kind].conditions() if kind in self.data.ops else []
        of_defects = (source for defect in self.known.get(kind, ()) for source in defect.sources())
        return self.conditions.calls([*conditions, *of_defects])

    def corners(self, node: Node, kinds: Collection[str]) -> list[Defect]:
        if node.error or node.schema is None or self.allowed & {node.kind, node.op}:
            return []
        return [
            Defect(self.importer, self.data.family, known.corner, known.id, known.reason)
            for known in self.known_corners.get(node.kind, ())
            if known.corner in kinds and self.conditions.affects(known, node)
        ]

    def defect(self, node: Node) -> Defect | None:
        found = self._defect(node)
        if found is None:
            return None
        if isinstance(found, KnownDefect):
            return Defect(self.importer, self.data.family, "need", found.id, found.reason)
        return Defect(self.importer, self.data.family, found[0], *found)

    def _defect(self, node: Node) -> KnownDefect | tuple[str, ...] | None:
        if node.error:
            return "invalid", f"it cannot run: {node.error}"
        if node.kind in self.allowed or node.op in self.allowed:
            return None
        entry = self.data.ops.get(node.kind)
        if node.schema is None and entry is None:
            misread = (
                " and would run the standard op of that name" if node.op in self.data.ops else ""
            )
            return "foreign", f"the importer does not know this op{misread}"
        if node.schema is None and not node.domain and schema.newest("", node.op):
            return "foreign", f"opset {node.graph.model.opset} has no such op; a later one does"
        if entry is None:
            return "missing", "the importer has no converter that gets this op right"
        if node.schema and not entry.since <= node.version <= min(entry.through, self.data.opset):
            return "version", f"the importer misreads version {node.version} of this op"
        if problem := validity.type_problem(node, node.schema):
            return "version" if validity.is_outdated(node) else "invalid", problem
        for name, value in validity.misshapen_lists(node).items():
            return "invalid", f"its input {name} has rank {value.rank}, and has to be 1-D"
        return self._signature_defect(node, entry) or self._operand_defect(node, entry)

    def _signature_defect(self, node: Node, entry: Support) -> tuple[str, ...] | None:
        for name, content in node.attrs.items():
            if name not in entry.attrs or content == []:
                return "attribute", f"the importer does not read the attribute {name}", name
        for value in (*node.operands, *node.outputs):
            if value.dtype and value.dtype not in self.data.dtypes:
                return "dtype", f"the importer does not take {_described(value.dtype)}"
        first = node.optional(0)
        if entry.dtypes is not None and first and first.dtype and first.dtype not in entry.dtypes:
            return "dtype", f"the importer gets this op wrong on {first.dtype}"
        if len(node.outputs) > entry.outputs:
            return "outputs", f"the importer gives only {text.plural(entry.outputs, 'output')}"
        for name in entry.const:
            operand = node.operand(name)
            if not self.const(operand):
                return "const", f"the importer needs {name} to be constant", name
        return None

    def _operand_defect(self, node: Node, entry: Support) -> KnownDefect | tuple[str, ...] | None:
        operands = node.operands
        if self.data.symbolic_shapes:
            if any(symbolic(value) for value in operands) and not self._holds(entry.shapes, node):
                return "symbolic", "the importer cannot give this op a computed shape as a tensor"
            if symbolic(node.y) and node.y.is_output:
                return (
                    "symbolic",
                    "the importer returns a computed shape as something other than a tensor",
                )
            if any(self.importer in erased(value) for value in operands) and self.erases(node):
                return "need", "the importer loses track of the dynamic dims of its operand"
        values = (*operands, *node.outputs)
        empty = [value for value in values if value.shape and 0 in value.shape]
        if empty and node.inputs:  # an empty list of axes or dims is no tensor to the importer
            lists = [node.operand(name) for name in entry.const + entry.reads]
            empty = [v for v in empty if not (v.const and v in lists and v is not node.inputs[0])]
        if empty and not self._holds(entry.empty, node):
            return "empty", "the importer gets this op wrong on a tensor with no elements"
        for known in self.known.get(node.kind, ()):
            if self.conditions.affects(known, node):
                return known
        if any(value.shape is None for value in operands):
            return None
        if any(value.shape is None and value.used for value in node.outputs):
            return "rank", "the rank of its output is only known when the model runs"
        is_static = all(self.static(value) for value in values if value.shape is not None)
        if not is_static and not self._holds(entry.dynamic, node):
            return "dynamic", "the importer gets this op wrong with these dynamic dims"
        return None


def _described(dtype: str) -> str:
    return f"{dtype} tensors" if dtype in dtypes.CODES else "sequences, maps or optionals"


class _Reach(NamedTuple):
    """What the conditions on an op look at."""

    is_local: bool  # the node and `answers` alone, so that verdicts can be cached
    reads_weights: bool
    answers: list[Callable[[Node], Hashable]]  # about the nodes around it


class Targets(list[Target]):
    """Those that a rewrite is for. The engine knows them as a `Legality`."""

    def __init__(self, targets: Iterable[Target] = ()) -> None:
        super().__init__(targets)
        self.families = [target.data.family for target in self]
        self.symbolic_importers = [t.importer for t in self if t.data.symbolic_shapes]
        self.is_build_target = bool(self) and all(
            t.data.symbolic_shapes and "Loop" in t.data.ops for t in self
        )
        self._erasing = {kind for t in self for kind, entry in t.data.ops.items() if entry.erases}
        known = [defect for target in self for defect in target.data.defects.values()]
        self._with_corners = {kind for d in known if d.corner in CORNERS for kind in d.ops}
        self._in_groups = {kind for d in known if d.corner == FUSION for kind in d.ops}
        self.waived: frozenset[str] = frozenset()
        self._reach: dict[str, _Reach] = {}
        self._defects: dict[Hashable, list[Defect]] = {}
        self._erasers: dict[Hashable, tuple[str, ...]] = {}

    @classmethod
    def named(cls, name: str | os.PathLike[str], allow: Iterable[str] = ()) -> Targets:
        allowed = frozenset(allow)
        if isinstance(name, str) and name in NAMED_TARGETS:
            return cls(Target(n, targetfile.built_in(n), allowed) for n in NAMED_TARGETS[name])
        if not os.path.isfile(name):
            near = text.suggest(os.fspath(name), NAMED_TARGETS)
            raise UsageError(f"{os.fspath(name)!r} is neither a target nor a target file{near}")
        target = Target(os.fspath(name), targetfile.read(Path(name)), allowed)
        target.conditions.check(target.data)  # a mistake is reported now, not at its op
        return cls([target])

    def covers(self, name: str) -> bool:
        """Whether one of them is for the importer, release and device of that built-in target."""
        other = targetfile.built_in(name)
        return any(self.describes(other.importer, each, other.device) for each in other.releases)

    def describes(self, importer: str, version: str, device_kind: str = "llvm") -> bool:
        """Whether one of them is for this TVM, on this kind of `tvm.target.Target`."""
        return any(t.importer == importer and t.data.describes(version, device_kind) for t in self)

    def attach(self, model: Model) -> None:
        model.analyses = shapes.analyse, quotients.analyse

    def have_op(self, node: Node) -> bool:
        return any(t.allowed & {node.kind, node.op} or node.kind in t.data.ops for t in self)

    def constant_operands(self, kind: str) -> list[str]:
        entries = filter(None, (target.data.ops.get(kind) for target in self))
        return [name for entry in entries for name in entry.const + entry.reads]

    def shape_operands(self, kind: str) -> list[str]:
        entries = (t.data.ops.get(kind) for t in self if t.data.symbolic_shapes)
        return [name for entry in entries if entry for name in entry.reads]

    def loses_shapes(self, old: Value, new: Value) -> bool:
        if not set(erased(new)) <= set(erased(old)):
            return True
        differs = quotients.held(new) not in ((), quotients.held(old)) and quotients.is_met(old)
        return bool(self.symbolic_importers) and (differs or symbolic(new) != symbolic(old))

    def is_barrier(self, value: Value) -> bool:
        return "relay" in self.families and simplifier.stops_rewrite(value)

    def defects(self, node: Node) -> list[Defect]:
        key = self._cache_key(node, with_outputs=True)
        found = self._defects.get(key) if key else None
        if found is None:
            found = self._defects[key] = [
                defect for target in self if (defect := target.defect(node))
            ]
        return found

    def corners(self, node: Node, with_waived: bool = False) -> list[Defect]:
        if node.kind not in self._with_corners:
            return []
        kinds = [kind for kind in CORNERS if with_waived or kind not in self.waived]
        return [defect for target in self for defect in target.corners(node, kinds)]

    def fusion_defects(self, node: Node) -> list[Defect]:
        if node.kind not in self._in_groups:
            return []
        return [defect for target in self for defect in target.corners(node, [FUSION])]

    def waive(self, corners: Collection[str]) -> None:
        self.waived = self.waived.union(corners)

    def note(self, node: Node) -> bool:
        table = erased.table(node.graph.model)
        if node.kind not in self._erasing and table.keys().isdisjoint(node.inputs):
            if not table:
                return False
            erasers: tuple[str, ...] = ()
        elif (key := self._cache_key(node, with_outputs=False)) and key in self._erasers:
            erasers = self._erasers[key]
        else:
            erasers = self._erasers[key] = tuple(t.importer for t in self if t.erases(node))
        changed = False
        for value in node.outputs:
            changed |= erased.set(value, erasers if value.shape and value.const is None else ())
        return changed

    def _cache_key(self, node: Node, with_outputs: bool) -> Hashable:
        """None where the answer may depend on the nodes around this one."""
        reach = self._reach.get(node.kind) or self._reach_of(node.kind)
        if node.subgraphs or node.error or not reach.is_local:
            return None
        if any(v.sym is not None and shapes.is_settled(v) for v in node.operands):
            return None  # whether the importer folds it depends on how it is computed
        model = node.graph.model
        outputs = tuple(
            [(v.dtype, v.shape, with_outputs and (v.used, v.is_output)) for v in node.outputs]
        )
        values: list[Any] = [*node.inputs, *node.outputs]
        facts = [
            (name, *map(table.get, values))
            for name, table in model.facts.items()
            if not table.keys().isdisjoint(values)
        ]
        further = [answer(node) for answer in reach.answers] if with_outputs else ()
        own = signature.of_node(node, reach.reads_weights)
        return own, outputs, model.opset, *facts, *further

    def _reach_of(self, kind: str) -> _Reach:
        calls = {name for target in self for name in target.calls(kind)}
        self._reach[kind] = _Reach(
            kind != "Constant" and calls <= vocabulary.OF_ONE_NODE,
            not calls <= vocabulary.OF_TYPES,
            [answer for name, answer in vocabulary.PART_OF_KEY.items() if name in calls],
        )
        return self._reach[kind]
