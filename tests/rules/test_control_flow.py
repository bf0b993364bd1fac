"""Branches, loops, recurrent layers and sequences, where a rule's examples cannot say enough."""

import numpy as np
import pytest
from support import assert_right_in_tvm, assert_same_answers, ops, parse, rules_fired

from onnx_rewrite import rewrite
from onnx_rewrite.base import limits
from onnx_rewrite.verify import examples

STEP = "body = step (int64 i, bool more, float[2] sum) => (bool again, float[2] next"


def lstm(shape):
    return parse(
        f"""(float[{shape}] x, float[1,4,1] w, float[1,4,1] r) => (y) {{
          y = LSTM<hidden_size = 1>(x, w, r) }}"""
    )


def test_a_dynamic_length_names_the_dim_to_pin_and_the_budget():
    blockers = rewrite(lstm("time,1,1")).blockers
    assert blockers
    for blocker in blockers:
        assert "--dim time=N" in blocker.hint
        assert f"{limits.UNROLLED_NODES:,} nodes" in blocker.hint
    assert rewrite(lstm("time,1,1"), dims={"time": 3}).blockers == []


def test_relay_keeps_the_layers_and_loops_that_it_runs():
    loop = parse(
        f"""(float[2] x) => (y) <int64 trips = {{3}}, bool go = {{1}}> {{
          y = Loop(trips, go, x) <{STEP}) {{ again = Identity(more) next = Neg(sum) }}> }}"""
    )
    assert ops(rewrite(lstm("3,1,1"), target="relay").model) == ["LSTM"]
    assert ops(rewrite(loop, target="relay").model) == ["Loop"]


def test_nested_loops_share_one_budget():
    model = parse(
        f"""(float[2] x) => (y) <int64 trips = {{1000}}, bool go = {{1}}> {{
          y = Loop(trips, go, x) <{STEP}) {{ again = Identity(more)
            next = Loop(trips, go, sum) <body = inner (int64 j, bool m, float[2] s)
              => (bool a, float[2] n) {{ a = Identity(m) n = Tanh(s) }}> }}> }}"""
    )
    result = rewrite(model, target="relax")
    assert ops(result.model) == ["Loop"]
    assert [blocker.op for blocker in result.blockers] == ["Loop"]


def test_iterations_after_the_end_read_nothing_out_of_range(relax):
    model = parse(
        f"""(float[2] x, float[2,2] table, int64 last) => (y)
          <int64 most = {{4}}, bool go = {{1}}> {{
          y = Loop(most, go, x) <{STEP}) {{
            row = Gather(table, i) next = Add(sum, row) again = Less(i, last) }}> }}"""
    )
    arrays = {"x": np.ones(2, "f"), "table": np.array([[1, 2], [4, 8]], "f")}
    feeds = [arrays | {"last": np.array(last)} for last in (0, 1)]
    result = rewrite(model)
    assert_same_answers(model, result.model, feeds)
    assert_right_in_tvm(relax, result, model, feeds)


def test_a_counter_bounds_a_loop_that_torch_joins_to_a_test_of_the_data():
    model = parse(
        f"""(float[2] x) => (y) <int64 last = {{2}}, float top = {{1}}, bool go = {{1}}> {{
          y = Loop("", go, x) <{STEP}) {{ next = Add(sum, x) early = Less(i, last)
            again = If(early) <
              then_branch = a () => (bool p) {{
                most = ReduceMax<keepdims = 0>(next) p = Less(most, top) }},
              else_branch = b () => (bool q) {{ q = Constant<value = bool {{0}}>() }}> }}> }}"""
    )
    result = rewrite(model)
    assert result.blockers == []
    feeds = [{"x": np.full(2, start, "f")} for start in (-1, 0.4, 2)]
    assert_same_answers(model, result.model, feeds)


def test_a_list_that_torch_builds_in_a_loop_becomes_tensors():
    model = parse(
        """(float[n,3] x) => (y) <int64 one = {1}, bool go = {1}> {
          parts = SplitToSequence<axis = 1, keepdims = 0>(x, one)
          count = SequenceLength(parts) none = SequenceEmpty()
          all = Loop(count, go, none) <body = step (int64 i, bool more, seq(float[n]) list)
            => (bool again, seq(float[n]) longer) { again = Identity(more)
            part = SequenceAt(parts, i) made = Tanh(part) longer = SequenceInsert(list, made) }>
          y = ConcatFromSequence<axis = 0, new_axis = 1>(all) }"""
    )
    result = rewrite(model)
    assert result.blockers == []
    assert_same_answers(model, result.model)


def test_a_part_of_a_split_meets_a_constant_in_a_branch(relax):
    model = parse(
        """(float[4] x, float[2] z, bool c) => (y) <float two = {2}> {
          y = If(c) <then_branch = a () => (p) {
                       u, v = Split<num_outputs = 2>(x) d = Mul(u, two) p = Add(d, v) },
                     else_branch = b () => (q) { q = Neg(z) }> }"""
    )
    feeds = [examples.feeds_for(model) | {"c": np.array(c)} for c in (True, False)]
    assert_right_in_tvm(relax, rewrite(model, target="relax"), model, feeds)


def test_both_branches_read_inputs_and_weights_and_normalise(tvm):
    model = parse(
        """(float[2,3] x, bool c) => (y) <float[3] w = {1, 2, 3}> {
          y = If(c) <then_branch = a () => (p) { n = LayerNormalization(x, w) p = Add(n, x) },
                     else_branch = b () => (q) { q = Mul(x, w) }> }"""
    )
    x = np.arange(6, dtype="f").reshape(2, 3)
    feeds = [{"x": x, "c": np.array(taken)} for taken in (True, False)]
    result = rewrite(model)
    assert "If" in ops(result.model)
    assert_right_in_tvm(tvm, result, model, feeds, "unfrozen" if tvm.importer == "relay" else "vm")


def test_a_guarded_division_does_not_trap_in_relax(relax):
    model = parse(
        """(int64[2] x, int64 d) => (y) <int64 zero = {0}> { c = Greater(d, zero)
          y = If(c) <then_branch = a () => (p) { q = Div(x, d) p = Neg(q) },
                     else_branch = b () => (r) { r = Abs(x) }> }"""
    )
    feeds = [{"x": np.array([7, -9]), "d": np.array(divisor)} for divisor in (0, 2)]
    assert_right_in_tvm(relax, rewrite(model), model, feeds)


def test_a_loop_that_never_runs_has_scan_outputs_of_the_right_shape(relay):
    model = parse(
        f"""(float[2] x, int64 trips) => (y, all) <bool go = {{1}}> {{
          y, all = Loop(trips, go, x) <{STEP}, float[2] seen) {{
            again = Identity(more) next = Tanh(sum) seen = Neg(sum) }}> }}"""
    )
    feeds = [{"x": np.ones(2, "f"), "trips": np.array(trips)} for trips in (0, 2)]
    assert_right_in_tvm(relay, rewrite(model, target="relay"), model, feeds)


@pytest.mark.parametrize(
    "node",
    [
        "RandomUniform<shape = [2], seed = 1.0>()",
        "RandomNormalLike(c)",
        "Bernoulli(c)",
        "Dropout(c, half, training)",
    ],
)
def test_a_random_op_stays_and_is_a_blocker(node):
    model = parse(
        f"""(float[2] x) => (y)
          <float[2] c = {{0.5, 0.5}}, float half = {{0.5}}, bool training = {{1}}>
          {{ noise = {node} y = Add(x, noise) }}"""
    )
    result = rewrite(model)
    assert ops(result.model) == ops(model)
    assert "fold-constants" not in rules_fired(result)
    assert {name for blocker in result.blockers for name in blocker.importers} == {"relay", "relax"}
    assert all("random numbers" in blocker.hint for blocker in result.blockers)


def test_bits_become_every_kind_of_float(tvm):
    floats = np.array([0.0, -0.0, 1e-45, -1e-39, 1.5, -3.4e38, np.inf, -np.inf, np.nan], "f")
    result = rewrite(parse("opset 26 (int32[9] x) => (y) { y = BitCast<to = 1>(x) }"))
    run = tvm.run(result.model.SerializeToString(), [{"x": floats.view("i")}], "vm")
    (got,) = run.outputs[0]
    assert got[:-1].tobytes() == floats[:-1].tobytes()
    assert np.isnan(got[-1])


@pytest.mark.parametrize(
    "row",
    [
        "float[3] row) { row = Gather(t, i)",
        "float[2,3] row) { f = Cast<to = 1>(i) row = Mul(t, f)",
        "bool[2,3] row) { f = Cast<to = 1>(i) row = Less(t, f)",
    ],
)
@pytest.mark.slow
def test_relay_appends_rows_that_depend_on_the_counter(relay, row):
    model = parse(f"""(float[2,3] x, int64 trips) => (y) <bool go = {{1}}> {{ t = Tanh(x)
      y = Loop(trips, go) <body = step (int64 i, bool more) => (bool again, {row}
        again = Identity(more) }}> }}""")
    feeds = [{"x": np.eye(2, 3, dtype="f"), "trips": np.array(n)} for n in (1, 2)]
    assert_right_in_tvm(relay, rewrite(model, target="relay"), model, feeds)


@pytest.mark.parametrize(
    "row", ["float row) { row = Cast<to = 1>(i)", "int64[2] row) { row = Mul(t, i)"]
)
def test_rows_that_relay_cannot_collect_are_unrolled_or_named(relay, row):
    loop = f"""t = Neg(x) y = Loop(trips, go) <body = step (int64 i, bool more)
      => (bool again, {row} again = Identity(more) }}>"""
    known = parse(f"(int64[2] x) => (y) <bool go = {{1}}, int64 trips = {{3}}> {{ {loop} }}")
    assert_right_in_tvm(relay, rewrite(known, target="relay"), known)
    unknown = parse(f"(int64[2] x, int64 trips) => (y) <bool go = {{1}}> {{ {loop} }}")
    assert "scan output" in rewrite(unknown, target="relay").blockers[0].reason
