"""Reductions whose axes are an input of the model."""

import numpy as np
import pytest
from support import assert_right_in_tvm, assert_same_answers, parse

from onnx_rewrite import rewrite

OPS = "Sum Mean Prod Max Min L1 L2 SumSquare LogSum LogSumExp".split()  # noqa: SIM905
AXES = {"k": [[], [1], [2, 0]], 1: [[0], [1], [-1]], 2: [[0, 2], [-1, 1], [1, 0]], 3: [[2, 0, 1]]}


def case(op, count, attrs, dims="2,3,4", dtype="float"):
    model = parse(f"""({dtype}[{dims}] x, int64[{count}] a) => (y) {{
      y = Reduce{op}<{attrs}>(x, a) }}""")
    x = np.random.default_rng(0).uniform(1, 3, (2, 3, 4)).astype(dtype.replace("float", "f"))
    return model, [{"x": x, "a": np.array(axes, "int64")} for axes in AXES[count]]


@pytest.mark.parametrize("keeps", [0, 1])
@pytest.mark.parametrize("op", OPS)
def test_each_reduction(op, keeps):
    for count, dtype in [(1, "int32"), (2, "float"), (3, "float"), ("k", "float")][: 3 + keeps]:
        # onnxruntime truncates each term of an integer LogSumExp.
        dtype = "float" if op == "LogSumExp" else dtype
        model, feeds = case(op, count, f"keepdims = {keeps}", dtype=dtype)
        result = rewrite(model)
        assert not result.blockers
        assert_same_answers(model, result.model, feeds)


@pytest.mark.parametrize(
    ("count", "keeps", "dims"), [(1, 1, "2,3,4"), (2, 0, "n,3,4"), ("k", 1, "2,3,4")]
)
@pytest.mark.sampled(one_in=2)
def test_in_tvm(tvm, count, keeps, dims):
    model, feeds = case("Mean", count, f"keepdims = {keeps}", dims)
    assert_right_in_tvm(tvm, rewrite(model), model, feeds)


def test_no_axes_can_mean_no_reduction():
    model, feeds = case("Sum", "k", "noop_with_empty_axes = 1")
    assert_same_answers(model, rewrite(model).model, feeds)


def test_an_empty_axis_is_reduced_to_the_neutral_element():
    model, feeds = case("Prod", 1, "keepdims = 0", "n,3,4")
    feeds = [each | {"x": each["x"][:0]} for each in feeds]
    assert_same_answers(model, rewrite(model).model, feeds)
