"""`tensor-outputs`: a classifier gives numbers alone, and the metadata names its classes."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from onnx_rewrite.base import text
from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule, model_pass
from onnx_rewrite.graph import interface, metadata
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Node, Value

_INTEGER_LABELS = {
    "ai.onnx.ml.LinearClassifier": "classlabels_ints",
    "ai.onnx.ml.SVMClassifier": "classlabels_ints",
    "ai.onnx.ml.TreeEnsembleClassifier": "classlabels_int64s",
}


@model_pass(
    "prepare",
    "requested",
    fires=[
        "(float[n,2] x) => (seq(map(int64, float)) y) "
        "{ p = Softmax(x) y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(p) }"
    ],
)
def return_scores_as_tensor(editor: Editor, rule: Rule, targets: Legality) -> None:
    """TVM has no maps or strings. The output of a ZipMap becomes its tensor of scores, and a
    string label becomes the number of its class. The metadata lists the classes in order."""
    for output in list(editor.model.graph.outputs):
        chain = _copies(output)
        source = chain[-1].producer
        if source is None or output.uses or not all(value.used_once for value in chain[1:]):
            continue
        b = Builder(source.graph, source)
        if source.kind == "ai.onnx.ml.ZipMap":
            labels = source.attrs.get("classlabels_strings") or source.attrs["classlabels_int64s"]
            _retype(editor, b, chain, "float32", labels, "holds the scores of")
            editor.replace(source, [source.x], b, rule)
        elif found := _by_number(b, source, chain[-1]):
            results, labels = found
            _retype(editor, b, chain, "int64", labels, "counts from 0 through")
            editor.replace(source, results, b, rule)
            for value in reversed(chain[:-1]):  # a Cast among them would make strings again
                if cast := value.made_by("Cast"):
                    again = Builder(cast.graph, cast)
                    editor.replace(cast, [again.Identity(cast.x)], again, rule)


def _copies(output: Value) -> list[Value]:
    """The output, and the values that it is a copy of."""
    chain = [output]
    while copy := chain[-1].made_by("Identity", "Cast", "Reshape", "Squeeze", "Flatten"):
        if copy.op == "Cast" and copy.attrs["to"] != _STRING:
            break
        chain.append(copy.x)
    return chain


_STRING = 8  # in TensorProto.DataType


def _by_number(b: Builder, node: Node, label: Value) -> tuple[list[Value], list[str]] | None:
    """The node's results with class numbers in place of strings, and those strings."""
    if node.kind in _INTEGER_LABELS and label is node.y:
        names = node.attrs.get("classlabels_strings")
        numbers = {_INTEGER_LABELS[node.kind]: list(range(len(names or ())))}
        return (b.remake(node, classlabels_strings=None, **numbers), names) if names else None
    table = node.x.const if node.kind in ("Gather", "ai.onnx.ml.ArrayFeatureExtractor") else None
    if table is not None and table.dtype == "string" and len(table.shape) == 1:
        names = [name if isinstance(name, str) else name.decode() for name in table.numpy()]
        return b.remake(node, b.const(list(range(len(names))))), names
    return None


def _retype(
    editor: Editor, b: Builder, chain: list[Value], dtype: str, labels: Sequence[Any], role: str
) -> None:
    for value in chain:
        interface.own_info(value).ClearField("type")
        value.dtype = dtype
    key = f"onnx_rewrite.labels.{chain[0].name}"
    metadata.put(editor.model, key, json.dumps(list(labels)))
    b.note = (
        f"{chain[0].name!r} {role} {text.listing(map(repr, labels))}; see {key} in the metadata"
    )
