"""The work of a rewrite grows with the model and no faster. It is counted in lines run."""

import sys

import pytest
from support import assert_same_answers, parse

from onnx_rewrite import rewrite


def names(stem, count):
    return ", ".join(f"{stem}{i}" for i in range(count))


def concat_of_distinct_dims(count, axis=0):
    inputs = ", ".join(f"float[d{i},2] x{i}" for i in range(count))
    return f"({inputs}) => (y) {{ c = Concat<axis = {axis}>({names('x', count)}) y = Neg(c) }}"


def concat_across_distinct_dims(count):
    return concat_of_distinct_dims(count, axis=1)


def split_of_dynamic_dim(count):
    parts = names("y", count)
    return f"(float[n,2] x) => ({parts}) {{ {parts} = Split<num_outputs = {count}>(x) }}"


def split_and_join(count):
    copies = " ".join(f"z{i} = Identity(y{i})" for i in range(count))
    return f"""(float[{2 * count - 1}] x) => (y) {{
        {names("y", count)} = Split<num_outputs = {count}>(x) {copies}
        y = Concat<axis = 0>({names("z", count)}) }}"""


def arithmetic(count, steps="Mul:three Add:one Div:two", end="y = ConstantOfShape(d)"):
    steps = [step.split(":") for step in steps.split()]
    chain = " ".join(
        f"d{i + 1} = {steps[i % len(steps)][0]}(d{i}, {steps[i % len(steps)][1]})"
        for i in range(count)
    )
    return f"""(float[n,m] x) => (y) <int64[1] zero = {{0}}, int64[1] one = {{1}},
        int64[1] two = {{2}}, int64[1] three = {{3}}, int64 from = {{0}}, int64 by = {{1}}> {{
        s = Shape(x) d0 = Gather(s, zero) m = Gather(s, one) {chain}
        d = Identity(d{count}) {end} }}"""


def lines_run(source):
    model, count = parse(source), 0

    def trace(frame, event, arg):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        result = rewrite(model)
    finally:
        sys.settrace(before)
    assert result.blockers == []
    return count


@pytest.mark.parametrize(
    ("write", "size"),
    [
        (concat_of_distinct_dims, 50),
        (concat_across_distinct_dims, 34),
        (split_of_dynamic_dim, 8),
        (split_and_join, 80),  # past the size up to which constants become nodes
        (arithmetic, 60),
    ],
)
def test_each_further_part_costs_the_same(write, size):
    rewrite(parse(write(size)))  # rules are compiled as they are first met
    small, middle, large = (lines_run(write(size * times)) for times in (1, 2, 3))
    assert large - middle < 1.01 * (middle - small)


def test_a_concat_of_thousands_is_within_the_limits_of_a_condition():
    assert rewrite(parse(concat_of_distinct_dims(4000)), target="relax").blockers == []


@pytest.mark.parametrize(
    ("count", "steps", "end"),
    [
        (1000, "Mul:three Add:one Div:two", "y = ConstantOfShape(d)"),
        (150, "Mul:m Div:two", "t = Slice(x, zero, d) y = Neg(t)"),
        (24, "Mul:d0 Sub:two", "k = Squeeze(d) r = Range(from, k, by) y = Gather(x, r)"),
        (12, "Sub:m Max:one", "p = Concat<axis = 0>(d, d) y, z = Split(x, p)"),
        (48, "Add:two Sub:one Max:three Mul:m", "p = Concat<axis = 0>(d, d) y, z = Split(x, p)"),
    ],
)
def test_a_dim_too_intricate_to_follow_counts_as_data(count, steps, end):
    assert rewrite(parse(arithmetic(count, steps, end)), target="relax").blockers == []


def test_such_a_dim_keeps_its_size():
    model = parse(
        arithmetic(60, "Mul:three Add:m Div:three Max:one", "k = Squeeze(d) y = Range(from, k, by)")
    )
    assert_same_answers(model, rewrite(model).model)


@pytest.mark.parametrize("target", ["tvm", "relax-0.26"])
@pytest.mark.parametrize(
    ("op", "index"), [("Gather", -700), ("Gather", 3), ("GatherElements", -700)]
)
def test_a_constant_index_out_of_range_is_named(target, op, index):
    model = parse(f"(float[3] x) => (y) <int64[1] i = {{{index}}}> {{ y = {op}(x, i) }}")
    (blocker,) = rewrite(model, target=target).blockers
    assert blocker.reason == f"it cannot run: the index {index} is out of range for a dim of 3"
