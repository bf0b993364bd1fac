"""A small model as a few lines of text, the same under every version of onnx."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from onnx_rewrite.graph import dtypes
from onnx_rewrite.graph.model import Graph, Model, Node, Value
from onnx_rewrite.graph.tensor import Tensor

_MOST_ELEMENTS = 6


def lines(model: Model, own_names: set[str]) -> list[str]:
    """Constants stand where they are read. Values that are not in `own_names` are numbered."""
    short: dict[Value, str] = {}

    def name(value: Value | None) -> str:
        if value is None or not value.name:
            return "_"
        if value.name in own_names:
            return value.name
        return short.setdefault(value, f"t{len(short) + 1}")

    def operand(value: Value | None) -> str:
        return _tensor(value.const) if value and value.const else name(value)

    def body(graph: Graph, indent: str) -> Iterator[str]:
        for node in (node for node in graph if node.kind != "Constant" or node.y.is_output):
            words = ", ".join([*map(operand, node.inputs), *_attributes(node)])
            yield f"{indent}{', '.join(map(name, node.outputs))} = {node.kind}({words})"
            for key, inner in node.attrs.items():
                if isinstance(inner, Graph):
                    ends = (", ".join(map(name, each)) for each in (inner.inputs, inner.outputs))
                    yield "{}  {} ({}) => ({}):".format(indent, key, *ends)
                    yield from body(inner, f"{indent}    ")

    inputs = ", ".join(map(_input, model.graph.inputs))
    return [f"opset {model.opset}: {inputs}", *body(model.graph, "")]


def _input(value: Value) -> str:
    slots = value.info.type.tensor_type.shape.dim if value.info else ()
    dims = (str(s.dim_value) if s.HasField("dim_value") else s.dim_param or "?" for s in slots)
    return f"{value.dtype}[{','.join(dims)}] {value.name}"


def _attributes(node: Node) -> list[str]:
    plain = (
        (key, content) for key, content in node.attrs.items() if not isinstance(content, Graph)
    )
    return [f"{key}={_plain(content)}" for key, content in plain]


def _tensor(tensor: Tensor) -> str:
    if tensor.size > _MOST_ELEMENTS or tensor.dtype not in dtypes.PLAIN:
        return repr(tensor).replace(" ", "")
    return _plain(tensor.numpy().tolist())


def _plain(content: Any) -> str:
    if isinstance(content, Tensor):
        return _tensor(content)
    if isinstance(content, list):
        rest = ["..."] * (len(content) > 2 * _MOST_ELEMENTS)
        return f"[{', '.join([*map(_plain, content[: 2 * _MOST_ELEMENTS]), *rest])}]"
    if isinstance(content, float):
        return f"{content:.4g}"
    return repr(content) if isinstance(content, int | str) else "..."
