"""Legalise the signature of a node, whatever its op: attributes, outputs and opset."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dtypes, schema, validity
from onnx_rewrite.graph.copying import copy_node
from onnx_rewrite.graph.emit import NeedsOpset
from onnx_rewrite.graph.model import Node, Unknown, Value

_OPTIONAL_OUTPUTS = "Dropout MaxPool LayerNormalization LSTM GRU RNN Unique SoftmaxCrossEntropyLoss"
_OF_FLOAT8 = ("saturate", "round_mode")  # they say nothing of any other result


@node_pass(
    " ".join(validity.LIST_OPERANDS),
    fires=["(float[2,3] x) => (y) <int64 axes = {1}> { y = Unsqueeze(x, axes) }"],
    stays=["(float[2,3] x) => (y) <int64[1] axes = {1}> { y = Unsqueeze(x, axes) }"],
)
def flatten_list_operands(b: Site, node: Node) -> list[Value] | None:
    """Make 1-D the axes, sizes or pads that are given as a scalar, or as a single row."""
    lists = validity.misshapen_lists(node)
    if not lists or any(sum(dim != 1 for dim in value.dims) > 1 for value in lists.values()):
        return None
    return b.remake(node, **{name: b.Reshape(value, [-1]) for name, value in lists.items()})


@node_pass(
    _OPTIONAL_OUTPUTS,
    "legalise",
    fires=["(float[1,1,4,4] x) => (y) { y, unused = MaxPool<kernel_shape = [2, 2]>(x) }"],
)
def drop_unused_outputs(b: Site, node: Node) -> list[Value] | None:
    """Leave out trailing optional outputs that nothing reads, where an importer lacks them."""
    count = max(i + 1 for i, value in enumerate(node.outputs) if value.used or not i)
    if count == len(node.outputs) or not any(f.kind == "outputs" for f in b.defects(node)):
        return None
    return b.add(node.domain, node.op, list(node.inputs), node.attrs, node.schema, count).outputs


@node_pass(
    "*",
    "legalise",
    fires=["opset 19 (float[2] x) => (y) { y = Cast<to = 6, saturate = 1>(x) }"],
)
def drop_default_attributes(b: Site, node: Node) -> list[Value] | None:
    """Leave out an attribute that an importer does not read, where it makes no difference."""
    if node.schema is None or node.subgraphs:
        return None
    for name in (defect.operand for defect in b.defects(node) if defect.kind == "attribute"):
        content = node.attrs[name]
        neutral = 0 if "pad" in name else 1 if name in ("strides", "dilations") else None
        is_neutral = isinstance(content, list) and all(item == neutral for item in content)
        is_moot = name in _OF_FLOAT8 and node.y.dtype in dtypes.PLAIN
        is_idle = content == node.schema.defaults.get(name) or is_neutral or is_moot
        if is_idle and name not in node.schema.required_attributes:
            return b.remake(node, **{name: None})
    return None


@node_pass(
    "Constant",
    "legalise",
    fires=["(int64[2] x) => (y) { c = Constant<value_ints = [1, 2]>() y = Add(x, c) }"],
)
def respell_constant(b: Site, node: Node) -> Value | None:
    """Give a Constant its contents as a dense `value`, the one attribute that the importers
    read."""
    tensor = node.y.const
    if tensor is None or "value" in node.attrs:
        return None
    return b.const(tensor if tensor.sparse is None else tensor.numpy())


@node_pass(
    "*",
    "legalise",
    fires=["opset 11 (float[n,3] x) => (y) { y = Unsqueeze<axes = [1]>(x) }"],
)
def use_later_version(b: Site, node: Node) -> None:
    """Raise the opset where an importer gets a later version of the op right."""
    if node.schema is None or node.domain or node.subgraphs:
        return
    model, defects = b.model, b.defects(node)
    current, newest = model.opset, schema.newest_opsets()[""]
    for opset in (each for each in (13, 18, 19, 20) if current < each <= newest):
        if schema.find("", node.op, opset) is node.schema:
            continue
        model.opsets[""], trial = opset, Site(node, b.targets, b.memory)
        try:
            with trial.active():
                copy_node(trial, node, node.inputs)
            left = [defect for made in trial.nodes for defect in trial.defects(made)]
        except (Unknown, NeedsOpset):
            continue
        finally:
            model.opsets[""] = current
        is_outdated = any(defect.kind in ("version", "missing") for defect in defects)
        is_taken = not any(defect.kind in ("version", "missing") for defect in left)
        if len(left) < len(defects) or (is_outdated and is_taken):
            raise NeedsOpset(opset)
