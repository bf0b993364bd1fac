"""Put several small models side by side in one, so that they share the fixed cost of a build."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
from onnx import compose

from onnx_rewrite.probe.sketch import Feeds


def side_by_side(parts: Sequence[tuple[onnx.ModelProto, Feeds]]) -> tuple[onnx.ModelProto, Feeds]:
    """The models have the same opsets and as many sets of inputs. The outputs keep their order.

    They share no dim either: one model could else read a size that the other has lost.
    """
    whole = onnx.ModelProto(opset_import=parts[0][0].opset_import)
    whole.graph.name = "shared"
    feeds: Feeds = [{} for _ in parts[0][1]]
    for number, (model, own) in enumerate(parts):
        prefix = f"m{number}_"
        graph = compose.add_prefix_graph(model.graph, prefix)
        for info in (*graph.input, *graph.output, *graph.value_info):
            for dim in info.type.tensor_type.shape.dim:
                if dim.dim_param.isidentifier():
                    dim.dim_param = prefix + dim.dim_param
        whole.graph.MergeFrom(graph)
        whole.ir_version = max(whole.ir_version, model.ir_version)
        for arrays, added in zip(feeds, own, strict=True):
            arrays.update({prefix + name: array for name, array in added.items()})
    return whole, feeds
