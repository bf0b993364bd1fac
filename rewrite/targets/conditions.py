"""Evaluate the conditions of a target file on a node."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from onnx_rewrite.engine.definitions import Helper
from onnx_rewrite.engine.expressions import Compiler, Evaluate
from onnx_rewrite.engine.vocabulary import CONSTANTS, Functions
from onnx_rewrite.engine.yamlfile import Text
from onnx_rewrite.graph import schema
from onnx_rewrite.graph.model import Node, Unknown
from onnx_rewrite.targets.description import KnownDefect, TargetData


class _Operands(dict[str, Any]):
    """The names that a condition can use."""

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
        if found is None and node.schema and not node.schema.own_name(name):
            newest = schema.newest(node.domain, node.op)
            return newest.defaults.get(name) if newest else None
        return found


class _AnyName:
    def __contains__(self, name: object) -> bool:
        return name not in CONSTANTS


class Conditions:
    def __init__(self, functions: Functions, helpers: Mapping[str, tuple[Text, Text]]) -> None:
        self._functions = functions
        self._helpers: dict[str, Helper] = {}
        for name, (head, body) in helpers.items():
            self._helpers[name] = Helper(head, body, dict(self._helpers), functions)
        self._compiled: dict[tuple[str, bool], Evaluate] = {}

    def holds(self, condition: Text | None, node: Node) -> bool:
        """Whether the importer is right, by a key of an op. It is not where the key is absent."""
        if condition is None or condition == "true":
            return condition is not None
        try:
            return bool(self._compile(condition)(_Operands(node)))
        except Unknown:
            return _is_untyped(node)

    def affects(self, defect: KnownDefect, node: Node) -> bool:
        """A node that cannot be shown to be free of it has it."""
        scope = _Operands(node)
        try:
            if defect.let:
                self._compile(defect.let, is_let=True)(scope)
            return bool(self._compile(defect.condition)(scope)) == defect.affects
        except Unknown:
            return not _is_untyped(node)

    def calls(self, sources: Iterable[str]) -> set[str]:
        """The functions that they call, also by way of helpers."""
        names = set(re.findall(r"(\w+)\s*\(", " ".join(sources)))
        bodies = [self._helpers[name].body for name in names & self._helpers.keys()]
        return (names & self._functions.keys()) | (self.calls(bodies) if bodies else set())

    def check(self, data: TargetData) -> None:
        """Compile what a user wrote."""
        for helper in self._helpers.values():
            if not helper.body.is_built_in and helper.makes_nodes:
                raise helper.body.error("a helper of a target cannot make a node")
        sources = [(each, False) for entry in data.ops.values() for each in entry.conditions()]
        for defect in data.defects.values():
            sources += [(each, each is defect.let) for each in defect.sources()]
        for source, is_let in sources:
            if not source.is_built_in:
                self._compile(source, is_let)

    def _compile(self, source: Text, is_let: bool = False) -> Evaluate:
        if (source, is_let) not in self._compiled:
            compiler = Compiler(source, _AnyName(), self._functions, helpers=self._helpers)
            compiled = compiler.compile_assignments() if is_let else compiler.compile()
            self._compiled[source, is_let] = compiled
        return self._compiled[source, is_let]


def _is_untyped(node: Node) -> bool:
    """What lies behind an unranked value is judged once that has been legalised."""
    return any(value.shape is None or not value.dtype for value in node.operands)
