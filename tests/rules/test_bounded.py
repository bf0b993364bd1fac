"""Sizes and trip counts that depend on the data keep their true values."""

import numpy as np
import pytest
from pipeline_models import LOOPS, OVER_LENGTH, SIZES, feeds, model
from support import assert_right_in_tvm, assert_same_answers, ops, parse, rules_fired

from onnx_rewrite import rewrite
from onnx_rewrite.verify import oracle

BOUND = {"length": "<=5"}


@pytest.mark.parametrize("name", SIZES | LOOPS)
def test_it_is_fit_and_gives_the_same_whatever_is_found(name):
    original = model((SIZES | LOOPS)[name])
    result = rewrite(original)
    assert result.blockers == []
    assert_same_answers(original, result.model, feeds(original))
    assert rules_fired(rewrite(result.model)) == []


@pytest.mark.parametrize("name", [name for name in SIZES | LOOPS if name != "sort of survivors"])
def test_it_is_fit_for_relax_with_a_dynamic_input(name):
    original = model((SIZES | LOOPS)[name], "n")
    result = rewrite(original, target="relax")
    assert result.blockers == []
    assert_same_answers(original, result.model, feeds(original, (12, 7, 5, 9)))


@pytest.mark.parametrize("name", OVER_LENGTH)
def test_a_bound_on_the_length_is_enough_and_a_longer_input_fails(name):
    original = model(OVER_LENGTH[name])
    assert rewrite(original, target="relax").blockers
    result = rewrite(original, dims=BOUND)
    assert result.blockers == []
    assert result.model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "length"
    assert_same_answers(original, result.model, feeds(original, (3, 1, 5, 2)))
    with pytest.raises(oracle.NoAnswer, match="length_is_over_5"):
        oracle.answers(result.model, feeds(original, (6,) * 4))


@pytest.mark.parametrize("name", ["compress then suppress", "trip count"])
def test_it_is_right_in_tvm(tvm, name):
    original = model((SIZES | LOOPS)[name])
    assert_right_in_tvm(tvm, rewrite(original), original, feeds(original))


def test_an_input_over_the_bound_fails_in_tvm(tvm):
    original = model(OVER_LENGTH["scan backwards"])
    result = rewrite(original, dims={"length": "<=2"})
    run = tvm.run(result.model.SerializeToString(), feeds(original, (3,) * 4)[:1], "vm")
    assert run.stage == "run"


def test_the_steps_of_a_loop_share_its_weights():
    original = parse("""opset 13 (float[1,64] x) => (y)
      <int64 most = {8}, bool go = {1}, float top = {9}> {
      y = Loop(most, go, x) <body = step (int64 i, bool more, float[n,64] seen)
        => (bool again, float[m,64] longer) { next = MatMul(seen, w)
        row = ReduceMax<axes = [0]>(next) longer = Concat<axis = 0>(seen, row)
        size = ReduceMax<keepdims = 0>(row) again = Less(size, top) }> }""")
    weight = np.random.default_rng(0).normal(size=(64, 64)).astype("f")
    body = original.graph.node[0].attribute[0].g
    body.initializer.add(name="w", data_type=1, dims=[64, 64], raw_data=weight.tobytes())
    result = rewrite(original).model
    assert ops(result).count("MatMul") == 8
    assert [list(each.dims) for each in result.graph.initializer].count([64, 64]) == 1


def test_a_loop_that_stops_early_inside_another():
    original = model("""(float[N] x) => (y) { y = Loop(four, go, x) <body = outer (int64 j, bool m,
      float[a] p) => (bool on, float[b] q) { first = Gather(x, j) on = Less(first, floor)
        q = Loop(two, go, p) <body = inner (int64 i, bool more, float[c] seen)
          => (bool again, float[d] longer) { sum = ReduceSum(seen) next = Tanh(sum)
          longer = Concat<axis = 0>(seen, next) top = ReduceMax<keepdims = 0>(next)
          again = Less(top, floor) }> }> }""")
    result = rewrite(original)
    assert result.blockers == []
    assert_same_answers(original, result.model, feeds(original))


PASTE = """opset 16 (float[3,4,4] masks, int64[3,2] corners, int64[3,2] sizes) => (y)
  <bool go = {1}, int64 count = {3}, float[0,6,7] none = {}, int64[2] front = {0, 1},
   int64[2] ones = {1, 1}, int64[2] zeros = {0, 0}, int64[1] v0 = {0}, int64[1] v1 = {1},
   int64[2] image = {6, 7}> {
  y = Loop(count, go, none) <body = step (int64 i, bool more, float[n,6,7] seen)
    => (bool again, float[m,6,7] longer) { again = Identity(more)
    mask = Gather(masks, i) corner = Gather(corners, i) size = Gather(sizes, i)
    batch = Unsqueeze(mask, front) to = Concat<axis = 0>(ones, size)
    large = Resize<mode = "linear", coordinate_transformation_mode = "MODE">(batch, "", "", to)
    flat = Squeeze(large, front) cut = Slice(flat, ones, size) held = Shape(cut)
    top = Gather(corner, v0) left = Gather(corner, v1) width = Gather(held, v1)
    six = Gather(image, v0) seven = Gather(image, v1)
    a = Concat<axis = 0>(top, width) above = ConstantOfShape(a)
    b = Concat<axis = 0>(six, width) below = ConstantOfShape(b)
    tall = Concat<axis = 0>(above, cut, below) rows = Slice(tall, v0, six, v0)
    c = Concat<axis = 0>(six, left) before = ConstantOfShape(c) after = ConstantOfShape(image)
    wide = Concat<axis = 1>(before, rows, after) whole = Slice(wide, v0, seven, v1)
    one = Unsqueeze(whole, v0) longer = Concat<axis = 0>(seen, one) }> }"""


@pytest.mark.parametrize(
    "mode", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_masks_are_pasted_at_any_size(mode):
    original = parse(PASTE.replace("MODE", mode))
    result = rewrite(original)
    assert result.blockers == []
    assert "Resize" not in ops(result.model)
    feed = {
        "masks": np.random.default_rng(0).random((3, 4, 4)).astype("f"),
        "corners": np.array([[0, 0], [2, 3], [1, 9]]),
        "sizes": np.array([[3, 5], [40, 3], [2, 2]]),
    }
    assert_same_answers(original, result.model, [feed])
