"""Compute and store each thing once."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable

from onnx_rewrite.engine.legality import Legality
from onnx_rewrite.engine.rule import Rule, Site, model_pass, node_pass
from onnx_rewrite.graph import checks, schema, signature
from onnx_rewrite.graph.analysis import facts_of
from onnx_rewrite.graph.editor import Editor, can_be_output
from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.tensor import SMALL_BYTES, Tensor
from onnx_rewrite.targets.relax.symbolic import symbolic
from onnx_rewrite.targets.relay import fusion

_UNMERGEABLE = schema.RANDOM_OPS | {"Dropout", "Constant", "Identity"}


@node_pass(
    "*",
    "simplify",
    fires=[
        "(float[2] x) => (y) { a = Tanh(x) b = Tanh(x) y = Mul(a, b) }",
        "(float[n] x) => (y) { t = Tanh(x) a = Shape(x) b = Shape(t) y = Concat<axis = 0>(a, b) }",
    ],
    stays=[
        "(float[2] x) => (y) { a = RandomUniformLike(x) b = RandomUniformLike(x) y = Sub(a, b) }"
    ],
)
def merge_duplicate_nodes(b: Site, node: Node) -> list[Value] | None:
    """Reuse an earlier node that does the same to the same operands, or gives the same dims."""
    if node.schema is None or node.subgraphs or node.op in _UNMERGEABLE:
        return None
    key = _key(node)
    twin: Node | None = b.memory.get(key)
    if twin is not None and twin is not node and not twin.removed and _key(twin) == key:
        if twin.passed != b.model.sweep:  # it comes later, and will merge into this one
            twin.pending = 1
        elif all(map(_can_stand_in, twin.outputs, node.outputs)):
            return twin.outputs
        else:
            return None
    b.memory[key] = node
    return None


def _can_stand_in(new: Value, old: Value) -> bool:
    if old.is_output:
        return can_be_output(new, old.graph) and not symbolic(new)
    return bool(new.name) or not old.used


def _key(node: Node) -> Hashable:
    y = node.y
    if y.sym is not None and len(node.outputs) == 1 and node.op != "ReduceSum":  # may end a fusion
        contents = tuple(y.sym.flat)
        if not any(item is None for item in contents) and not checks.reads_sizes_as_given(node):
            return node.graph, y.dtype, y.shape, facts_of(y), contents
    inputs = tuple([value.const.key if value and value.const else value for value in node.inputs])
    return node.graph, node.kind, inputs, signature.attributes(node), len(node.outputs)


@model_pass(
    "tidy",
    fires=[
        "(float[2] x) => (y) <float[2] a = {1, 2}, float[2] b = {1, 2}> "
        "{ p = Mul(x, a) y = Sub(p, b) }"
    ],
)
def merge_duplicate_weights(editor: Editor, rule: Rule, targets: Legality) -> None:
    """Keep one of equal constants. Big ones are read only if their first bytes are equal too."""
    for graph in editor.model.graph.graphs():
        # In the order in which they are defined, so that the one kept is there for every reader.
        values = [*graph.initializers, *(node.y for node in graph if node.kind == "Constant")]
        groups = [[(v, v.const) for v in values if v.const and _is_mergeable(v, v.const)]]
        for key in (lambda t: (t.dtype, t.shape), lambda t: t.head(SMALL_BYTES), _digest):
            groups = [part for group in groups for part in _partition(group, key)]
        for (kept, _), *others in groups:
            for value, _ in others:
                editor.merge(value, kept, rule)


def _is_mergeable(value: Value, tensor: Tensor) -> bool:
    is_plain = tensor.dtype != "string" and tensor.sparse is None and not tensor.documented
    # Relay's VM broadcasts a scalar to dynamic dims only if no other node reads it.
    if not tensor.shape and fusion.meets_dynamic_dims(value):
        return False
    return is_plain and bool(value.uses) and not value.is_output


def _partition(
    group: Iterable[tuple[Value, Tensor]], key: Callable[[Tensor], Hashable]
) -> list[list[tuple[Value, Tensor]]]:
    parts: dict[Hashable, list[tuple[Value, Tensor]]] = {}
    for value, tensor in group:
        parts.setdefault(key(tensor), []).append((value, tensor))
    return [part for part in parts.values() if len(part) > 1]


def _digest(tensor: Tensor) -> bytes:
    digest = hashlib.sha256()
    for chunk in tensor.chunks() if tensor.nbytes > SMALL_BYTES else ():
        digest.update(chunk)
    return digest.digest()
