"""Lowered functions stay right at the edges, where an example's random inputs never go."""

import math

import numpy as np
import pytest
from support import assert_right_in_tvm, assert_same_answers, ops, parse, rules_fired

from onnx_rewrite import rewrite
from onnx_rewrite.verify import oracle

EDGES = [0, 1e-10, 1e-4, 0.5, 1.5, 2.5, 4, 20, 89.2, 100, 1e4, 1e20, np.inf]
BOTH_SIGNS = np.array([*EDGES, *(-x for x in EDGES), np.nan], np.float32)


def test_erf_for_dynamic_relay_is_as_close_as_float32_allows():
    result = rewrite(parse("(float[n] x) => (y) { y = Erf(x) }"))
    x = np.concatenate([np.linspace(-6, 6, 20001, dtype=np.float32), BOTH_SIGNS])
    ((got,),) = oracle.in_onnxruntime(result.model, [{"x": x}])
    assert "Erf" not in ops(result.model)
    np.testing.assert_allclose(got, [math.erf(v) for v in x], rtol=1e-6, atol=4e-7)


@pytest.mark.parametrize("op", ["Sinh", "Cosh", "Softplus", "ThresholdedRelu", "Round", "IsNaN"])
@pytest.mark.sampled(one_in=2)
def test_at_the_edges_in_tvm(op, tvm):
    model = parse(f"(float[n] x) => (y) {{ y = {op}(x) }}")
    assert_right_in_tvm(tvm, rewrite(model), model, [{"x": BOTH_SIGNS}])


def test_a_squeezed_convolution_builds_in_relay(relay):
    model = parse("""(float[1,8,6,1] x, float[8,8,3,1] w, float[1,8,1] bias) => (y)
      <int64[1] last = {3}> { c = Conv(x, w) s = Squeeze(c, last) y = Add(s, bias) }""")
    result = rewrite(model)
    assert "Squeeze" not in ops(result.model)
    assert_right_in_tvm(relay, result, model, mode="build")


def test_booleans_are_compared(tvm):
    model = parse("(bool[8] x, bool[8] z) => (y) { y = Equal(x, z) }")
    assert_right_in_tvm(tvm, rewrite(model), model)


@pytest.mark.parametrize("dtype", ["float16", "double"])
def test_an_old_clip_keeps_its_dtype(tvm, dtype):
    model = parse(f"opset 9 ({dtype}[8] x) => (y) {{ y = Clip<min = -0.5, max = 0.5>(x) }}")
    assert_right_in_tvm(tvm, rewrite(model), model)


@pytest.mark.parametrize("alone", [False, True])
def test_a_window_may_be_longer_than_a_dynamic_sequence(tvm, alone):
    model = parse("""(float[n,2] x) => (y) <int64[1] a = {-9}, int64[1] e = {9223372036854775807}> {
      y = Slice(x, a, e) }""")
    feeds = [{"x": np.arange(n * 2, dtype="f").reshape(n, 2)} for n in (1, 4, 12)]
    result = rewrite(model, target=tvm.importer if alone else "tvm")
    assert_right_in_tvm(tvm, result, model, feeds)


def test_named_axes_are_reduced_even_where_no_axes_would_mean_none(tvm):
    model = parse("""(float[n,m] x) => (y) <int64[2] axes = {0, 1}> {
      y = ReduceSum<noop_with_empty_axes = 1>(x, axes) }""")
    assert_right_in_tvm(tvm, rewrite(model), model)


@pytest.mark.parametrize("opset", [7, 10])
def test_an_old_dropout_mask_survives_a_raised_opset(opset):
    model = parse(f"""opset {opset} (float[n,3,2] x) => (y, mask) {{
      s = Softmax<axis = 1>(x) y, mask = Dropout(s) }}""")
    result = rewrite(model, skip=["remove-idle-dropout"] if opset == 10 else [])
    assert "raise-opset" in rules_fired(result)
    assert_same_answers(model, result.model)


def test_the_activations_of_an_rnn_take_their_alphas_in_turn():
    model = parse("""(float[1,1,1] x) => (y) <float[2,1,1] w = {1, 1}> {
      y = RNN<hidden_size = 1, direction = "bidirectional", activations = ["Tanh", "Affine"],
              activation_alpha = [2.0, 3.0], activation_beta = [10.0, 20.0]>(x, w, w) }""")
    ((got,),) = oracle.in_onnxruntime(rewrite(model).model, [{"x": np.ones((1, 1, 1), "f")}])
    np.testing.assert_allclose(got.ravel(), [math.tanh(1), 12], rtol=1e-6)


def test_a_dynamic_shift_by_a_scalar(tvm):
    model = parse('(uint16[n] x, uint16 by) => (y) { y = BitShift<direction = "LEFT">(x, by) }')
    feeds = [{"x": np.array([1, 300], "uint16"), "by": np.array(by, "uint16")} for by in (0, 9)]
    assert_right_in_tvm(tvm, rewrite(model), model, feeds)
