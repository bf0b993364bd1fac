"""Make the model's inputs and weights readable for the importers."""

from __future__ import annotations

from onnx_rewrite.base import text
from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule, model_pass
from onnx_rewrite.graph import interface
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.tensor import Tensor
from onnx_rewrite.targets import dim_names


@model_pass(
    "prepare", fires=["(float[2] x, float[2] w) => (y) <float[2] w = {1, 2}> { y = Add(x, w) }"]
)
def freeze_weight_inputs(editor: Editor, rule: Rule, targets: Legality) -> None:
    """An initializer that is also listed as an input becomes a constant, as TVM reads it."""
    model = editor.model
    if not targets and model.ir_version >= 4:  # from then on a caller may override it
        return
    for graph in model.graph.graphs():
        frozen = [(value, value.default) for value in graph.inputs if value.default is not None]
        graph.inputs = [value for value in graph.inputs if value.default is None]
        for value, weight in frozen:
            graph.initializers[value.hold(weight)], value.default = None, None
        if frozen:
            editor.log(rule, text.listing(value.name for value, _ in frozen))


@model_pass(
    "prepare",
    fires=[
        '(float["n - 1", 2] x) => (y) { y = Relu(x) }',
        "(float[?, ?] x) => (y) { y = Relu(x) }",
        "(float[side, side] x) => (y) { y = Relu(x) }",
    ],
    stays=[
        '(float["batch size", ?] x) => (y) { y = Relu(x) }',
        "(float[n, n] x) => (y) { y = MatMul(x, x) }",
    ],
)
def name_dims(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Give a dynamic dim a name that TVM reads right. Both importers take -1 as a size; Relax reads
    names as arithmetic, and takes all unnamed dims to be equal, and two of one name."""
    model = editor.model
    misread = dim_names.misread(model) if targets else ()
    wanted = [(dim.value, dim.axis) for dim in misread if dim.by_all or targets.symbolic_importers]
    for value in model.graph.inputs if targets else ():  # onnxruntime would insist on a 0
        pairs = enumerate(zip(interface.slots(value), value.shape or (), strict=False))
        wanted += [
            (value, i) for i, (s, d) in pairs if s.HasField("dim_value") and s.dim_value != d
        ]
    names: dict[object, str] = {}
    for value, axis in dict.fromkeys(wanted):
        dim = value.dims[axis]
        if isinstance(dim, int) or dim.atom is None:
            continue
        if dim not in names:
            names[dim] = dim.atom.name = interface.rename(value, axis, dim.atom.name)
            editor.log(rule, f"dim {axis} of {value.name!r} is named {names[dim]}")
        interface.own_info(value).type.tensor_type.shape.dim[axis].dim_param = names[dim]


@model_pass("prepare")
def densify_weights(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Store a sparse initializer densely. Neither importer looks at sparse ones."""
    for graph in editor.model.graph.graphs() if targets else ():
        for value in graph.initializers:
            if (sparse := value.const) and sparse.sparse is not None:
                value.const = Tensor(sparse.dtype, sparse.shape, sparse.source)
                value.const.proto = sparse.proto
                editor.log(rule, value.name)
