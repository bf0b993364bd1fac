"""Empty parts, dims that share a name, and bounds: the answer is right, or the run stops."""

import numpy as np
import pytest
from support import assert_right_in_tvm, assert_same_answers, command, parse, rules_fired, saved

from onnx_rewrite import UsageError, rewrite
from onnx_rewrite.verify import oracle

NUMBERS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3},
    int64[1] four = {4}, int64[1] minus_two = {-2}, int64[1] end = {9223372036854775807},
    float nought = {0}"""
LENGTH = "shape = Shape(x) t = Gather(shape, zero) n = Gather(shape, one)"
PARTS = {
    "crop": "y = Slice(x, two, minus_two, zero)",
    "selected tail": "p = Slice(x, three, end) low = Less(p, nought) y = Where(low, nought, p)",
    "sum of a tail": "p = Slice(x, three, end) y = ReduceSum(p, zero)",
    "product of tails": "p = Slice(x, three, end) q = Transpose(p) y = MatMul(q, p)",
    "zeros up to a multiple": f"""{LENGTH} over = Mod(t, four) short = Sub(four, over)
        missing = Mod(short, four) to = Concat<axis = 0>(missing, n) extra = ConstantOfShape(to)
        y = Concat<axis = 0>(x, extra)""",
    "last row up to an even length": f"""{LENGTH} missing = Mod(t, two) last = Sub(t, one)
        row = Slice(x, last, end, zero) to = Concat<axis = 0>(missing, n) extra = Expand(row, to)
        y = Concat<axis = 0>(x, extra)""",
}


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape, "float32")


@pytest.mark.parametrize("name", PARTS)
def test_a_part_may_be_empty(tvm, name):
    model = parse(f"opset 13 (float[time,batch] x) => (y) <{NUMBERS}> {{ {PARTS[name]} }}")
    feeds = [{"x": floats(time, 2)} for time in (1, 3, 4, 7)]
    assert_same_answers(model, rewrite(model).model, feeds)
    assert_right_in_tvm(tvm, rewrite(model, target=tvm.importer), model, feeds)


@pytest.mark.parametrize(
    "nodes",
    [
        "low = Less(x, nought) y = Where(low, nought, x)",
        "q = Transpose(x) y = MatMul(q, x)",
        "q = Transpose(x) y = MatMul(x, q)",
        "y = Hardmax<axis = 0>(x)",
    ],
)
def test_an_input_may_be_empty(tvm, nodes):
    model = parse(f"(float[time,2] x) => (y) <float nought = {{0}}> {{ {nodes} }}")
    feeds = [{"x": floats(time, 2)} for time in (0, 3)]
    assert_same_answers(model, rewrite(model).model, feeds)
    assert_right_in_tvm(tvm, rewrite(model, target=tvm.importer), model, feeds)


def test_a_branch_that_is_not_taken_may_not_fit_the_input(relax):
    model = parse("""(float[1,1,n] x, bool c) => (y) { y = If(c) <
        then_branch = a () => (p) { w = MaxPool<kernel_shape = [5]>(x) p = GlobalAveragePool(w) },
        else_branch = b () => (q) { q = GlobalAveragePool(x) }> }""")
    feeds = [{"x": floats(1, 1, n), "c": np.array(n > 5)} for n in (2, 9)]
    assert_right_in_tvm(relax, rewrite(model, target="relax"), model, feeds)


RESIZE = """(float[1,1,side,side] x) => (y) <float[4] by = {1, 1, 2, 2}> {
    y = Resize<mode = "linear">(x, "", by) }"""


def test_two_axes_of_one_name_may_differ(tvm):
    model, feeds = parse(RESIZE), [{"x": floats(1, 1, 3, 5)}]
    assert_right_in_tvm(tvm, rewrite(model), model, feeds)
    assert_right_in_tvm(tvm, rewrite(model, {"x": (1, 1, 3, 5)}), model, feeds)


def test_a_name_still_pins_and_bounds_both_axes():
    assert (
        rewrite(parse(RESIZE), dims={"side": 4}).model.graph.input[0]
        == rewrite(parse(RESIZE), {"x": (1, 1, 4, 4)}).model.graph.input[0]
    )
    with pytest.raises(UsageError, match="cannot be both"):
        rewrite(parse(RESIZE), {"x": (1, 1, 4, 5)}, dims={"side": 4})
    bounded = rewrite(parse(RESIZE), dims={"side": "<=4"}).model
    with pytest.raises(oracle.NoAnswer, match="side_is_over_4"):
        oracle.answers(bounded, [{"x": floats(1, 1, 3, 5)}])


TWO_LENGTHS = """(float[length] source, float[length] target) => (y) {
    s = Shape(target) ones = ConstantOfShape<value = float[1] {1}>(s) t = Shape(source)
    zeros = ConstantOfShape(t) y = Concat<axis = 0>(source, zeros, ones) }"""


def test_inputs_that_differ_in_a_dim_of_one_name_stop_the_run(tvm):
    model = parse(TWO_LENGTHS)
    result = rewrite(model)
    assert_right_in_tvm(tvm, result, model)
    assert rules_fired(rewrite(result.model)) == []
    feeds = [{"source": floats(2), "target": floats(3)}]
    with pytest.raises(oracle.NoAnswer, match="dims_of_one_name_differ"):
        oracle.answers(result.model, feeds)
    assert tvm.run(result.model.SerializeToString(), feeds).stage == "run"
    assert_right_in_tvm(tvm, rewrite(model, rules="default,separate-dims"), model, feeds)
    assert_right_in_tvm(tvm, rewrite(model, {"source": (2,), "target": (3,)}), model, feeds)


# The first reader of x is only asked for its shape, and `count` reads no element at all.
ROWS = """(float[rows,4] x) => (y, count) <int64 zero = {0}, bool go = {1}> {
    first = Gather(x, zero) width = Shape(first) start = ConstantOfShape(width)
    s = Shape(x) trips = Gather(s, zero) none = Sub(trips, trips)
    y, count = Loop(trips, go, start, none) <body = step (int64 i, bool more, float[4] sum, int64 n)
      => (bool again, float[4] next, int64 m) {
      row = Gather(x, i) next = Add(sum, row) again = Identity(more) m = Add(n, i) }> }"""


def test_no_output_is_computed_past_a_bound(tvm):
    model = parse(ROWS)
    result = rewrite(model, dims={"rows": "<=3"}, target=tvm.importer)
    assert_right_in_tvm(tvm, result, model, [{"x": floats(3, 4)}])
    for output in ("y", "count"):
        alone = rewrite(result.model, outputs=[output], target=tvm.importer).model
        assert tvm.run(alone.SerializeToString(), [{"x": floats(4, 4)}]).stage == "run"


def test_verification_tries_the_bound_and_one_more(tmp_path):
    paths = saved(tmp_path, ROWS), tmp_path / "out.onnx"
    done = command(*paths, "--dim", "rows<=11", "--verify", "--target", "relax")
    assert done.returncode == 0
    assert "x[11, 4]" in done.stdout and "one over its bound, the run stops" in done.stdout


def test_noise_that_is_too_short_stops_the_run(tvm):
    model = parse("""(float[n] x) => (y) {
        twice = Concat<axis = 0>(x, x) e = RandomNormalLike(twice) y = Add(twice, e) }""")
    result = rewrite(model, rules="default,random-as-inputs")
    noise = result.model.graph.input[1].name
    enough, short = ({"x": floats(3), noise: floats(count)} for count in (7, 5))
    assert_right_in_tvm(tvm, result, result.model, [enough])
    assert tvm.run(result.model.SerializeToString(), [short]).stage == "run"
