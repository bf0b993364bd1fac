"""Read an ONNX file, and leave its big weights where they are."""

from __future__ import annotations

import functools
import os
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

from ..weights_file import LEAST_BYTES, Handle

_PLAIN = {"BOOL", "FLOAT16", "FLOAT", "DOUBLE"}
_PLAIN |= {f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)}


def with_weights_as_inputs(path: str) -> tuple[Any, list[Handle]]:
    """The model, whose last inputs are the big weights of its main graph, and those weights."""
    model, folder = onnx.load(path, load_external_data=False), os.path.dirname(path)
    graph, weights = model.graph, {}
    for tensor in graph.initializer:
        if onnx.TensorProto.DataType.Name(tensor.data_type) in _PLAIN:
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type).name
            read = functools.partial(_read, tensor, dtype, folder)
            if (handle := Handle(tuple(tensor.dims), dtype, read)).nbytes >= LEAST_BYTES:
                weights[tensor.name] = tensor.data_type, handle
    for listed in (graph.initializer, graph.input, graph.value_info):
        for index in reversed([i for i, item in enumerate(listed) if item.name in weights]):
            del listed[index]
    for name, (code, handle) in weights.items():
        graph.input.append(helper.make_tensor_value_info(name, code, handle.shape))
    external_data_helper.load_external_data_for_model(model, folder)
    return model, [handle for _, handle in weights.values()]


def _read(tensor: Any, dtype: str, folder: str) -> list[Any]:
    if not external_data_helper.uses_external_data(tensor):
        return [numpy_helper.to_array(tensor)]
    place = external_data_helper.ExternalDataInfo(tensor)
    path, count = os.path.join(folder, place.location), int(np.prod(tensor.dims))
    return [np.fromfile(path, dtype, count, offset=place.offset or 0)]


def input_names(model: Any) -> list[str]:
    weights = {weight.name for weight in model.graph.initializer}
    return [each.name for each in model.graph.input if each.name not in weights]


def name_nodes_after_outputs(graph: Any) -> list[str]:
    """A kernel keeps the names of its nodes, and the model's own may be missing or repeated."""
    names = []
    for node in graph.node:
        node.name = next(filter(None, node.output), "")
        names.append(node.name)
        for attribute in node.attribute:
            names += name_nodes_after_outputs(attribute.g)
    return names
