"""The algebra of dims must agree with arithmetic at every size, 0 included."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_rewrite.graph import dims

N, M = dims.symbol("n"), dims.symbol("m")
OPERATIONS = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "mul": (operator.mul, operator.mul),
    "min": (dims.minimum, min),
    "max": (dims.maximum, max),
    "div": (dims.floor_div, operator.floordiv),
}
trees = st.recursive(
    st.sampled_from(["n", "m"]) | st.integers(-4, 6),
    lambda inner: (
        st.tuples(st.sampled_from(["add", "sub", "mul", "min", "max"]), inner, inner)
        | st.tuples(st.just("div"), inner, st.integers(1, 4))
    ),
    max_leaves=7,
)
SIZES = [{"n": n, "m": m} for n in (0, 1, 2, 3, 7, 12) for m in (0, 1, 2, 5)]


def compute(tree, leaves, side):
    if isinstance(tree, tuple):
        name, *operands = tree
        return OPERATIONS[name][side](*(compute(operand, leaves, side) for operand in operands))
    return leaves.get(tree, tree)


def value_of(dim, sizes):
    if isinstance(dim, int):
        return dim
    total = 0
    for monomial, factor in dim.terms:
        for atom in monomial:
            args = [value_of(arg, sizes) for arg in atom.args]
            factor *= OPERATIONS[atom.kind][1](*args) if args else sizes[atom.name]
        total += factor
    return total


@settings(max_examples=400)
@given(trees)
def test_simplifying_keeps_the_value_and_claims_are_true(tree):
    dim = compute(tree, {"n": N, "m": M}, 0)
    values = [compute(tree, sizes, 1) for sizes in SIZES]
    assert [value_of(dim, sizes) for sizes in SIZES] == values
    assert not dims.nonnegative(dim) or min(values) >= 0
    assert dims.same(dim, 1) is not False or 1 not in values
    assert dims.same(dim, 1) is not True or set(values) == {1}


def test_equal_sizes_reached_in_different_ways_are_one_dim():
    assert N - dims.minimum(N, 1) == dims.maximum(N - 1, 0)
    assert ((N + 1) // 2 + 1) // 2 == (N + 3) // 4
    assert (N * (M + 2) * 64) // (N * 8) == 8 * M + 16


def test_unrelated_dims_are_neither_equal_nor_different():
    assert dims.same(N, M) is None
    assert dims.broadcast(N, M) not in (N, M)
    assert dims.minimum(N, 5) not in (N, 5)
