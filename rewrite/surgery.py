"""The changes of meaning or interface that the user asks for. All are traced as `requested`."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_rewrite import text
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.errors import UsageError
from onnx_rewrite.graph import interface
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.options import Options

PIN = Rule("pin-dims", "Give inputs the dims of --shape and --dim.", "requested", "convert")
CUT = Rule("cut-outputs", "End the model at the values of --outputs.", "requested", "convert")


def pin(editor: Editor, options: Options) -> None:
    changes, empty = interface.pin(editor.model, options.shapes, options.dims)
    interface.type_inputs(editor.model, empty)
    if changes:
        editor.log(PIN, "; ".join(changes))


def cut(editor: Editor, names: Sequence[str]) -> None:
    graph = editor.model.graph
    values = [*graph.inputs, *graph.initializers, *(v for node in graph for v in node.outputs)]
    known = {value.name: value for value in values if value.name}
    for name in names:
        if name not in known:
            raise UsageError(f"the model has no value {name!r}{text.suggest(name, known)}")
    outputs = [known[name] for name in dict.fromkeys(names)]
    if outputs == graph.outputs:
        return
    for value in graph.outputs:
        value.is_output = False
    graph.outputs = outputs
    for value in outputs:
        value.is_output = True
    dead = [node for node in graph if not any(value.used for value in node.outputs)]
    editor.remove(dead, CUT, f"the outputs are {', '.join(names)}")
