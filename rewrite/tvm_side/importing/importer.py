"""TVM's importer, with our converters ahead of its own, and variables named after their nodes.

It has no hook for either, so this overrides private methods. The tests of the profile and of the
quantised kernels fail if TVM stops calling them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import tvm
from tvm import relax
from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter

from .. import compat
from ..dims import Dim, all_equal, dims_of, dtype_of
from . import control, origins


@dataclass(frozen=True)
class Node:
    """What a converter gets."""

    inputs: Sequence[Any]
    attrs: Mapping[str, Any]
    builder: relax.BlockBuilder
    is_weight: Callable[[Any], bool]  # whether its values are known at build time
    opset: int

    def optional(self, index: int) -> Any:
        return self.inputs[index] if index < len(self.inputs) else None

    def checked(self, x: Any, dims: Sequence[Dim]) -> Any:
        """A run stops unless it has these dims, which a kernel takes for granted."""
        if x is None or (isinstance(x.ty.shape, relax.ShapeExpr) and all_equal(dims_of(x), dims)):
            return x
        return self.builder.match_cast(x, relax.TensorType(list(dims), dtype_of(x)))


Converter = Callable[[Node], Any]  # None leaves the node to TVM's converter


class _Builder(relax.BlockBuilder):  # type: ignore[misc]
    label = ""
    is_in_main = False  # the last call of a branch has to stay in that branch
    has_control = False  # which cannot stand in a dataflow block

    def __init__(self) -> None:
        super().__init__()
        self.dims_read: dict[Any, Dim] = {}  # from tensors, in this branch or around it

    def dataflow(self) -> Any:
        return nullcontext() if self.has_control else super().dataflow()

    def emit(self, expr: Any, name_hint: str = "") -> Any:
        return super().emit(expr, self.label)

    def emit_output(self, output: Any, name_hint: str = "") -> Any:
        """This variable comes to stand in the other's place."""
        label = origins.label_of(output) if isinstance(output, relax.Var) else ""
        return output if self.has_control else super().emit_output(output, label)

    def normalize(self, expr: Any) -> Any:
        if isinstance(expr, relax.Tuple):  # whose calls would be bound with no name
            expr = relax.Tuple([self.bound(self.normalize(field)) for field in expr.fields])
        return super().normalize(expr)

    def bound(self, expr: Any) -> Any:
        is_due = self.is_in_main and isinstance(expr, relax.Call) and compat.gives_tensors(expr)
        return self.emit(expr) if is_due else expr


class _Importer(ONNXGraphImporter):  # type: ignore[misc]
    _nodes: dict[str, Any]  # the values so far, by name

    def __init__(
        self, model: Any, names: Sequence[str], converters: Mapping[str, Converter],
        weights: Sequence[str], shapes: Mapping[str, Any], runs_control: bool,
    ) -> None:  # fmt: skip
        super().__init__(dict(shapes), "float32")
        self.bb = _Builder()
        self._converters, self._weight_names = converters, weights
        self._numbers = {name: number for number, name in enumerate(names)}
        self._control = control.BY_OP if runs_control else {}
        self.bb.has_control = any(node.op_type in self._control for node in model.graph.node)
        self._in_main = set(names) if runs_control else {node.name for node in model.graph.node}

    def _check_for_unsupported_ops(self, graph: Any) -> None:
        """`_convert_operator` names an op that neither has."""
        self._weights = {self._nodes[name] for name in self._weight_names}

    def _is_weight(self, expr: Any) -> bool:
        return isinstance(expr, tvm.ir.GenericConst) or expr in self._weights

    def _construct_nodes(self, graph: Any) -> None:
        for is_control, nodes in itertools.groupby(
            graph.node, lambda n: n.op_type in self._control
        ):
            if not is_control:
                super()._construct_nodes(SimpleNamespace(node=nodes))
            for node in nodes if is_control else ():
                inputs = [self._nodes[name] if name else None for name in node.input]
                graphs = {attribute.name: attribute.g for attribute in node.attribute}
                made = self._control[node.op_type](self.bb, inputs, graphs, self._subgraph)
                self._nodes.update(zip(node.output, made, strict=False))

    def _subgraph(self, graph: Any, inputs: Sequence[Any]) -> list[Any]:
        outer, read = dict(self._nodes), dict(self.bb.dims_read)
        self._parse_graph_initializers(graph)
        self._nodes.update(zip((each.name for each in graph.input), inputs, strict=True))
        self._construct_nodes(graph)
        results, self._nodes = [self._nodes[each.name] for each in graph.output], outer
        self.bb.dims_read = read
        return results

    def _convert_operator(self, op_name: str, inputs: Any, attrs: Any, opset: int) -> Any:
        name = attrs["tvm_custom"]["name"]
        self.bb.label, self.bb.is_in_main = (
            origins.label(self._numbers[name]),
            name in self._in_main,
        )
        convert = self._converters.get(op_name)
        made = convert and convert(Node(list(inputs), attrs, self.bb, self._is_weight, opset))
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
    runs_control: bool = False,
) -> tvm.IRModule:  # fmt: skip
    """Each node has one of `names`, its own. The inputs `weights` are known at build time.

    With `runs_control`, If and Loop are ours, and the module is for our CPU pipeline alone.
    """
    opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 1)
    importer = _Importer(model, names, converters, weights, shapes or {}, runs_control)
    return importer.from_onnx(model.graph, opset)
