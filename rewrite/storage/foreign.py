"""Take a model from onnx-ir or GraphSurgeon, without importing either unless the caller has."""

from __future__ import annotations

import sys
from typing import Any

from onnx_rewrite.errors import UsageError
from onnx_rewrite.graph.protos import ModelProto, TensorProto
from onnx_rewrite.graph.tensor import Computed, Source
from onnx_rewrite.storage import external


def convert(model: Any) -> tuple[ModelProto, dict[str, Source]]:
    """The proto, and the sources of the tensors that it marks as external, by location."""
    ir, surgeon = sys.modules.get("onnx_ir"), sys.modules.get("onnx_graphsurgeon")
    if ir and isinstance(model, ir.Model):
        return _from_ir(ir, model)
    if surgeon and isinstance(model, surgeon.Graph):
        return surgeon.export_onnx(model.copy(), do_type_check=False), {}
    raise UsageError(
        "a model is a path, an onnx.ModelProto, an onnx_ir.Model or a GraphSurgeon Graph, "
        f"not {type(model).__name__}"
    )


def _from_ir(ir: Any, model: Any) -> tuple[ModelProto, dict[str, Source]]:
    weights = [
        value.const_value for graph in model.graphs() for value in graph.initializers.values()
    ]
    for node in model.graph.all_nodes():
        weights += [a.value for a in node.attributes.values() if a.type == ir.AttributeType.TENSOR]
    # These know their own folder.
    outside = {
        (str(w.location), w.offset or 0): w for w in weights if isinstance(w, ir.ExternalTensor)
    }
    proto, held = ir.to_proto(model), dict[str, Source]()
    for tensor in external.tensors_in(proto) if outside else ():
        stated = external.entries(tensor)
        weight = outside.get((stated.get("location", ""), int(stated.get("offset", 0))))
        if tensor.data_location == TensorProto.EXTERNAL and weight is not None and weight.base_dir:
            del tensor.external_data[:]
            tensor.external_data.add(key="location", value=str(len(held)))
            held[str(len(held))] = Computed(weight.tobytes)
    return proto, held
