"""onnxsim as a pass."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import redirect_stdout

from onnx_rewrite.base.errors import RuleError, UsageError
from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule, model_pass
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.protos import GraphProto, ModelProto, NodeProto


@model_pass(
    "prepare",
    "close",
    fires=[
        """(float[n,2] x) => (y) <float[2,2] w = {1, 2, 3, 4}, float[2] b = {5, 6}> {
          t = Transpose(w) p = MatMul(x, t) y = Add(p, b)
        }"""
    ],
    stays=["(float[n,2] x) => (y) { y = Relu(x) }"],
)
def run_onnxsim(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Simplify the model with onnxsim, ahead of our own rules, which then legalise whatever it
    made that the target gets wrong. It holds the weights in memory several times over."""
    from onnx_rewrite.engine.outside import run_tool

    run_tool(editor, rule, targets, lambda model, _: _simplified(model))


def _simplified(model: ModelProto) -> ModelProto:
    try:
        import onnxsim
    except ImportError as error:
        raise UsageError(f"the rule set onnxsim needs `pip install onnxsim` ({error})") from None
    names = {node.name for node in _nodes(model.graph)}
    try:
        with redirect_stdout(io.StringIO()):
            # Whether a weight that is also an input may be frozen is for our own rule to say.
            simplified: ModelProto = onnxsim.simplify(
                model, mutable_initializer=True, tensor_size_threshold="1MB"
            )[0]
    except MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise RuleError(f"onnxsim failed on the model; leave it out of --rules: {cause}") from error
    for node in _nodes(simplified.graph):
        if node.name not in names:  # it names every node, which would trace them all as changed
            node.ClearField("name")
    return simplified


def _nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)
