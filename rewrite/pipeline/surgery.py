"""The changes of meaning or interface that the user asks for. All are traced as `requested`."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph import dtypes, interface, schema
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Model, Value
from onnx_rewrite.pipeline.options import Options

PIN = Rule("pin-dims", "Give inputs the dims of --shape and --dim.", "requested", "convert")
CUT = Rule("cut-outputs", "End the model at the values of --outputs.", "requested", "convert")
SOFTMAX = Rule("append-softmax", "Turn logits into probabilities.", "requested", "convert")


def pin(editor: Editor, options: Options) -> None:
    changes, empty = interface.pin(editor.model, options.shapes, options.pins)
    interface.type_inputs(editor.model, empty)
    if changes:
        editor.log(PIN, "; ".join(changes))


def cut(editor: Editor, names: Sequence[str]) -> list[str]:
    """Gives the names of the outputs that are new."""
    graph = editor.model.graph
    values = [*graph.inputs, *graph.initializers, *(v for node in graph for v in node.outputs)]
    known = {value.name: value for value in values if value.name}
    for name in (name for name in names if name not in known):
        node = next((node for node in graph if node.name == name), None)
        if node is not None:
            made = text.listing(repr(value.name) for value in node.outputs if value.name)
            raise UsageError(f"{name!r} is a node, not a value; it gives {made}")
        if any(value.name == name for node in graph.walk() for value in node.outputs):
            raise UsageError(f"{name!r} is inside a branch or a loop, so it cannot be an output")
        raise UsageError(f"the model has no value {name!r}{text.suggest(name, known)}")
    outputs = [known[name] for name in dict.fromkeys(names)]
    if outputs == graph.outputs:
        return []
    new = [value for value in outputs if not value.is_output]
    for value in new:
        # An output's declared type is believed, which an inner value's has not earned. Only for
        # an op that we do not know is it all that there is.
        if value.info is not None and value.producer and value.producer.schema:
            interface.own_info(value).ClearField("type")
    for value in graph.outputs:
        value.is_output = False
    graph.outputs = outputs
    for value in outputs:
        value.is_output = True
    dead = [node for node in graph if not any(value.used for value in node.outputs)]
    editor.remove(dead, CUT, f"the outputs are {', '.join(names)}")
    return [value.name for value in new]


def refuse_untyped(model: Model, names: Sequence[str]) -> None:
    for value in (value for value in model.graph.outputs if value.name in names):
        is_declared = value.info is not None and value.info.type.WhichOneof("value")
        if value.dtype not in dtypes.CODES and not is_declared:
            why = "it is not a tensor" if value.dtype else "nothing tells its dtype"
            raise UsageError(f"cannot cut the model at {value.name!r}: {why}")


def append_softmax(editor: Editor, which: bool | Sequence[str]) -> None:
    """The types must be up to date."""
    model = editor.model
    for value in _logits(model, which):
        axis, source = _class_axis(value, model.opset), value.producer
        if source is None:
            raise UsageError(f"cannot append a Softmax to {value.name!r}: no node computes it")
        if _is_softmax(value):  # so that rewriting the output changes nothing
            continue
        b, formal = Builder(model.graph), schema.find("", "Softmax", model.opset)
        b.note = f"on axis {axis} of {value.name!r}"
        editor.append(value, b.add("", "Softmax", [value], {"axis": axis}, formal).y, b, SOFTMAX)


def _is_softmax(value: Value) -> bool:
    while node := value.made_by("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Cast", "Identity"):
        value = node.x  # legalising may have put these after it
    return value.made_by("Softmax") is not None


def _logits(model: Model, which: bool | Sequence[str]) -> list[Value]:
    outputs = {value.name: value for value in model.graph.outputs}
    floats = [name for name, value in outputs.items() if dtypes.is_float(_dtype(value))]
    if isinstance(which, bool):
        if len(floats) != 1:
            choice = f"name one of {text.listing(map(repr, floats))}"
            raise UsageError(
                f"a Softmax is to be appended, but the model has {len(floats) or 'no'} float "
                f"outputs{f'; {choice}' if floats else ''}"
            )
        return [outputs[floats[0]]]
    for name in which:
        if name not in outputs:
            raise UsageError(f"the model has no output {name!r}{text.suggest(name, outputs)}")
        if name not in floats:
            raise UsageError(f"cannot append a Softmax to {name!r}: it is not a float tensor")
    return [outputs[name] for name in dict.fromkeys(which)]


def _dtype(value: Value) -> str:
    declared = value.info.type.tensor_type.elem_type if value.info else 0
    return value.dtype or dtypes.NAMES.get(declared, "")


def _class_axis(value: Value, opset: int) -> int:
    """The last axis, but for those of size 1 that a final convolution leaves, as in [N,C,1,1].

    All that follow it being 1, it means the same before opset 13, where Softmax flattens them.
    """
    sizes = list(value.shape or (slot.dim_value for slot in interface.slots(value)))
    if not sizes and value.shape is None and opset >= 11:
        return -1
    axes = [axis for axis, size in enumerate(sizes) if size != 1 and (axis or len(sizes) == 1)]
    if not axes:
        why = "it has no axis of classes" if sizes or value.shape == () else "its rank is unknown"
        raise UsageError(f"cannot append a Softmax to {value.name!r}: {why}")
    return axes[-1]
