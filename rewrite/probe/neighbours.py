"""Put a case between two cheap ops, as TVM gets some ops wrong only when it fuses them."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper

from onnx_rewrite.graph import dtypes
from onnx_rewrite.probe.sketch import Case

# Each is its own inverse, so the op under test sees the very values that were drawn for it.
_FLIPS = {"bool": "Not"} | dict.fromkeys(("float32", "float64", "int32", "int64"), "Neg")


def _flip(info: onnx.ValueInfoProto) -> str | None:
    return _FLIPS.get(dtypes.NAMES.get(info.type.tensor_type.elem_type, ""))


def surround(case: Case) -> Case:
    model, feeds = onnx.ModelProto(), [dict(each) for each in case.feeds]
    model.CopyFrom(case.model)
    graph, before, after = model.graph, [], []
    inferred = onnx.shape_inference.infer_shapes(model).graph.output
    for info in graph.input:
        if op := _flip(info):
            inner, info.name = info.name, f"{info.name}_flipped"
            before.append(helper.make_node(op, [info.name], [inner]))
            for each in feeds:
                array = each.pop(inner)
                each[info.name] = np.asarray(~array if op == "Not" else -array)
    for info, typed in zip(graph.output, inferred, strict=True):
        if op := _flip(typed):
            inner, info.name = info.name, f"{info.name}_flipped"
            after.append(helper.make_node(op, [inner], [info.name]))
    del graph.node[:]
    graph.node.extend([*before, *case.model.graph.node, *after])
    return Case(case.name, model, feeds, case.steps)
