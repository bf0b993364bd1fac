"""Shapes and constants are folded where that is certain, and only there."""

import numpy as np
import onnx
import pytest
from support import assert_right_in_tvm, assert_same_answers, ops, parse, rules_fired

from onnx_rewrite import UsageError, rewrite

FLATTEN = """(float["batch size",4,6] x) => (y)
  <int64 zero = {0}, int64[1] axis = {0}, int64[1] rest = {-1}> {
  s = Shape(x) b = Gather(s, zero) u = Unsqueeze(b, axis) to = Concat<axis = 0>(u, rest)
  y = Reshape(x, to) }"""
TORCH_EXPAND = """(bool[batch,1,5] mask, float[batch,4,5] x) => (y)
  <int64[1] zero = {0}, int64[2] tail = {4, -1}, int64 minus = {-1}> {
  s = Shape(x) b = Gather(s, zero) asked = Concat<axis = 0>(b, tail) n = Shape(asked)
  ones = ConstantOfShape<value = int64[1] {1}>(n) minus_ones = Mul(ones, minus)
  keep = Equal(asked, minus_ones) to = Where(keep, ones, asked) y = Expand(mask, to) }"""
MEAN_BY_HAND = """(float[n,2] x) => (y) <int64 zero = {0}> {
  r = Relu(x) s = Shape(r) n = Gather(s, zero) f = Cast<to = 1>(n) y = Div(r, f) }"""


def constants(model):
    tensors = [node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"]
    return [onnx.numpy_helper.to_array(t).tolist() for t in (*tensors, *model.graph.initializer)]


def test_a_dynamic_shape_chain_becomes_a_constant_with_zero():
    result = rewrite(parse(FLATTEN))
    assert (ops(result.model), constants(result.model)) == (["Reshape"], [[0, 24]])


def test_torchs_expand_idiom_loses_its_comparison(tvm):
    model = parse(TORCH_EXPAND)
    result = rewrite(model)
    assert not {"Where", "Equal"} & set(ops(result.model))
    assert_right_in_tvm(tvm, result, model)


def test_pinned_shapes_fold_wholly():
    assert ops(rewrite(parse(TORCH_EXPAND), dims={"batch": 2}).model) == ["Expand"]


@pytest.mark.parametrize("declared", [0, -1])
def test_a_dim_of_zero_or_minus_one_is_unknown(declared):
    model = parse(MEAN_BY_HAND)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = declared
    result = rewrite(model)
    assert result.model.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    assert_same_answers(parse(MEAN_BY_HAND), result.model)


def test_stale_value_info_is_not_believed():
    model = parse(MEAN_BY_HAND)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("r", 1, [1, 2]))
    assert_same_answers(parse(MEAN_BY_HAND), rewrite(model).model)


@pytest.mark.parametrize("length", [0, 1, 3, 9])
def test_a_slice_may_be_shorter_than_asked(length):
    model = parse("""(float[n] x) => (y) <int64[1] a = {0}, int64[1] b = {5}> {
      head = Slice(x, a, b) s = Shape(head) y = ConstantOfShape<value = float[1] {1}>(s) }""")
    assert_same_answers(model, rewrite(model).model, [{"x": np.ones(length, np.float32)}])


def test_unrelated_dims_broadcast_either_way(tvm):
    model = parse("(float[n] x, float[m] z) => (y) { s = Add(x, z) t = Shape(s) y = Expand(x, t) }")
    feeds = [
        {"x": np.arange(n, dtype=np.float32), "z": np.ones(m, np.float32)}
        for n, m in ((1, 4), (4, 1), (3, 3), (1, 1))
    ]
    assert_right_in_tvm(tvm, rewrite(model), model, feeds)


def test_an_empty_past_is_still_told_from_a_full_one():
    model = parse("""(float[n] x) => (y) <int64 zero = {0}> {
      s = Shape(x) n = Gather(s, zero) y = Equal(n, zero) }""")
    feeds = [{"x": np.ones(n, np.float32)} for n in (0, 2)]
    assert_same_answers(model, rewrite(model).model, feeds)


def test_a_fold_never_blows_a_tensor_up():
    model = parse("""(float[1] x) => (y) <float[1,1] c = {2}, int64[2] r = {4096, 4096}> {
      big = Tile(c, r) y = Mul(big, x) }""")
    assert rewrite(model).model.ByteSize() < 1000


def test_a_random_op_is_never_folded():
    model = parse("() => (y) <float[2] c = {1, 2}> { y = RandomUniformLike(c) }")
    assert "RandomUniformLike" in ops(rewrite(model, target="onnx").model)


def test_a_shape_that_cannot_run_is_refused():
    model = parse("(float[n] x) => (y) <int64[2] to = {2, 2}> { y = Reshape(x, to) }")
    with pytest.raises(UsageError, match="contradict the model at Reshape"):
        rewrite(model, {"x": (5,)})


@pytest.mark.parametrize("source", [FLATTEN, TORCH_EXPAND, MEAN_BY_HAND])
def test_rewriting_again_changes_nothing_and_the_input_is_untouched(source):
    model = parse(source)
    first = rewrite(model)
    second = rewrite(first.model)
    assert (rules_fired(second), second.model) == ([], first.model)
    assert model == parse(source)
