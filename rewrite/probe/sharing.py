"""Put several small models side by side in one, so that they share the fixed cost of a build."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice

import onnx
from onnx import compose

from onnx_rewrite.backends.process import Run
from onnx_rewrite.graph.tensor import Array
from onnx_rewrite.probe.sketch import Feeds

Part = tuple[onnx.ModelProto, Feeds]
_MOST_SHARING = 12


def run_together(
    parts: Sequence[Part], run: Callable[[bytes, Feeds], Run]
) -> dict[int, list[list[Array]]]:
    """The outputs for each set of inputs, by the index of the part.

    A part is left out if it found no other to share with, or if no shared build of it ran.
    """
    groups: dict[object, list[int]] = {}
    for index, (model, feeds) in enumerate(parts):
        opsets = [(each.domain, each.version) for each in model.opset_import]
        groups.setdefault((len(feeds), *opsets), []).append(index)
    waiting = [
        group[start : start + _MOST_SHARING]
        for group in groups.values()
        for start in range(0, len(group), _MOST_SHARING)
    ]
    found = {}
    while waiting:
        if len(group := waiting.pop()) < 2:
            continue
        model, feeds = side_by_side([parts[index] for index in group])
        ran = run(model.SerializeToString(), feeds)
        if ran.stage:
            waiting += [group[: len(group) // 2], group[len(group) // 2 :]]
            continue
        outputs = list(map(iter, ran.outputs))
        for index in group:
            found[index] = [list(islice(o, len(parts[index][0].graph.output))) for o in outputs]
    return found


def side_by_side(parts: Sequence[Part]) -> Part:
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
