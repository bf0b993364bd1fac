"""What a node is, apart from where it is. Layers repeat, so answers are cached by this."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from onnx_rewrite.graph.model import Node, Value
from onnx_rewrite.graph.tensor import Tensor


def attributes(node: Node) -> Hashable:
    return (
        frozenset([(name, _frozen(item)) for name, item in node.attrs.items()])
        if node.attrs
        else ()
    )


def _frozen(content: Any) -> Hashable:
    if type(content) is int or type(content) is str:
        return content
    if isinstance(content, list):
        return tuple(map(_frozen, content))
    return content.key if isinstance(content, Tensor) else repr(content)  # tells 0.0 from -0.0


def of_value(value: Value | None, with_weights: bool) -> Hashable:
    if value is None:
        return None
    const, sym = value.const, value.sym
    if const is not None:
        return const.key if with_weights else (const.dtype, const.shape)
    contents = sym is not None and tuple(sym.flat)
    return value.dtype, value.shape, contents


def of_node(node: Node, with_weights: bool) -> tuple[Hashable, ...]:
    """Without weights, a constant counts by its type alone."""
    inputs = tuple([of_value(value, with_weights) for value in node.inputs])
    return node.kind, node.schema, attributes(node), inputs, len(node.outputs)
