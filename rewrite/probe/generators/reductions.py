"""Reductions, softmaxes and matrix products."""

from __future__ import annotations

from onnx_rewrite.graph.infer.tensors import REDUCTIONS
from onnx_rewrite.probe.sketch import Sketch, generates


@generates(REDUCTIONS, cases=14)
def reduce(s: Sketch) -> None:
    shape, dtype = s.shape(0 if s.chance(0.1) else 1), s.dtype(usual=0.6)
    axes = s.maybe(s.axes(len(shape))) or s.maybe(s.axes(len(shape)))
    x = s.input(shape, dtype, 1 if "Log" in s.op else -2, 2)
    s.node(x, axes=axes or None, keepdims=s.maybe(0, 0, 1), noop_with_empty_axes=s.maybe(0, 0, 1))


@generates("ArgMax ArgMin", cases=12)
def arg_reduce(s: Sketch) -> None:
    shape = s.shape(1)
    x = s.feed(s.array(shape, "int32", 0, 2).astype(s.dtype()))  # with ties
    s.node(
        x, axis=s.maybe(s.axis(len(shape))), keepdims=s.maybe(0, 1), select_last_index=s.maybe(0, 1)
    )


@generates("Softmax LogSoftmax Hardmax", cases=14)
def softmax(s: Sketch) -> None:
    shape, dtype = s.shape(2), s.dtype(usual=0.7)
    spread = s.pick(3, 200) if dtype == "float32" else 3
    s.node(
        s.input(shape, dtype, -spread, spread), axis=s.maybe(s.axis(len(shape)), s.axis(len(shape)))
    )


@generates("MatMul", cases=40)
def mat_mul(s: Sketch) -> None:
    dtype, batch, is_weight = s.dtype(usual=0.7), s.shape(0, 2), s.chance(0.4)
    rows, inner, columns = s.dim(), *(s.between(1, 4) if is_weight else s.dim() for _ in range(2))
    left, right = ([s.pick(d, d, 1) for d in batch[s.pick(0, 0, 1) :]] for _ in range(2))
    a = [inner] if s.chance(0.12) else [*left, rows, inner]
    b = [inner] if s.chance(0.12) else [*([] if is_weight else right), inner, columns]
    s.node(s.input(a, dtype), s.const(s.array(b, dtype)) if is_weight else s.input(b, dtype))


@generates("Gemm", cases=24)
def gemm(s: Sketch) -> None:
    dtype, rows, inner, columns = s.dtype(usual=0.7), s.dim(), s.between(1, 4), s.between(1, 4)
    flip_a, flip_b = s.maybe(0, 1, 1), s.maybe(0, 1, 1)
    a = s.input([inner, rows] if flip_a else [rows, inner], dtype)
    b = s.weight([columns, inner] if flip_b else [inner, columns], dtype)
    bias = s.pick([], [1], [columns], [1, columns], [rows, 1], [rows, columns])
    c = s.input(bias, dtype) if s.opset < 11 or s.chance(0.7) else None
    s.node(
        a, b, c, transA=flip_a, transB=flip_b, alpha=s.maybe(2.0, 1.0), beta=s.maybe(3.0, 0.0, 1.0)
    )


_EQUATIONS = (
    "ij,jk->ik", "bij,bjk->bik", "bhqd,bhkd->bhqk", "ij->ji", "ij->i", "ij->", "ii->i", "ii",
    "i,i", "i,j->ij", "ij,ij->ij", "ij,jk", "ba", "...ij,...jk->...ik", "...ij,jk->...ik",
    "i...->...", "ij,jk,kl->il", "bi, ijk, bj -> bk", "...ii->...i", ",i->i", "Ab,bc->Ac",
    "...i,...i",
)  # fmt: skip


@generates("Einsum", cases=36)
def einsum(s: Sketch) -> None:
    equation, dtype = s.pick(*_EQUATIONS), s.dtype(usual=0.8)
    sizes = {letter: [s.dim(2, 3)] for letter in "Aabcdhijklq"} | {".": s.shape(0, 2)}
    terms = equation.replace(" ", "").replace("...", ".").partition("->")[0].split(",")
    shapes = [[dim for letter in term for dim in sizes[letter]] for term in terms]
    if len(shapes) == 2 and shapes[1] and s.chance(0.2):
        shapes[1][0] = 1
    s.node(*(s.input(shape, dtype) for shape in shapes), equation=equation)
