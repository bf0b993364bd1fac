"""Take a model from onnx-ir or GraphSurgeon, without importing either unless the caller has.

Each library exports a stand-in of the model, in which the big weights are marked as external. So
the caller's objects do not change, and the weights are not copied.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from onnx_rewrite.base.errors import ModelError, UsageError
from onnx_rewrite.graph import dtypes, tensor
from onnx_rewrite.graph.protos import ModelProto, TensorProto
from onnx_rewrite.graph.tensor import SMALL_BYTES, Computed, Source


@dataclass
class Borrowed:
    """Where the tensors are that a foreign model's proto marks as external."""

    sources: dict[str, Source] = field(default_factory=dict)  # by location
    folders: dict[tuple[str, str], Path] = field(default_factory=dict)  # by name and location

    def location_for(self, make: Callable[[], bytes]) -> str:
        location = f"\0{len(self.sources)}"  # the name of no file
        self.sources[location] = Computed(make)
        return location


def convert(model: Any) -> tuple[ModelProto, Borrowed]:
    ir, surgeon = sys.modules.get("onnx_ir"), sys.modules.get("onnx_graphsurgeon")
    if ir and isinstance(model, ir.Model):
        library, export = ir, _from_ir
    elif surgeon and isinstance(model, surgeon.Graph):
        library, export = surgeon, _from_surgeon
    else:
        raise UsageError(
            "a model is a path, an onnx.ModelProto, an onnx_ir.Model or a GraphSurgeon Graph, "
            f"not {type(model).__name__}"
        )
    borrowed = Borrowed()
    try:
        return export(library, model, borrowed), borrowed
    except (ModelError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own
        cause = " ".join(str(error.__cause__ or error).split())[:300]
        raise ModelError(f"{library.__name__} cannot export the model: {cause}") from error


def _from_ir(library: Any, model: Any, borrowed: Borrowed) -> ModelProto:
    ir, graph = library, model.graph

    def note_folder(name: str | None, weight: Any) -> None:
        if isinstance(weight, ir.ExternalTensor) and weight.base_dir:
            if not weight.valid():
                raise ModelError(f"the data file of {name!r} has been overwritten; load it again")
            borrowed.folders[name or "", str(weight.location)] = Path(weight.base_dir)

    for inner in (*model.graphs(), *model.functions.values()):
        for value in getattr(inner, "initializers", {}).values():
            note_folder(value.name, value.const_value)
        for attribute in (a for node in inner for a in node.attributes.values()):
            if attribute.type == ir.AttributeType.TENSOR and attribute.value is not None:
                note_folder(attribute.value.name, attribute.value)

    def stand_in(value: Any) -> Any:
        weight = value.const_value
        if weight is None or isinstance(weight, ir.ExternalTensor | ir.StringTensor):
            return value
        if weight.dtype == ir.DataType.STRING or weight.nbytes <= SMALL_BYTES:
            return value
        twin = copy.copy(value)
        twin.const_value = ir.ExternalTensor(
            borrowed.location_for(weight.tobytes), None, None, weight.dtype, shape=weight.shape,
            name=value.name, doc_string=weight.doc_string, metadata_props=weight.metadata_props,
        )  # fmt: skip
        return twin

    view = copy.copy(model)
    view.graph = ir.GraphView(
        graph.inputs,
        graph.outputs,
        nodes=graph,
        initializers=[stand_in(value) for value in graph.initializers.values()],
        doc_string=graph.doc_string,
        opset_imports=graph.opset_imports,
        name=graph.name,
        metadata_props=graph.metadata_props,
    )
    proto: ModelProto = ir.serde.serialize_model(view)
    return proto


def _from_surgeon(library: Any, model: Any, borrowed: Borrowed) -> ModelProto:
    surgeon, twin = library, model.copy()
    # What `copy` shares with the original or leaves out, and exporting changes or needs.
    twin.functions = [function.copy() for function in model.functions]
    for graph in (twin, *twin.functions):
        graph.import_domains = graph.import_domains and list(graph.import_domains)
    twin.producer_name, twin.producer_version = model.producer_name, model.producer_version
    for old, new in zip(model.inputs + model.outputs, twin.inputs + twin.outputs, strict=True):
        if isinstance(old, surgeon.Variable):
            new.type = old.type
    lazy = surgeon.ir.tensor.LazyValues
    graphs = (twin, *twin.subgraphs(recursive=True))
    for weight in {id(t): t for graph in graphs for t in graph.tensors().values()}.values():
        if isinstance(weight, surgeon.Constant) and (stub := _stub(weight, lazy, borrowed)):
            weight.values = lazy(stub)
    with surgeon.logger.G_LOGGER.suppress():
        proto: ModelProto = surgeon.export_onnx(twin, do_type_check=False)
    return proto


def _stub(weight: Any, lazy: Any, borrowed: Borrowed) -> TensorProto | None:
    values: Any = weight._values  # `values` would load a lazy one, and lose types that numpy lacks
    stub = TensorProto(dims=values.shape)
    if isinstance(values, np.ndarray):
        is_plain = values.dtype.name in dtypes.PLAIN and values.dtype == weight.export_dtype
        if not is_plain or values.nbytes <= SMALL_BYTES:
            return None
        stub.data_type = dtypes.CODES[values.dtype.name]
        location = borrowed.location_for(values.tobytes)
    elif values.__class__ is not lazy:  # sparse
        return None
    elif (source := values.tensor).HasField("raw_data") and tensor.byte_count(source) > SMALL_BYTES:
        tensor.check_length(source, len(source.raw_data))
        stub.data_type, stub.doc_string = source.data_type, source.doc_string
        location = borrowed.location_for(lambda: source.raw_data)
    else:
        stub.CopyFrom(source)  # exporting renames it
        return stub
    stub.data_location = TensorProto.EXTERNAL
    stub.external_data.add(key="location", value=location)
    return stub
