"""Dims that have one name in several inputs. Exporters write so also where they differ."""

from __future__ import annotations

from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.opsets import raise_opset
from onnx_rewrite.engine.rule import Rule, model_pass
from onnx_rewrite.graph import checks, dims, interface
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.infer.tensors import BROADCASTING
from onnx_rewrite.graph.model import Model, Value

_INDEXING = frozenset({"Concat", "Expand", "Gather", "Pad", "Reshape", "Slice", "Split", "Tile"})


def _stretched_in_relay(model: Model) -> set[dims.Atom]:
    """Its VM does not stretch a dynamic dim of 1 whose indices a fused op has computed."""
    indexed, met = set[dims.Atom](), set[dims.Atom]()
    for node in model.graph.walk():
        if node.kind in _INDEXING:
            indexed.update(_symbols(node.y))
        elif node.kind in BROADCASTING.split():
            first, *others = map(_symbols, node.operands)
            met.update(*(first & other for other in others))
    return indexed & met


def _symbols(value: Value) -> set[dims.Atom]:
    return {symbol for dim in value.shape or () for symbol in dims.symbols(dim)}


@model_pass(
    "guard",
    fires=[
        "(float[n,1] x, float[n,3] z) => (y) { s = Shape(z) e = Expand(x, s) y = Add(e, z) }",
    ],
    stays=["(float[n,1] x, float[n,3] z) => (y) { y = Add(x, z) }"],
)
def check_shared_dims(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Dims that have one name in several inputs are taken to be equal. Where the rewrite or TVM
    relies on that, stop a run in which they are not."""
    model, shared = editor.model, interface.shared_dims(editor.model)
    if (
        not shared
        or not targets
        or any(node.name.startswith(checks.SHARED_DIMS) for node in model.graph)
    ):
        return
    relied_on = editor.consulted | (
        _stretched_in_relay(model) if "relay" in targets.families else set()
    )
    shared = {symbol: places for symbol, places in shared.items() if symbol in relied_on}
    is_too_old = model.opset < checks.FIRST_OPSET
    if not shared or (is_too_old and not raise_opset(editor, checks.FIRST_OPSET, rule.name)):
        return
    pairs = [(first, other) for first, *others in shared.values() for other in others]

    def make_zero(b: Builder) -> Value:
        b.note = f"a run stops where the inputs differ in {', '.join(s.name for s in shared)}"
        sizes = checks.sizes_at(b, [place for side in zip(*pairs, strict=True) for place in side])
        gaps = b.slice(sizes, 0, 0, len(pairs)) - b.slice(sizes, 0, len(pairs), 2 * len(pairs))
        return checks.zero_unless(b, gaps * gaps > 0, checks.SHARED_DIMS)

    checks.guard_outputs(editor, make_zero, rule)


@model_pass(
    "prepare",
    "requested",
    fires=["(float[n] x, float[n] z) => (y) { y = Concat<axis = 0>(x, z) }"],
    stays=["(float[n] x, float[m] z) => (y) { y = Concat<axis = 0>(x, z) }"],
)
def separate_dims(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Give each dynamic axis of the inputs a name of its own, for a model whose names do not say
    which are equal."""
    for symbol, (_, *others) in interface.shared_dims(editor.model).items():
        for value, axis in others:
            name = interface.rename(value, axis, interface.made_up_name(value, axis))
            editor.log(rule, f"dim {axis} of {value.name!r} is named {name}, not {symbol.name}")
            value.shape = (*value.dims[:axis], dims.symbol(name), *value.dims[axis + 1 :])
    for node in editor.model.graph:
        node.stale = True
