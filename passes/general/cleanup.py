"""Remove what nothing reads, and put each constant where the importers find it."""

from __future__ import annotations

from onnx_rewrite.base import text
from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule, model_pass
from onnx_rewrite.graph import references
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import MAX_SYMBOLIC, Node, Value
from onnx_rewrite.graph.reader import function_key

_PURE_DOMAINS = ("com.microsoft", "com.microsoft.nchwc")  # onnxruntime's ops have no side effects


def _is_dead(node: Node) -> bool:
    return not any(value.used for value in node.outputs)


@model_pass(
    "prepare",
    fires=[
        "(float[2] x) => (y) <float unused = {1}> { dead = Neg(x) y = Relu(x) }",
        "(float[2,2] x) => (y) { dead = com.microsoft.Inverse(x) y = Relu(x) }",
    ],
    stays=["(float[2] x) => (y) { seen = acme.Print(x) y = Relu(x) }"],
)
def remove_dead_code(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Remove nodes and weights that no output depends on. A custom op stays."""
    model = editor.model
    dead = [
        node
        for node in filter(_is_dead, model.graph.walk())
        if node.schema or node.domain in _PURE_DOMAINS or function_key(node) in model.functions
    ]
    if dead:
        editor.remove(reversed(dead), rule)
    held = references.held(model)
    for graph in model.graph.graphs():
        unused = [v for v in graph.initializers if not v.used and v.name not in held]
        for value in unused:
            del graph.initializers[value]
        if unused:
            editor.log(rule, f"unused weights: {text.listing(value.name for value in unused)}")


@model_pass(
    "prepare",
    "requested",
    fires=["(float[2] x) => (y) { seen = acme.Print(x) y = Relu(x) }"],
    stays=["(float[2] x) => (y) { y = acme.Print(x) }"],
)
def remove_dead_custom_ops(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Remove the custom ops that no output depends on, and so any side effect that they have."""
    if dead := [n for n in editor.model.graph.walk() if n.schema is None and _is_dead(n)]:
        editor.remove(reversed(dead), rule)


@model_pass(
    "finish",
    fires=[
        "(float[6] x) => (y) <int64[2] s = {2, 3}> { y = Reshape(x, s) }",
        "(float[2] x) => (y) { w = Constant<value = float[2] {1, 2}>() y = Mul(x, w) }",
    ],
)
def place_constants(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Weights become initializers, and shapes, axes and the like become Constant nodes. Both
    importers can turn initializers into parameters, whose values they then cannot read."""
    model = editor.model
    can_be_nodes = bool(targets) and model.opset >= 9  # before it, a Constant held floats only
    for graph in model.graph.graphs():
        for node in graph:
            if node.kind != "Constant" or node.y.is_output or not node.y.const:
                continue
            is_documented = node.proto and (node.proto.doc_string or node.proto.metadata_props)
            stays = (is_documented and node.y.const.size <= MAX_SYMBOLIC) or node.y.const.sparse
            if not stays and not _is_structural(node.y, targets):
                editor.as_initializer(node, rule)
        for value in reversed(list(graph.initializers)) if can_be_nodes else ():
            if _is_structural(value, targets):
                editor.as_node(value, rule)


def _is_structural(value: Value, targets: Legality) -> bool:
    if value.const is None or not targets:
        return False
    if len({user.graph for user in value.uses} - {value.graph}) > 1:
        return True  # as a parameter, Relay would make a variable of it for each subgraph
    if value.const.size > MAX_SYMBOLIC:
        return False
    return any(
        (value.dtype == "int64" and user.y.sym is not None)
        or (user.kind == "DequantizeLinear" and not value.shape and not user.y.static)
        or any(user.operand(name) is value for name in targets.constant_operands(user.kind))
        for user in value.uses
    )
