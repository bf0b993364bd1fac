"""Einsum as transposes, sums and matrix products."""

from __future__ import annotations

from onnx_rewrite.engine.rule import Site, node_pass
from onnx_rewrite.graph import dims
from onnx_rewrite.graph.infer.linear import einsum_labels
from onnx_rewrite.graph.model import Node, Value

Term = tuple[Value, list[str]]


@node_pass(
    "Einsum",
    "legalise",
    "close",
    fires=[
        '(float[n,2,3] x, float[3,4] w) => (y) { y = Einsum<equation = "...ij,jk->...ki">(x, w) }',
        '(float[n,n] x) => (y) { y = Einsum<equation = "ii->i">(x) }',
    ],
)
def einsum_by_matmul(b: Site, node: Node) -> Value:
    """Contract the operands pair by pair with MatMul, where an importer's einsum fails."""
    labels, result = einsum_labels(node)
    terms = [_diagonals(b, term) for term in zip(node.operands, labels, strict=True)]
    while len(terms) > 1:
        left, right, *terms = terms
        later = {*result, *(label for _, names in terms for label in names)}
        left, right = _summed(b, left, later | {*right[1]}), _summed(b, right, later | {*left[1]})
        terms.insert(0, _contracted(b, left, right, later))
    return _arranged(b, _summed(b, terms[0], set(result)), result)


def _arranged(b: Site, term: Term, order: list[str]) -> Value:
    return b.transpose(term[0], [term[1].index(label) for label in order])


def _diagonals(b: Site, term: Term) -> Term:
    x, names = term
    for label in dict.fromkeys(names):
        while names.count(label) > 1:
            pair = [i for i, name in enumerate(names) if name == label][:2]
            others = [i for i in range(x.rank) if i not in pair]
            moved, size = b.transpose(x, others + pair), x.dims[pair[0]]
            flat = b.reshape(moved, [*moved.dims[:-2], size * moved.dims[-1]])
            x = b.Gather(flat, b.ramp(size) * (size + 1), axis=len(others))
            names = [*(names[i] for i in others), label]
    return x, names


def _summed(b: Site, term: Term, kept: set[str]) -> Term:
    x, names = term
    axes = [i for i, name in enumerate(names) if name not in kept]
    return (b.ReduceSum(x, axes=axes, keepdims=0) if axes else x), [n for n in names if n in kept]


def _contracted(b: Site, left: Term, right: Term, kept: set[str]) -> Term:
    shared = [label for label in left[1] if label in right[1]]
    batch, inner = [n for n in shared if n in kept], [n for n in shared if n not in kept]
    rows, columns = ([n for n in names if n not in shared] for _, names in (left, right))
    p, q = _arranged(b, left, batch + rows + inner), _arranged(b, right, batch + inner + columns)
    row_dims, inner_dims = p.dims[len(batch) : len(batch + rows)], p.dims[len(batch + rows) :]
    column_dims, count = q.dims[len(batch + inner) :], len(batch)
    if not inner or inner_dims != q.dims[count : count + len(inner)]:  # they broadcast
        p = b.reshape(p, [*p.dims, *[1] * len(columns)])
        product = p * b.reshape(q, [*q.dims[:count], *[1] * len(rows), *q.dims[count:]])
        return _summed(b, (product, batch + rows + inner + columns), {*batch, *rows, *columns})
    p = b.reshape(p, [*p.dims[:count], dims.product(row_dims), dims.product(inner_dims)])
    q = b.reshape(q, [*q.dims[:count], dims.product(inner_dims), dims.product(column_dims)])
    product = p @ q
    return b.reshape(
        product, [*product.dims[:count], *row_dims, *column_dims]
    ), batch + rows + columns
