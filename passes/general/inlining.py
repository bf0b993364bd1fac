"""Put the bodies of functions and of decided branches in the place of their nodes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from onnx_rewrite.base import limits
from onnx_rewrite.base.errors import ModelError
from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule, Site, model_pass, node_pass
from onnx_rewrite.graph.copying import inline
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.header import domain_of
from onnx_rewrite.graph.model import Model, Node, Value, plain
from onnx_rewrite.graph.reader import function_key, read_function

FunctionKey = tuple[str, str, str]
_CALL = """<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
g (float[2,3] x) => (y) { y = local.CustomSoftmax<a = 0>(x) }
<domain: "local", opset_import: ["" : 18]>
CustomSoftmax <a> (p) => (q) { q = LogSoftmax<axis: int = @a>(p) }"""


@node_pass("*", fires=[_CALL], may_match=lambda node: node.schema is None)
def inline_functions(b: Site, node: Node) -> list[Value | None] | None:
    """Replace a call of one of the model's own functions by its body. TVM never reads them."""
    function = b.model.functions.get(function_key(node)) if node.schema is None else None
    if function is None:
        return None
    if "functions checked" not in b.memory:
        b.memory["functions checked"] = True
        _check_growth(b.model)
    if len(node.inputs) > len(function.input) or len(node.outputs) > len(function.output):
        raise ModelError(
            f"node {node.label!r} has more inputs or outputs than the function {node.op!r}"
        )
    used = {domain for domain, _, _ in _calls(function.node)}
    for entry in function.opset_import:
        if domain_of(entry.domain) in used:
            b.model.opsets.setdefault(domain_of(entry.domain), entry.version)
    return inline(b, read_function(b.model, function, node.attrs), node.inputs)


def _calls(nodes: Any) -> list[FunctionKey]:
    return [key for key, _ in _nested_calls(nodes)]


def _nested_calls(nodes: Any) -> Iterator[tuple[FunctionKey, int]]:
    """What each node calls, and how many subgraphs lie around it."""
    todo = [(node, 0) for node in nodes]
    while todo:
        node, depth = todo.pop()
        yield (domain_of(node.domain), node.op_type, node.overload), depth
        graphs = (graph for a in node.attribute for graph in (a.g, *a.graphs))
        todo += [(inner, depth + 1) for graph in graphs for inner in graph.node]


class _Cost(NamedTuple):
    """Of a call, once it and all that it calls are inlined."""

    nodes: int = 0
    nbytes: int = 0
    calls: int = 0  # functions within functions
    depth: int = 0  # subgraphs within subgraphs


def _check_growth(model: Model) -> None:
    """Count what inlining would make, before it makes any of it."""
    costs: dict[FunctionKey, _Cost] = {}

    def total(calls: list[tuple[FunctionKey, int]], callers: tuple[FunctionKey, ...]) -> _Cost:
        inner = [(cost(key, callers), depth) for key, depth in calls]
        return _Cost(
            sum(part.nodes for part, _ in inner),
            sum(part.nbytes for part, _ in inner),
            max((part.calls for part, _ in inner), default=0),
            max((part.depth + depth for part, depth in inner), default=0),
        )

    def cost(key: FunctionKey, callers: tuple[FunctionKey, ...]) -> _Cost:
        if (function := model.functions.get(key)) is None:
            return _Cost()
        if key in callers:
            raise ModelError(f"the function {key[1]!r} is recursive, which ONNX does not allow")
        if len(callers) + costs.get(key, _Cost(calls=1)).calls > limits.NESTING:
            raise ModelError(f"functions are nested deeper than the limit of {limits.NESTING}")
        if key not in costs:
            calls = list(_nested_calls(function.node))
            nodes, nbytes, levels, depth = total(calls, (*callers, key))
            costs[key] = _Cost(nodes + len(calls), nbytes + function.ByteSize(), levels + 1, depth)
        return costs[key]

    whole = total([(function_key(n), _depth(n)) for n in model.graph.walk() if not n.schema], ())
    for amount, limit, problem in (
        (whole.nodes, limits.ADDED_NODES, "add {:,} nodes"),
        (whole.nbytes, limits.INLINED_BYTES, "add {:,} bytes"),
        (whole.depth, limits.NESTING, "nest subgraphs {} deep"),
    ):
        if amount > limit:
            raise ModelError(
                f"inlining the model's functions would {problem.format(amount)}, "
                f"past the limit of {limit:,}"
            )


def _depth(node: Node) -> int:
    return 1 + _depth(node.graph.owner) if node.graph.owner else 0


@model_pass("finish", fires=[_CALL])
def drop_unused_functions(editor: Editor, rule: Rule, targets: Legality) -> None:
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
          y = If(c) <then_branch = a () => (p) { p = Relu(x) },
                     else_branch = b () => (q) { q = Neg(x) }>
        }"""
    ],
    stays=[
        """(float[2] x, bool c) => (y) {
          y = If(c) <then_branch = a () => (p) { p = Relu(x) },
                     else_branch = b () => (q) { q = Neg(x) }>
        }"""
    ],
)
def inline_decided_if(b: Site, node: Node) -> list[Value | None]:
    """Replace an If whose condition is the same for every input by the branch that it takes."""
    condition = plain(node.x)
    while isinstance(condition, list) and len(condition) == 1:
        condition = condition[0]
    return inline(b, node.attrs["then_branch" if condition else "else_branch"])
