"""LIBRARY.json: all that a program needs to know to run the library."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

from onnx_rewrite.compile.outputs import Compiled
from onnx_rewrite.graph import dims, flow, interface
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.protos import ModelProto
from onnx_rewrite.pipeline.record import Record
from onnx_rewrite.tvm_side import weights_file
from onnx_rewrite.tvm_side.records import Library

VERSION = 1
_LENGTH = re.compile("past|seq|len|cache|time", re.IGNORECASE)
_BLIND = ("Shape", "Size")
_VIEWS = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")  # at worst
_COMPUTING = (
    "Add", "Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulNBits", "Mul", "Sigmoid", "Softmax",
)  # fmt: skip


def content(
    record: Record, library: Library, compiled: Compiled, name: str, runtime: str | None = None
) -> str:
    """`name` is that of the library's file."""
    graph, original = record.model.graph, record.loaded.proto
    fed = [value for value in graph.inputs if value.default is None]
    apart = {
        "file": weights_file.beside(name),
        "tvm_names": library.weights,
        "stamp": library.stamp,
    }
    declared = {info.name: info for info in (*original.graph.output, *original.graph.input)}
    live = {node for v in fed for node in flow.dependents(v, lambda n: n.kind not in _BLIND)}
    fields = {
        "version": VERSION,
        "importer": compiled.importer,
        "executor": library.executor,
        "tvm_version": compiled.tvm_version,
        "tvm_target": compiled.tvm_target,
        "cpus": library.cpus,
        "pipeline": compiled.pipeline,
        "tuned": compiled.is_tuned,
        "verified": compiled.verified,
        "inputs": [
            _port(value, declared.get(value.name))
            | {"tvm_name": tvm_name}
            | _batch_axis(value, fed[0])
            for value, tvm_name in zip(fed, library.inputs, strict=False)
        ],
        "outputs": [
            _port(value, declared.get(value.name))
            | {"index": index, "fresh": library.executor == "relax_vm" and _is_fresh(value, live)}
            for index, value in enumerate(graph.outputs)
        ],
        "weights": apart if library.weights else None,
        "runtime_sha256": runtime and hashlib.sha256(Path(runtime).read_bytes()).hexdigest(),
        "model": _metadata(original),
    }
    return json.dumps(fields, indent=1) + "\n"


def _port(value: Value, declaration: Any) -> dict[str, Any]:
    """Where the model calls its dynamic dims otherwise, programs get to see its own names."""
    shape = value.shape and [
        ((dim.atom and dim.atom.name) or None) if isinstance(dim, Expr) else dim
        for dim in value.shape
    ]
    port = {"name": value.name, "dtype": value.dtype or None, "shape": shape}
    slots = declaration.type.tensor_type.shape.dim if declaration else ()
    if not shape or len(slots) != len(shape):
        return port
    own = [
        dim if isinstance(dim, int) else slot.dim_param or None
        for dim, slot in zip(shape, slots, strict=True)
    ]
    return port if own == shape else port | {"declared_shape": own}


def _is_fresh(value: Value, live: Container[Node]) -> bool:
    """Whether each run computes it into new memory. `live` nodes depend on the inputs' elements."""
    if (node := value.producer) is None:
        return False
    if node.kind == "If":
        place = node.outputs.index(value)
        return all(_is_fresh(branch.outputs[place], live) for branch in node.subgraphs)
    return _is_fresh(node.x, live) if node.op in _VIEWS else node.op in _COMPUTING and node in live


def _batch_axis(value: Value, first: Value) -> dict[str, int]:
    """For a stream, where no name says which dynamic dim has the batch size of the first input.
    It is the first that does not look like a length."""
    batch = first.dims[0] if len(first.shape or ()) > 1 else 1
    if isinstance(batch, int) or not value.shape or batch in value.shape:
        return {}
    results = [dim for output in value.graph.outputs for dim in output.shape or ()]
    joined = [node.arg("axis") % value.rank for node in value.uses if node.kind == "Concat"]
    for axis, dim in enumerate(value.shape):
        grows = axis in joined or any(
            isinstance(n, Expr) and n != dim and dims.at_most(dim, n) for n in results
        )
        names = interface.declared_names(value)
        own = value.graph.model.first_dim_names.get(names[axis], names[axis])
        if isinstance(dim, Expr) and not grows and not _LENGTH.search(own):
            return {"batch_axis": axis}
    return {}


def _metadata(model: ModelProto) -> dict[str, Any]:
    """The fields of onnxruntime's ModelMetadata."""
    return {
        "producer_name": model.producer_name,
        "graph_name": model.graph.name,
        "domain": model.domain,
        "description": model.doc_string,
        "graph_description": model.graph.doc_string,
        "version": model.model_version,
        "custom_metadata_map": {entry.key: entry.value for entry in model.metadata_props},
    }
