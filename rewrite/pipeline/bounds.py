"""`--dim 'NAME<=N'`: the dim stays dynamic, and a larger input stops the run."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping

from onnx_rewrite.base import text
from onnx_rewrite.base.errors import UsageError
from onnx_rewrite.engine.opsets import raise_opset
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph import checks, dims, interface, metadata
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Model, Value

BOUND = Rule("bound-dims", "Refuse inputs over the bounds of --dim.", "requested", "convert")
_KEY = "onnx_rewrite.bounds"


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


def impose(editor: Editor, bounds: Mapping[str, int], with_checks: bool) -> dict[str, int]:
    """Tell inference and the metadata. Gives the bounds that have yet to get their check."""
    model, unchecked = editor.model, {}
    known = stated(model)
    for name, most in bounds.items():
        places = _places(model, name)
        news = [(value.name, axis) for value, axis in places]
        if any(known.get(place, most + 1) > most for place in news):
            known |= dict.fromkeys(news, most)
            record(model, known)
            if with_checks:
                unchecked[name] = most
            else:
                editor.log(BOUND, f"{name} is at most {most}")
        for symbol in (
            symbol for value, axis in places for symbol in dims.symbols(value.dims[axis])
        ):
            symbol.high = most
    return unchecked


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


def check(editor: Editor, bounds: Mapping[str, int]) -> None:
    """Once the graph has settled, so that no rule drops the check with the node that it guards."""
    model = editor.model
    for name, most in bounds.items():
        is_too_old = model.opset < checks.FIRST_OPSET
        if is_too_old and not raise_opset(editor, checks.FIRST_OPSET, BOUND.name):
            raise UsageError(f"cannot bound the dim {name!r}: the model's opset cannot be raised")
        if not checks.guard_outputs(editor, functools.partial(_zero, name, most), BOUND):
            raise UsageError(f"cannot bound the dim {name!r}: the model computes no numeric output")


def _zero(name: str, most: int, b: Builder) -> Value:
    b.note = f"{name} is at most {most}"
    is_over = checks.sizes_at(b, _places(b.model, name)) > most
    return checks.zero_unless(b, is_over, f"{interface.identifier(name)}_is_over_{most}")
