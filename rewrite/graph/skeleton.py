"""A model as a proto without the bytes of its big weights, for those who take protos."""

from __future__ import annotations

from collections.abc import Mapping

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Model
from onnx_rewrite.graph.protos import ModelProto, TensorProto
from onnx_rewrite.graph.reader import read_model
from onnx_rewrite.graph.tensor import Source, Tensor, inline_bytes
from onnx_rewrite.graph.writer import embed, write_model


class Shelf:
    """Keeps the bytes of tensors, and leaves in each proto a ticket to get them back by."""

    def __init__(self) -> None:
        self._sources: dict[str, bytes | Source] = {}

    def place(self, tensor: Tensor, proto: TensorProto, is_initializer: bool = True) -> None:
        ticket = f"shelf {len(self._sources)}"
        self._sources[ticket] = tensor.source
        proto.data_location = TensorProto.EXTERNAL
        proto.external_data.add(key="location", value=ticket)

    def locate(self, proto: TensorProto) -> bytes | Source | None:
        ticket = proto.external_data[0].value if proto.external_data else ""
        return self._sources[ticket] if ticket in self._sources else inline_bytes(proto)


def reread(model: Model) -> Model:
    """A working graph of its own, as if the model were saved and loaded. No weight is copied."""
    shelf = Shelf()
    return read_model(write_model(model, shelf.place), shelf.locate)


def without(model: Model, weights: Mapping[str, Tensor]) -> ModelProto:
    """The model with these initializers of its main graph in place, but empty."""

    def place(tensor: Tensor, proto: TensorProto, is_initializer: bool) -> None:
        if not (is_initializer and weights.get(proto.name) is tensor):
            embed(tensor, proto)

    return write_model(model, place)


def with_inputs_for(model: Model, weights: Mapping[str, Tensor]) -> ModelProto:
    """The model with these initializers of its main graph as its last inputs."""
    proto = without(model, weights)
    for field in (proto.graph.initializer, proto.graph.value_info):
        for index in reversed([i for i, item in enumerate(field) if item.name in weights]):
            del field[index]
    for name, weight in weights.items():
        described = proto.graph.input.add(name=name).type.tensor_type
        described.elem_type = dtypes.CODES[weight.dtype]
        described.shape.SetInParent()
        for size in weight.shape:
            described.shape.dim.add(dim_value=size)
    return proto


def big_weights(model: Model, least_bytes: int) -> dict[str, Tensor]:
    found = ((value.name, value.const) for value in model.graph.initializers)
    return {
        name: weight
        for name, weight in found
        if weight is not None and weight.nbytes >= least_bytes and weight.sparse is None
    }
