"""The names of values that a model holds outside its nodes: in annotations and training info."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from onnx_rewrite.graph import ordering
from onnx_rewrite.graph.model import Graph, Model
from onnx_rewrite.graph.protos import AttributeProto, NodeProto


def quantisation_notes(graph: Graph) -> list[Any]:
    return list(graph.proto.quantization_annotation) if graph.proto else []


def parameters(annotation: Any) -> list[str]:
    """The weights that hold its scale and zero point."""
    return [entry.value for entry in annotation.quant_parameter_tensor_names]


def of_training(model: Model) -> set[str]:
    """What training reads or sets. Some of these may be its own."""
    return set(_of_training(model))


def _of_training(model: Model) -> Iterator[str]:
    for info in model.proto.training_info:
        yield from (entry.key for entry in (*info.initialization_binding, *info.update_binding))
        yield from (entry.value for entry in info.update_binding)
        around = AttributeProto(type=AttributeProto.GRAPH, g=info.algorithm)
        yield from ordering.reads(NodeProto(attribute=[around]))


def held(model: Model) -> set[str]:
    """The weights that are needed though no node may read them."""
    listed = (each for graph in model.graph.graphs() for each in quantisation_notes(graph))
    return of_training(model) | {name for each in listed for name in parameters(each)}
