"""Keep quantisation annotations and training info true of the rewritten graph, or drop them."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from onnx_rewrite.base import text
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph import references
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Graph, Model, Value
from onnx_rewrite.graph.protos import GraphProto, ModelProto
from onnx_rewrite.graph.writer import copy_fields

DROP_ANNOTATIONS = Rule(
    "drop-stale-annotations",
    "Remove the quantisation annotations of values that are gone.",
    "exact",
    "convert",
)
DROP_TRAINING = Rule(
    "drop-training-info",
    "Remove training info that no longer fits the graph, taking the model to be for inference.",
    "assumed",
    "convert",
)


class Attachments:
    """Made before the first rule runs."""

    def __init__(self, model: Model) -> None:
        self._model, self._opset = model, model.opset
        self._held = references.held(model)
        self._values = _by_name(model) if self._held else {}
        trained = references.of_training(model) & self._values.keys()
        self._readers = {name: _readers(self._values[name]) for name in sorted(trained)}

    def settle(self, editor: Editor) -> None:
        model = self._model
        annotated = [
            graph for graph in model.graph.graphs() if references.quantisation_notes(graph)
        ]
        if not annotated and not model.proto.training_info:
            return
        now = _by_name(model)
        if model.proto.training_info and (why := self._why_untrainable(now)):
            model.proto = _without(model.proto, ModelProto(), "training_info")
            editor.log(DROP_TRAINING, f"a model for inference, without its training_info: {why}")
        for graph in annotated:
            self._settle_annotations(editor, graph, now)
        for name in self._held - references.held(model):
            if name in now and not now[name].used:
                now[name].graph.initializers.pop(now[name], None)

    def _why_untrainable(self, now: dict[str, Value]) -> str:
        if self._model.opset != self._opset:
            return "the opset is raised"
        for name, readers in self._readers.items():
            if name not in now:
                return f"{name!r} is gone"
            if readers != _readers(now[name]):  # training would miss a folded copy of the weight
                return f"the nodes that read {name!r} are rewritten"
        return ""

    def _settle_annotations(self, editor: Editor, graph: Graph, now: dict[str, Value]) -> None:
        kept, dropped = [], []
        for annotation in references.quantisation_notes(graph):
            missing = [name for name in references.parameters(annotation) if name not in now]
            old = [self._values.get(name) for name in missing]
            if annotation.tensor_name not in now or not all(v and v.const for v in old):
                dropped.append(repr(annotation.tensor_name))
                continue
            kept.append(annotation)
            for value in filter(None, old):  # it went with the last node that read it
                assert value.const is not None
                now[value.name] = Value(value.name, graph).hold(value.const)
                graph.initializers[now[value.name]] = None
        if dropped:
            graph.proto = _without(graph.proto, GraphProto(), "quantization_annotation")
            graph.proto.quantization_annotation.extend(kept)
            editor.log(DROP_ANNOTATIONS, text.listing(dropped))


def _by_name(model: Model) -> dict[str, Value]:
    return {
        value.name: value
        for graph in model.graph.graphs()
        for value in (*graph.inputs, *graph.initializers, *(v for n in graph for v in n.outputs))
    }


def _readers(value: Value) -> set[Hashable]:
    is_weight = value.const or value.default
    return {((node.origin or node).id, node.kind) for node in value.uses} if is_weight else set()


def _without(source: Any, empty: Any, field: str) -> Any:
    """A copy, as the proto that was read is the caller's. The weights are in the working graph."""
    copy_fields(source, empty, (field, "initializer"))
    return empty
