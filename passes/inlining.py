"""Put the bodies of functions and of decided branches in the place of their nodes."""

from __future__ import annotations

from typing import Any

from onnx_rewrite import limits
from onnx_rewrite.engine.rule import Rule, Site, model_pass, node_pass
from onnx_rewrite.engine.target import Targets
from onnx_rewrite.errors import ModelError
from onnx_rewrite.graph.copying import inline
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Model, Node, Value, plain
from onnx_rewrite.graph.reader import domain_of, function_key, read_function

FunctionKey = tuple[str, str, str]
_CALL = """<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
g (float[2,3] x) => (y) { y = local.CustomSoftmax<a = 0>(x) }
<domain: "local", opset_import: ["" : 18]>
CustomSoftmax <a> (p) => (q) { q = LogSoftmax<axis: int = @a>(p) }"""


@node_pass("*", fires=[_CALL])
def inline_functions(b: Site, node: Node) -> list[Value | None] | None:
    """Replace a call of one of the model's own functions by its body. TVM never reads them."""
    function = b.model.functions.get(function_key(node)) if node.schema is None else None
    if function is None:
        return None
    if "functions checked" not in b.memory:
        b.memory["functions checked"] = True
        _check_growth(b.model)
    for entry in function.opset_import:
        if any(domain_of(inner.domain) == domain_of(entry.domain) for inner in function.node):
            b.model.opsets.setdefault(domain_of(entry.domain), entry.version)
    return inline(b, read_function(b.model, function, node.attrs), node.inputs)


def _calls(nodes: Any) -> list[FunctionKey]:
    found = []
    for node in nodes:
        found.append((domain_of(node.domain), node.op_type, node.overload))
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                found += _calls(graph.node)
    return found


def _check_growth(model: Model) -> None:
    """Count the nodes that inlining would make, before it makes any."""
    sizes: dict[FunctionKey, int] = {}

    def size(key: FunctionKey, callers: tuple[FunctionKey, ...]) -> int:
        if key in callers:
            raise ModelError(f"the function {key[1]!r} is recursive, which ONNX does not allow")
        if len(callers) > limits.NESTING:
            raise ModelError(f"functions are nested deeper than the limit of {limits.NESTING}")
        if key in model.functions and key not in sizes:
            inner = _calls(model.functions[key].node)
            sizes[key] = sum(size(call, (*callers, key)) for call in inner)
        return sizes.get(key, 1)

    total = sum(size(function_key(node), ()) - 1 for node in model.graph.walk())
    if total > limits.ADDED_NODES:
        raise ModelError(
            f"inlining the model's functions would add {total:,} nodes, "
            f"past the limit of {limits.ADDED_NODES:,}"
        )


@model_pass("finish", fires=[_CALL])
def drop_unused_functions(editor: Editor, rule: Rule, targets: Targets) -> None:
    """Remove the functions that nothing calls any more."""
    model = editor.model
    if not model.functions:
        return
    todo = [function_key(node) for node in model.graph.walk()]
    todo += [
        c
        for t in model.proto.training_info
        for c in _calls([*t.algorithm.node, *t.initialization.node])
    ]
    called: set[FunctionKey] = set()
    while todo:
        if (key := todo.pop()) in model.functions and key not in called:
            called.add(key)
            todo += _calls(model.functions[key].node)
    for key in [key for key in model.functions if key not in called]:
        del model.functions[key]
        editor.log(rule, f"{key[0]}.{key[1]}")


@node_pass(
    "If",
    fires=[
        """(float[2,n] x) => (y) <int64 zero = {0}, int64 two = {2}> {
          s = Shape(x) d = Gather(s, zero) c = Equal(d, two)
          y = If(c) <then_branch = a () => (p) { p = Relu(x) }, else_branch = b () => (q) { q = Neg(x) }>
        }"""
    ],
    stays=[
        """(float[2] x, bool c) => (y) {
          y = If(c) <then_branch = a () => (p) { p = Relu(x) }, else_branch = b () => (q) { q = Neg(x) }>
        }"""
    ],
)
def inline_decided_if(b: Site, node: Node) -> list[Value | None]:
    """Replace an If whose condition is the same for every input by the branch that it takes."""
    condition = plain(node.x)
    while isinstance(condition, list) and len(condition) == 1:
        condition = condition[0]
    return inline(b, node.attrs["then_branch" if condition else "else_branch"])
