"""Judge nodes against what importers get right. This drives legalising and blockers alike."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.engine import vocabulary
from onnx_rewrite.engine.expressions import Compiler, Evaluate
from onnx_rewrite.engine.yamlfile import Text
from onnx_rewrite.graph import dims, dtypes, fusion, schema, signature
from onnx_rewrite.graph.infer import forms
from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.targets import targetfile
from onnx_rewrite.targets.targetfile import IMPORTERS, Entry, TargetData

NAMED_TARGETS = {"tvm": IMPORTERS, "relay": ("relay",), "relax": ("relax",), "onnx": ()}


class Defect(NamedTuple):
    importer: str
    # invalid, foreign, missing, version, attribute, dtype, const, outputs, form, empty, need, rank
    # or dynamic. Dynamic is judged last, so it means that pinning would be enough.
    kind: str
    reason: str
    operand: str = ""  # the attribute or input at fault, if it is one


class _Operands(dict[str, Any]):
    """The names that a target's conditions can use."""

    BASICS = ("x", "y", "inputs", "outputs", "version", "opset")

    def __init__(self, node: Node) -> None:
        self.node = node

    def __missing__(self, name: str) -> Any:
        node = self.node
        if name == "opset":
            return node.graph.model.opset
        if name in self.BASICS:
            return node.operands if name == "inputs" else getattr(node, name)
        found = node.operand(name)
        if found is None and node.schema and not node.schema.spelling(name):
            newest = schema.newest(node.domain, node.op)
            return newest.defaults.get(name) if newest else None
        return found


class _AnyName:
    def __contains__(self, name: object) -> bool:
        return name not in vocabulary.CONSTANTS


class Target:
    """One importer."""

    def __init__(self, data: TargetData, allowed: frozenset[str] = frozenset()) -> None:
        self.data = data
        self.importer = data.importer
        self.allowed = allowed
        self._functions = vocabulary.FUNCTIONS | {
            "static": self.static,
            "const": self.const,
            "blurred": lambda x: self.importer in x.blurred,
        }
        self._compiled: dict[str, Evaluate] = {}

    def static(self, x: Value | None, *axes: int) -> bool:
        """Static, and the importer knows it."""
        return vocabulary.static(x, *axes) and not (x and self.importer in x.blurred)

    def const(self, x: Any) -> bool:
        """Constant, or a computation on static shapes, which both importers fold."""
        if not isinstance(x, Value) or x.const is not None:
            return True
        if x.sym is None or not dims.is_static(x.sym.flat):
            return False
        if self.data.symbolic_shapes:
            return forms.is_folded_by_relax(x)
        return all(value.static for value in x.graph.model.graph.inputs)

    def condition(self, source: Text) -> Evaluate:
        if source not in self._compiled:
            self._compiled[source] = Compiler(source, _AnyName(), self._functions).compile()
        return self._compiled[source]

    def _holds(self, source: Text | None, node: Node) -> bool:
        if source is None or source == "true":
            return source is not None
        try:
            return bool(self.condition(source)(_Operands(node)))
        except Unknown:
            # What lies behind an unranked value is judged once that has been mended.
            return any(value.shape is None or not value.dtype for value in node.operands)

    def blurs(self, node: Node) -> bool:
        entry = self.data.ops.get(node.kind)
        if entry is None or entry.blurs is None:
            return any(self.importer in value.blurred for value in node.operands)
        return self._holds(entry.blurs, node)

    def defect(self, node: Node) -> Defect | None:
        found = self._defect(node)
        return None if found is None else Defect(self.importer, *found)

    def _defect(self, node: Node) -> tuple[str, ...] | None:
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
        if entry is None:
            return "missing", "the importer has no converter that gets this op right"
        if node.schema and not entry.since <= node.version <= min(entry.through, self.data.opset):
            return "version", f"the importer misreads version {node.version} of this op"
        return self._signature_defect(node, entry) or self._operand_defect(node, entry)

    def _signature_defect(self, node: Node, entry: Entry) -> tuple[str, ...] | None:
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

    def _operand_defect(self, node: Node, entry: Entry) -> tuple[str, ...] | None:
        operands = node.operands
        if self.data.symbolic_shapes:
            if any(value.form for value in operands) and not self._holds(entry.shapes, node):
                return "form", "the importer cannot give this op a computed shape as a tensor"
            if node.y.form and node.y.is_output:
                return (
                    "form",
                    "the importer returns a computed shape as something other than a tensor",
                )
            if any(self.importer in value.blurred for value in operands) and self.blurs(node):
                return "need", "the importer loses track of the dynamic dims of its operand"
        values = (*operands, *node.outputs)
        empty = [value for value in values if value.shape and 0 in value.shape]
        if empty and node.inputs:  # an empty list of axes or dims is no tensor to the importer
            lists = [node.operand(name) for name in entry.const + entry.reads]
            empty = [v for v in empty if not (v.const and v in lists and v is not node.inputs[0])]
        if empty and not self._holds(entry.empty, node):
            return "empty", "the importer gets this op wrong on a tensor with no elements"
        for reason, need in entry.needs:
            if not self._holds(need, node):
                return "need", reason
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


class Targets(list[Target]):
    """The importers that a rewrite is for."""

    def __init__(self, targets: Iterable[Target] = ()) -> None:
        super().__init__(targets)
        self._blurring = {kind for t in self for kind, entry in t.data.ops.items() if entry.blurs}
        self._calls: dict[str, set[str]] = {}  # the functions in each op's conditions
        self._defects: dict[Hashable, list[Defect]] = {}
        self._blurs: dict[Hashable, tuple[str, ...]] = {}

    @classmethod
    def named(cls, name: str | os.PathLike[str], allow: Iterable[str] = ()) -> Targets:
        allowed = frozenset(allow)
        if isinstance(name, str) and name in NAMED_TARGETS:
            return cls(Target(targetfile.built_in(each), allowed) for each in NAMED_TARGETS[name])
        if not os.path.isfile(name):
            near = text.suggest(os.fspath(name), NAMED_TARGETS)
            raise UsageError(f"{os.fspath(name)!r} is neither a target nor a target file{near}")
        target = Target(targetfile.read(Path(name)), allowed)
        for entry in target.data.ops.values():  # a mistake is reported now, not when an op meets it
            for condition in (each for each in entry.conditions() if not each.is_built_in):
                target.condition(condition)
        return cls([target])

    def defects(self, node: Node) -> list[Defect]:
        key = self._cache_key(node, with_outputs=True)
        found = self._defects.get(key) if key else None
        if found is None:
            found = self._defects[key] = [
                defect for target in self if (defect := target.defect(node))
            ]
        return found

    def note(self, node: Node) -> bool:
        """Mark the outputs whose static dims an importer will forget. True if that is news."""
        if not self._can_blur(node):
            blurred: tuple[str, ...] = ()
        elif (key := self._cache_key(node, with_outputs=False)) and key in self._blurs:
            blurred = self._blurs[key]
        else:
            blurred = self._blurs[key] = tuple(t.importer for t in self if t.blurs(node))
        changed = False
        for value in node.outputs:
            marks = blurred if value.shape and value.const is None else ()
            changed |= marks != value.blurred
            value.blurred = marks
        return changed

    def _can_blur(self, node: Node) -> bool:
        return node.kind in self._blurring or any(v is not None and v.blurred for v in node.inputs)

    def _cache_key(self, node: Node, with_outputs: bool) -> Hashable:
        """None where the answer may depend on the nodes around this one."""
        if node.kind not in self._calls:
            entries = filter(None, (target.data.ops.get(node.kind) for target in self))
            source = " ".join(condition for entry in entries for condition in entry.conditions())
            self._calls[node.kind] = vocabulary.FUNCTIONS.keys() & re.findall(r"(\w+)\s*\(", source)
        calls = self._calls[node.kind]
        is_local = calls <= vocabulary.OF_ONE_NODE.keys()
        if node.subgraphs or node.error or node.kind == "Constant" or not is_local:
            return None
        if any(v.sym is not None and forms.is_settled(v) for v in node.operands):
            return None  # whether the importer folds it depends on how it is computed
        outputs = tuple(
            (v.dtype, v.shape, v.form, with_outputs and (v.blurred, v.used, v.is_output))
            for v in node.outputs
        )
        with_weights = not calls <= vocabulary.OF_TYPES.keys()
        fusing = with_outputs and "fuses_safely" in calls and not fusion.hazards(node)
        return signature.of_node(node, with_weights), fusing, outputs, node.graph.model.opset
