"""Ops that Relay gets right alone, and wrong or never once it has fused them."""

import numpy as np
import pytest
from support import assert_right_in_tvm, parse, rules_fired

from onnx_rewrite import rewrite

LEVELS = [
    "t{i} = Less(x{i}, x0) u{i} = Tanh(x{i}) x{j} = Where(t{i}, u{i}, x{i})",
    "u{i} = Tanh(x{i}) x{j} = Max(u{i}, x{i})",
    "u{i} = Neg(x{i}) x{j} = LeakyRelu<alpha = 0.9>(u{i})",
]


def chain(level, depth, kind="float[4,5]"):
    nodes = " ".join(level.format(i=i, j=i + 1) for i in range(depth))
    return parse(f"({kind} x0) => (x{depth}) {{ {nodes} }}")


@pytest.mark.parametrize("level", LEVELS)
def test_a_deep_nest_compiles(relay, level):
    model = chain(level, 10)
    result = rewrite(model)
    assert_right_in_tvm(relay, result, model)
    assert rules_fired(rewrite(result.model)) == []


@pytest.mark.parametrize("level", LEVELS)
def test_a_shallow_nest_stays_fused_and_so_does_any_for_relax(level):
    assert "end-fused-group" not in rules_fired(rewrite(chain(level, 2), rules="default,fast-math"))
    assert "end-fused-group" not in rules_fired(rewrite(chain(level, 10), target="relax"))


def test_residual_blocks_stay_fused():
    block = "m{i} = Softmax(x{i}) a{i} = Add(m{i}, x{i}) x{j} = Relu(a{i})"
    assert "end-fused-group" not in rules_fired(rewrite(chain(block, 30)))


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_the_place_of_the_extreme_of_computed_integers(relay, op):
    model = parse(f"(int32[n,m] x) => (y) {{ f = Neg(x) y = {op}(f) }}")
    x = np.array([[1, -2, 0], [2, 2, 0], [1, 2, 3], [1, -2, 3]], np.int32)
    assert_right_in_tvm(relay, rewrite(model), model, [{"x": x}])


@pytest.mark.parametrize("node", ["Neg(x)", "Cast<to = 9>(x)"])
def test_a_dynamic_gather_nd_of_computed_data(relay, node):
    model = parse(f"""(float[2,n] x) => (y) <int64[1,1] i = {{0}}> {{
      f = {node} y = GatherND(f, i) }}""")
    result = rewrite(model)
    assert "end-fused-group" in rules_fired(result)
    assert_right_in_tvm(relay, result, model)


def test_equal_scalars_stay_apart_where_they_are_fused_with_dynamic_dims(relay):
    model = parse("""(float[n,3] x, int64[2] i, int64[2] j) => (y, z) {
      y = Gather<axis = 1>(x, i) z = Gather<axis = 1>(x, j) }""")
    result = rewrite(model)
    feeds = {"x": np.eye(3, dtype="f"), "i": np.array([-1, 0]), "j": np.array([1, -2])}
    assert_right_in_tvm(relay, result, model, [feeds])
    assert rules_fired(rewrite(result.model)) == []


@pytest.mark.parametrize("size", ["4", "n"])
@pytest.mark.parametrize(
    ("test", "rules"),
    [
        ("IsInf<detect_negative = 0>(x)", "default"),
        ("IsInf(x)", "default"),
        ("IsNaN(x)", "default"),
        ("Less(x, z)", "default,strict"),
        ("Equal(x, z)", "default,strict"),
    ],
)
def test_the_opposite_of_a_test_is_right_for_nan(relay, size, test, rules):
    model = parse(f"(float[{size}] x, float[{size}] z) => (y) {{ t = {test} y = Not(t) }}")
    feeds = {"x": np.array([np.nan, np.inf, -np.inf, 1], "f"), "z": np.ones(4, "f")}
    assert_right_in_tvm(relay, rewrite(model, rules=rules), model, [feeds])


@pytest.mark.parametrize(
    "node",
    [
        "Mish(x)",
        "Reciprocal(x)",
        "Shrink(x)",
        "Gemm(x, w, c)",
        "Pad(x, p, one)",
        "BatchNormalization(x, s, s, s, s)",
        "Add(x, x)",
        "Mul(x, x)",
        "Mean(x, x, x)",
    ],
)
def test_float16_scalars_meet_dynamic_dims(relay, node):
    model = parse(f"""(float16[n,2] x, float16[2,2] w, float16 c) => (y) <float16 one = {{15360}},
      float16[2] s = {{15360, 16384}}, int64[4] p = {{1, 1, 0, 2}}> {{ y = {node} }}""")
    assert_right_in_tvm(relay, rewrite(model), model)


def test_a_deep_nest_of_scalars_compiles(relay):
    model = chain(LEVELS[0], 10, "float")
    assert_right_in_tvm(relay, rewrite(model), model)
