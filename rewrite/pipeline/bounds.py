"""`--dim 'NAME<=N'`: the dim stays dynamic, and a larger input stops the run."""

from __future__ import annotations

import json
from collections.abc import Mapping

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.engine.opsets import raise_opset
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph import dtypes, flow, interface, metadata
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.copying import copy_node
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.infer import infer
from onnx_rewrite.graph.model import Model, Value

BOUND = Rule("bound-dims", "Refuse inputs over the bounds of --dim.", "requested", "convert")
_KEY = "onnx_rewrite.bounds"
_FIRST_OPSET = 11  # with CumSum
_LONGEST_CHECK = 1024


def stated(model: Model) -> dict[tuple[str, int], int]:
    """The bounds that the model's metadata gives, by input and axis."""
    try:
        listed = json.loads(metadata.get(model, _KEY) or "[]")
        return {(str(name), int(axis)): int(most) for name, axis, most in listed}
    except (ValueError, TypeError):
        return {}


def record(model: Model, bounds: Mapping[tuple[str, int], int]) -> None:
    if bounds:
        metadata.put(model, _KEY, json.dumps([[*place, n] for place, n in bounds.items()]))


def impose(editor: Editor, bounds: Mapping[str, int], with_checks: bool) -> None:
    """Without checks, inference and the metadata alone hear of the bounds."""
    model = editor.model
    known = stated(model)
    for name, most in bounds.items():
        places = _places(model, name)
        news = [(value.name, axis) for value, axis in places]
        if not places:
            continue
        if any(known.get(place, most + 1) > most for place in news):
            known |= dict.fromkeys(news, most)
            record(model, known)
            if with_checks:
                _check(editor, name, most, places)
            else:
                editor.log(BOUND, f"{name} is at most {most}")
        value, axis = places[0]
        if isinstance(dim := value.dims[axis], Expr) and dim.atom:
            dim.atom.high = most


def _places(model: Model, name: str) -> list[tuple[Value, int]]:
    """The axes of that name. None are left if the dim has been pinned as well."""
    every = [
        (value, axis, {own, model.first_dim_names.get(own, own)})
        for value in model.graph.inputs
        for axis, own in enumerate(interface.declared_names(value))
        if own and not isinstance(value.dims[axis], int)
    ]
    wanted = {name, interface.identifier(name)} if stated(model) else {name}  # as we renamed it
    places = [(value, axis) for value, axis, names in every if wanted & names]
    declared = {d.dim_param for i in model.proto.graph.input for d in i.type.tensor_type.shape.dim}
    if not places and every and name not in declared:
        names = sorted({own for _, _, names in every for own in names if own})
        raise UsageError(f"no input has a dim {name!r}{text.suggest(name, names)}")
    return places


def refuse_pins_over(model: Model, bounds: Mapping[str, int]) -> None:
    inputs = {value.name: value for value in model.graph.inputs}
    for before in model.proto.graph.input:
        after = inputs.get(before.name)
        sizes = (after.shape or ()) if after else ()
        for slot, size in zip(before.type.tensor_type.shape.dim, sizes, strict=False):
            if isinstance(size, int) and size > bounds.get(slot.dim_param, size):
                raise UsageError(
                    f"the dim {slot.dim_param!r} cannot be both {size} "
                    f"and at most {bounds[slot.dim_param]}"
                )


def _check(editor: Editor, name: str, most: int, places: list[tuple[Value, int]]) -> None:
    """ONNX has no assertion, but every runtime refuses a tensor of negative size. Make one where
    the input is too large, ahead of the ops that read the input."""
    model = editor.model
    if model.opset < _FIRST_OPSET and not raise_opset(editor, _FIRST_OPSET, BOUND.name):
        raise UsageError(f"cannot bound the dim {name!r}: the model's opset cannot be raised")
    source, axis = places[0]
    readers = (
        (value, node)
        for node in model.graph
        for value, _ in places
        if node.kind not in ("Shape", "Size") and value.dtype in dtypes.PLAIN
        if value in node.inputs or any(value in flow.tensors(inner) for inner in node.subgraphs)
    )
    with Builder(model.graph).active() as b:
        b.note = f"{name} is at most {most}"
        step = most // _LONGEST_CHECK + 1
        size = b.Gather(b.Shape(source), axis)
        room = most // step - (size if step == 1 else (size + (step - 1 - most % step)) / step)
        zeros = b.ConstantOfShape(b.Unsqueeze(room, [0]), value=b.const([0]).numpy())
        b.nodes[-1].name = model.fresh_name(f"{interface.identifier(name)}_is_over_{most}")
        # No compiler inlines a CumSum, and Relax leaves the sum of no elements unset.
        zero = b.ReduceSum(b.Concat(b.CumSum(zeros, 0), [0], axis=0), keepdims=1)

        def checked(value: Value) -> Value:
            return b.Squeeze(b.Gather(b.Unsqueeze(value, [0]), zero, axis=0), [0])

        if first := next(readers, None):
            value, node = first
            twin = checked(value)
            inputs = [twin if each is value else each for each in node.inputs]
            editor.replace(node, copy_node(b, node, inputs, {value: twin}), b, BOUND)
            return
        for node in model.graph:
            infer(node)
        for value in model.graph.outputs:
            if value.producer and value.dtype in dtypes.PLAIN:
                editor.append(value, checked(value), b, BOUND)
                return
    raise UsageError(f"cannot bound the dim {name!r}: the model computes no numeric output")
