"""`random-as-inputs`: the caller draws the random numbers."""

from __future__ import annotations

from collections.abc import Sequence

from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.opsets import raise_opset
from onnx_rewrite.engine.rule import Rule, model_pass
from onnx_rewrite.graph import checks, dtypes, flow, interface, metadata, schema
from onnx_rewrite.graph.builder import Builder
from onnx_rewrite.graph.dims import Dim, symbol
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.emit import NeedsOpset
from onnx_rewrite.graph.infer import infer
from onnx_rewrite.graph.model import Node, Value

_UNIFORM = "uniform from 0 to 1"


@model_pass(
    "tidy",
    "requested",
    fires=[
        "(float[n,4] mean) => (y) { e = RandomNormalLike<scale = 2.0>(mean) y = Add(mean, e) }",
        "(float[2,3] p) => (y) { y = Bernoulli(p) }",
    ],
)
def read_random_from_inputs(editor: Editor, rule: Rule, targets: Legality) -> None:
    """TVM cannot draw random numbers. Each random op reads a new input instead; in a loop, each
    step does once the loop is unrolled."""
    model = editor.model
    while node := next((n for n in model.graph.walk() if _can_read_input(n)), None):
        try:
            with Builder(node.graph, node).active() as b:
                drawn = _Draw(b, node)
                results = _from_draw(b, node, drawn)
        except NeedsOpset as need:
            if not raise_opset(editor, need.opset, rule.name):
                return
            continue
        model.graph.inputs.append(drawn.input)
        editor.replace(node, results, b, rule)
        for each in model.graph:
            infer(each)


def _can_read_input(node: Node) -> bool:
    is_training = node.kind == "Dropout" and node.optional(2) and flow.truth(node.optional(2))
    if not (node.kind in schema.RANDOM_OPS or is_training) or node.y.shape is None:
        return False
    owner = node.graph.owner
    while owner is not None and owner.kind == "If":
        owner = owner.graph.owner
    return owner is None and node.y.dtype in dtypes.PLAIN and any(v.used for v in node.outputs)


class _Draw:
    """The new input of one node."""

    def __init__(self, b: Builder, node: Node) -> None:
        self.b, self.node = b, node
        proto = (node.origin or node).proto
        label = (proto.name or proto.output[0]) if proto else node.label
        self.name = f"random_{interface.identifier(label)}"
        self.input = Value("", b.model.graph)

    def __call__(self, shape: Sequence[Dim], dtype: str, distribution: str) -> Value:
        b, value = self.b, self.input
        value.name, value.dtype = b.model.fresh_name(self.name), dtype
        names = {
            dim: name
            for other in b.model.graph.inputs
            for dim, name in zip(other.shape or (), interface.declared_names(other), strict=False)
            if name
        }
        declared = interface.own_info(value).type.tensor_type
        declared.elem_type = dtypes.CODES[dtype]
        declared.shape.SetInParent()
        own: list[Dim] = []
        for axis, dim in enumerate(shape):
            if isinstance(dim, int):
                declared.shape.dim.add(dim_value=dim)
            else:
                name = names.get(dim) or interface.made_up_name(value, axis)
                declared.shape.dim.add(dim_param=name)
                dim = dim if dim in names else symbol(name)
            own.append(dim)
        value.shape = tuple(own)
        b.note = f"{value!r}, {distribution}"
        metadata.put(b.model, f"onnx_rewrite.random.{value.name}", distribution)
        drawn = value
        for axis in (axis for axis, dim in enumerate(shape) if dim != own[axis]):
            # The caller cannot know a size that the model works out.
            wanted, given = (checks.sizes_at(b, [(v, axis)]) for v in (self.node.x, value))
            zero = checks.zero_unless(b, wanted > given, f"{value.name}_is_too_short")
            places = b.Range(0, b.Gather(b.Shape(self.node.x), axis), 1)
            drawn = b.Gather(drawn, places + zero, axis=axis)
            b.note += f"; the model reads as much of {own[axis]} as it needs, and fails if short"
        return drawn


def _from_draw(b: Builder, node: Node, draw: _Draw) -> list[Value]:
    y = node.y
    if node.op.startswith("RandomNormal"):
        mean, scale = node.arg("mean"), node.arg("scale")
        return [draw(y.dims, y.dtype, f"normal with mean {mean:g} and deviation {scale:g}")]
    if node.op.startswith("RandomUniform"):
        return [draw(y.dims, y.dtype, f"uniform from {node.arg('low'):g} to {node.arg('high'):g}")]
    if node.op == "Bernoulli":
        return [b.cast(draw(y.dims, node.x.dtype, _UNIFORM) < node.x, y.dtype)]
    if node.op == "Dropout":
        ratio = b.cast(node.optional(1) or b.const(0.5), node.x.dtype)
        is_kept = draw(y.dims, node.x.dtype, _UNIFORM) >= ratio
        return [b.Where(is_kept, node.x / (1 - ratio), 0), is_kept]
    # The class at which the running sum of the probabilities passes the draw.
    sums = b.Unsqueeze(b.CumSum(b.Softmax(node.x, axis=1), 1), [1])
    drawn = b.Unsqueeze(draw([node.x.dims[0], y.dims[1]], node.x.dtype, _UNIFORM), [2])
    is_passed = sums <= drawn * b.ReduceMax(sums, axes=[2], keepdims=1)
    passed = b.ReduceSum(b.cast(is_passed, "int64"), axes=[2], keepdims=0)
    return [b.cast(b.Min(passed, b.Gather(b.Shape(node.x), 1) - 1), y.dtype)]
