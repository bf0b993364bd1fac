"""NaN, infinity, long float16 sums and masked rows, under the default rules and under fast-math."""

import json

import numpy as np
import pytest
from support import assert_right_in_tvm, command, ops, parse, rules_fired, saved

from onnx_rewrite import rewrite

INF, NAN, LOWEST = np.inf, np.nan, float(np.finfo("f").min)
UNUSUAL = np.array([NAN, INF, -INF, 0, 1.5, -2.5, -LOWEST, LOWEST, 0.49999997, 8388609], "f")
ROWS = [[-INF] * 4, [INF] * 4, [1, INF, 2, 0], [1, -INF, 2, 0], [LOWEST] * 4, [NAN] * 4]
MODES = {"relax": ("vm", "fused", "fast"), "relay": ("vm", "build")}


def side_by_side(inputs, constants, calls):
    outputs = [f"y{i}" for i in range(len(calls))]
    body = " ".join(call.replace("@", y) for y, call in zip(outputs, calls, strict=True))
    return parse(f"opset 20 ({inputs}) => ({', '.join(outputs)}) <{constants}> {{ {body} }}")


def assert_right_and_settled(tvm, model, feeds, modes=None):
    result = rewrite(model, target=tvm.importer)
    for mode in modes or MODES[tvm.importer]:
        assert_right_in_tvm(tvm, result, model, feeds, mode)
    assert rules_fired(rewrite(result.model, target=tvm.importer)) == []


@pytest.mark.parametrize("size", [len(UNUSUAL), "n"])
def test_activations_keep_nan_and_infinity(tvm, size):
    unary = ["Relu", "Elu", "Selu", "Celu", "HardSigmoid", "HardSwish", "Sign", "Round", "Softplus"]
    calls = [f"@ = {op}(x)" for op in unary]
    calls += ["@ = Clip(x, zero, six)", "@ = Clip(x, zero)", '@ = Clip(x, "", six)']
    calls += ["@ = Max(x, zero)", "@ = Min(x, six)", "@ = Max(x, z)", "@ = Min(z, x, six)"]
    calls += ["@ = Cast<to = 9>(x)", "@t = Less(x, z) @ = Not(@t)"]
    inputs = f"float[{size}] x, float[{size}] z"
    model = side_by_side(inputs, "float zero = {0}, float six = {6}", calls)
    feeds = [{"x": UNUSUAL, "z": np.roll(UNUSUAL, by)} for by in range(3)]
    assert_right_and_settled(tvm, model, feeds, ["vm"] if size == "n" else None)


def test_reductions_of_infinite_and_masked_rows(tvm):
    calls = [f"@ = {op}(x, last)" for op in ("ReduceMax", "ReduceMin", "ReduceLogSumExp")]
    calls += ["@ = ArgMax<axis = 1>(z)", "@ = ArgMin<axis = 1>(z)", "@ = Hardmax(z)"]
    calls += ["@ = ArgMax<axis = 1, select_last_index = 1>(x)", "@ = LogSoftmax(x)"]
    calls += ["@ = ArgMax<axis = 1>(i)", "@ = ArgMin<axis = 1>(i)"]
    model = side_by_side("float[6,4] x, float[9,4] z, int64[3,2] i", "int64[1] last = {1}", calls)
    mixed = [[-INF, LOWEST, -INF, -INF], [NAN, 1, 2, 0], [1, NAN, 2, 0]]
    ends = np.iinfo("int64")
    whole = np.array([[ends.min] * 2, [ends.max] * 2, [2**53, 2**53 + 1]])
    feeds = {"x": np.array(ROWS, "f"), "z": np.array(ROWS + mixed, "f"), "i": whole}
    assert_right_and_settled(tvm, model, [feeds])


def test_long_float16_sums_do_not_drift(tvm):
    model = parse("""(float16[1,2] q, float16[t,2] k) => (mixed, energy) {
      kt = Transpose(k) s = MatMul(q, kt) p = Softmax(s) mixed = MatMul(p, k)
      squares = Mul(k, k) energy = ReduceSum(squares) }""")
    keys = np.random.default_rng(0).uniform(0.5, 1, (8192, 2)).astype("e")
    feeds = [{"q": np.ones((1, 2), "e"), "k": keys}]
    assert_right_and_settled(tvm, model, feeds, ["vm"])


def test_float16_is_rounded_only_where_the_model_casts():
    model = parse("""(float16[4] x, float[4] z) => (y) {
      h = Cast<to = 10>(z) a = Add(x, h) s = ReduceSum(a) y = Sqrt(s) }""")
    assert ops(rewrite(model).model) == ["Cast"] * 3 + ["Add", "ReduceSum", "Sqrt", "Cast"]


def test_fast_math_keeps_the_native_ops_and_says_what_it_gives_up(tmp_path):
    path = saved(tmp_path, "(float16[2,2] x) => (y) { p = MatMul(x, x) y = Relu(p) }")
    result = rewrite(path, rules="default,fast-math")
    assert (ops(result.model), result.blockers) == (["MatMul", "Relu"], [])
    given_up = [step.note for step in result.trace if step.exactness == "requested"]
    assert len(given_up) == 2 and "NaN" in given_up[1] and "float16" in given_up[0]
    assert command("check", path).returncode == 1
    assert command("check", path, "--rules", "default,fast-math").returncode == 0


@pytest.mark.parametrize("op", ["Relu", "ArgMax"])
def test_check_passes_a_model_that_only_drops_nan_with_a_note(tmp_path, op):
    source = f"(float[2,2] x) => (y) {{ p = MatMul(x, x) y = {op}(p) }}"
    done = command("check", saved(tmp_path, source), "--format", "json")
    (report,) = json.loads(done.stdout)["models"]
    assert (done.returncode, report["status"]) == (0, "fit")
    assert any("NaN" in note and f"{op} 'y'" in note for note in report["notes"])


@pytest.mark.parametrize("count", [4, "n"])
def test_suppression_tells_apart_neighbouring_and_huge_scores(tvm, count):
    if count == "n" and tvm.importer == "relay":
        pytest.skip("Relay suppresses no dynamic number of boxes")
    model = parse(f"""(float[1,{count},4] boxes, float[1,1,{count}] scores) => (y)
      <int64[1] most = {{9}}, float[1] overlap = {{0.5}}> {{
      y = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap) }}""")
    boxes = np.array([[[1, 1, 2, 2], [1, 1, 2, 2], [1, 1, -2, -2], [9, 9, 2, 2]]], "f")
    low = np.float32(-3)
    scores = [[low, np.nextafter(low, 0), -1e38, 0], [1e30, 3e38, 1e-40, 2e-40]]
    feeds = [{"boxes": boxes, "scores": np.array([[row]], "f")} for row in scores]
    assert_right_and_settled(tvm, model, feeds, ["vm"])
