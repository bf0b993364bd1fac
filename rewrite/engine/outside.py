"""Run a tool that works on protos, such as GraphSurgeon or onnxsim, as a traced pass."""

from __future__ import annotations

from collections.abc import Callable

from onnx_rewrite.base.errors import ModelError, RuleError
from onnx_rewrite.engine.driver import Driver
from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule
from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.dims import Expr
from onnx_rewrite.graph.editor import Editor
from onnx_rewrite.graph.model import Model, Value
from onnx_rewrite.graph.protos import ModelProto, ValueInfoProto
from onnx_rewrite.graph.reader import read_model
from onnx_rewrite.graph.skeleton import Shelf
from onnx_rewrite.graph.transplant import transplant
from onnx_rewrite.graph.writer import write_model

Tool = Callable[[ModelProto, Shelf], ModelProto]  # it may leave big weights on the shelf


def run_tool(editor: Editor, rule: Rule, targets: Legality, tool: Tool) -> None:
    model, shelf = editor.model, Shelf()
    retype(editor, targets)
    was_valid = not any(node.error for node in model.graph.walk())
    before = {value.name: value.dtype for value in model.graph.outputs}
    proto = tool(_truthful_proto(model), shelf)
    try:
        transplant(editor, read_model(proto, shelf.locate), rule)
        retype(editor, targets)
        for node in (node for node in model.graph.walk() if node.error and was_valid):
            raise ModelError(f"{node.kind} {node.label!r} cannot run: {node.error}")
        for value in model.graph.outputs if rule.exactness != "requested" else ():
            if value.dtype and before[value.name] not in ("", value.dtype):
                raise ModelError(f"{value.name!r} is now {value.dtype}, not {before[value.name]}")
    except ModelError as error:
        raise RuleError(f"the pass {rule.name!r} broke the model: {error}") from None


def retype(editor: Editor, targets: Legality) -> None:
    """Infer the types for a pass that runs ahead of the sweeps, and leave those all their work."""
    Driver(editor, (), targets).run(None)
    for node in editor.model.graph.walk():
        node.stale = True


def _truthful_proto(model: Model) -> ModelProto:
    """With the types that we inferred in place of those declared, which the tools would believe."""
    proto = write_model(model)
    graph = proto.graph
    del graph.value_info[:]
    for value in (value for node in model.graph for value in node.outputs):
        if value.name and not value.is_output and value.dtype in dtypes.CODES:
            _describe(value, graph.value_info.add(name=value.name))
    ports = zip(
        (*model.graph.inputs, *model.graph.outputs), (*graph.input, *graph.output), strict=True
    )
    for value, info in ports:
        if value.dtype in dtypes.CODES and value.shape is not None:
            _describe(value, info)
    return proto


def _describe(value: Value, info: ValueInfoProto) -> None:
    described = info.type.tensor_type
    described.Clear()
    described.elem_type = dtypes.CODES[value.dtype]
    if value.shape is not None:
        described.shape.SetInParent()
    for dim in value.shape or ():
        slot = described.shape.dim.add()
        if not isinstance(dim, Expr):
            slot.dim_value = dim
        elif dim.atom and dim.atom.name:
            slot.dim_param = dim.atom.name
