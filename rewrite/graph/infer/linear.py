"""Shapes of matrix products."""

from __future__ import annotations

from onnx_rewrite.graph.dims import Shape
from onnx_rewrite.graph.infer.common import ShapeFunction, broadcast, merged, registrar
from onnx_rewrite.graph.model import Node

SHAPES: dict[str, ShapeFunction] = {}
shape_of = registrar(SHAPES)


@shape_of("MatMul MatMulInteger QLinearMatMul")
def _mat_mul(node: Node) -> Shape:
    a, b = node.x.dims, node.input(3 if node.op == "QLinearMatMul" else 1).dims
    merged(a[-1], b[-2:][0], "the inner dims")
    return (*broadcast([a[:-2], b[:-2]], node), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@shape_of("Gemm")
def _gemm(node: Node) -> Shape:
    a = node.x.dims
    *rows, inner = (*a[:-2], *a[-2:][::-1]) if node.arg("transA") else a
    other, columns = node.input(1).dims[:: -1 if node.arg("transB") else 1]
    merged(inner, other, "the inner dims")
    return (*rows, columns)


def einsum_labels(node: Node) -> tuple[list[list[str]], list[str]]:
    """A label for each axis of each operand, and of the result. Those of an ellipsis are
    numbers."""
    left, arrow, right = node.attrs["equation"].replace(" ", "").replace("...", ".").partition("->")
    terms = left.split(",")
    spreads = [value.rank - len(term) + 1 for term, value in zip(terms, node.operands, strict=True)]

    def labels(term: str, spread: int) -> list[str]:
        before, dot, after = term.partition(".")
        return [*before, *(str(i) for i in range(spread if dot else 0, 0, -1)), *after]

    if not arrow:
        right = "." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    widest = max((n for term, n in zip(terms, spreads, strict=True) if "." in term), default=0)
    return list(map(labels, terms, spreads)), labels(right, widest)


@shape_of("Einsum")
def _einsum(node: Node) -> Shape:
    terms, result = einsum_labels(node)
    sizes: dict[str, list[Shape]] = {}
    for term, value in zip(terms, node.operands, strict=True):
        for label, dim in zip(term, value.dims, strict=True):
            sizes.setdefault(label, []).append((dim,))
    return tuple(dim for label in result for dim in broadcast(sizes.get(label, [])))
