"""TVM's importer, with our converters ahead of its own, and variables named after their nodes.

It has no hook for either, so this overrides private methods. The tests of the profile and of the
quantised kernels fail if TVM stops calling them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tvm
from tvm import relax
from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter

from .. import compat
from . import origins


@dataclass(frozen=True)
class Node:
    """What a converter gets."""

    inputs: Sequence[Any]
    attrs: Mapping[str, Any]
    builder: relax.BlockBuilder
    is_weight: Callable[[Any], bool]  # whether its values are known at build time

    def optional(self, index: int) -> Any:
        return self.inputs[index] if index < len(self.inputs) else None


Converter = Callable[[Node], Any]  # None leaves the node to TVM's converter


class _Builder(relax.BlockBuilder):  # type: ignore[misc]
    label = ""
    is_in_main = False  # the last call of a branch has to stay in that branch

    def emit(self, expr: Any, name_hint: str = "") -> Any:
        return super().emit(expr, self.label)

    def emit_output(self, output: Any, name_hint: str = "") -> Any:
        """This variable comes to stand in the other's place."""
        label = origins.label_of(output) if isinstance(output, relax.Var) else ""
        return super().emit_output(output, label)

    def normalize(self, expr: Any) -> Any:
        if isinstance(expr, relax.Tuple):  # whose calls would be bound with no name
            expr = relax.Tuple([self.bound(self.normalize(field)) for field in expr.fields])
        return super().normalize(expr)

    def bound(self, expr: Any) -> Any:
        is_due = self.is_in_main and isinstance(expr, relax.Call) and compat.gives_tensors(expr)
        return self.emit(expr) if is_due else expr


class _Importer(ONNXGraphImporter):  # type: ignore[misc]
    def __init__(
        self, model: Any, names: Sequence[str], converters: Mapping[str, Converter],
        weights: Sequence[str], shapes: Mapping[str, Any],
    ) -> None:  # fmt: skip
        super().__init__(dict(shapes), "float32")
        self.bb = _Builder()
        self._converters, self._weight_names = converters, weights
        self._numbers = {name: number for number, name in enumerate(names)}
        self._in_main = {node.name for node in model.graph.node}

    def _check_for_unsupported_ops(self, graph: Any) -> None:
        """`_convert_operator` names an op that neither has."""
        self._weights = {self._nodes[name] for name in self._weight_names}

    def _is_weight(self, expr: Any) -> bool:
        return isinstance(expr, tvm.ir.GenericConst) or expr in self._weights

    def _convert_operator(self, op_name: str, inputs: Any, attrs: Any, opset: int) -> Any:
        name = attrs["tvm_custom"]["name"]
        self.bb.label, self.bb.is_in_main = (
            origins.label(self._numbers[name]),
            name in self._in_main,
        )
        convert = self._converters.get(op_name)
        made = convert and convert(Node(list(inputs), attrs, self.bb, self._is_weight))
        if made is None:
            made = super()._convert_operator(op_name, inputs, attrs, opset)
        if isinstance(made, relax.Expr):
            made = self.bb.normalize(made)
        made = self.bb.bound(made)
        self.bb.label, self.bb.is_in_main = "", False
        return made


def from_onnx(
    model: Any, names: Sequence[str], converters: Mapping[str, Converter],
    weights: Sequence[str] = (), shapes: Mapping[str, Any] | None = None,
) -> tvm.IRModule:  # fmt: skip
    """Each node has one of `names`, its own. The inputs `weights` are known at build time."""
    opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 1)
    return _Importer(model, names, converters, weights, shapes or {}).from_onnx(model.graph, opset)
