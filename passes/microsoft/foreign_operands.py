"""Read a node that has no schema, and decline whatever a lowering does not know of."""

from __future__ import annotations

from typing import Any

from onnx_rewrite.graph.model import Node, Unknown, Value
from onnx_rewrite.graph.reader import function_key


def attributes(node: Node, **defaults: Any) -> dict[str, Any]:
    """The node's attributes over the defaults, whose names and types are all that it may have."""
    if function_key(node) in node.graph.model.functions:
        raise Unknown("it has a body, which is its meaning")
    for name, content in node.attrs.items():
        if name not in defaults:
            raise Unknown(f"the attribute {name} is not handled")
        is_numbers = not isinstance(content, list) or set(map(type, content)) <= {int, float}
        if type(content) is not type(defaults[name]) or not is_numbers:
            raise Unknown(f"the attribute {name} has the wrong type")
    return defaults | node.attrs


def at_default(node: Node, **defaults: Any) -> dict[str, Any]:
    """For `attributes`: those that are handled only where they change nothing."""
    for name, default in defaults.items():
        if node.attrs.get(name, default) != default:
            raise Unknown(f"the attribute {name} is not handled")
    return defaults


def required(node: Node, count: int, optional: int = 0) -> list[Value]:
    """The first inputs, which must be there. No more than `optional` others may follow."""
    if any(node.inputs[count + optional :]):
        raise Unknown(f"inputs past the first {count + optional} are not handled")
    if untyped := [value for value in node.operands if not value.dtype or value.shape is None]:
        raise Unknown(f"the type of {untyped[0].name!r} is not known")
    return [node.input(i) for i in range(count)]
