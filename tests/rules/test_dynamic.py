"""Models that stay dynamic, and run in TVM at two sizes."""

import numpy as np
import pytest
from support import assert_right_in_tvm, ops, parse, rules_fired

from onnx_rewrite import rewrite


def feeds_of(*shapes):
    random = np.random.default_rng(0)
    return [{"x": random.normal(size=shape).astype("f")} for shape in shapes]


@pytest.mark.parametrize(
    "source",
    [
        "opset 20 (float[n,3] x) => (y) { y = Gelu(x) }",
        "(float[n,3] x) => (y) { y = Softsign(x) }",
        "opset 11 (float[n,3] x) => (y) { y = ReduceL1<axes = [1]>(x) }",
        "opset 12 (float[n,m] x) => (y) { t = Transpose(x) y = MatMul(x, t) }",
    ],
)
def test_a_lowering_may_take_several_steps(relay, source):
    model = parse(source)
    assert_right_in_tvm(relay, rewrite(model), model)


def test_an_op_stays_where_no_chain_of_lowerings_would_help():
    result = rewrite(
        parse(
            "(float[1,1,n] x) => (y) <float[1,1,2] w = {1, 2}> "
            "{ y = ConvTranspose<strides = [2]>(x, w) }"
        )
    )
    assert ops(result.model) == [blocker.op for blocker in result.blockers] == ["ConvTranspose"]


HALVED_TWICE = """(float[b,2,n] x) => (y)
  <int64 two = {2}, int64[1] last = {2}, int64[1] zero = {0}, int64[2] flat = {0, -1}> {
  pooled = MaxPool<kernel_shape = [2], strides = [2]>(x)
  s = Shape(x) n = Gather(s, two) half = Div(n, two) end = Unsqueeze(half, zero)
  front = Slice(x, zero, end, last)
  met = Add(pooled, front) y = Reshape(met, flat) }"""


def test_a_size_for_which_relax_has_two_expressions(relax):
    model = parse(HALVED_TWICE)
    result = rewrite(model)
    assert_right_in_tvm(relax, result, model, feeds_of((1, 2, 7), (3, 2, 10)))
    assert rules_fired(rewrite(result.model)) == []
    unaligned = rewrite(model, skip=["align-spellings"])
    assert [blocker.op for blocker in unaligned.blockers if "relax" in blocker.importers] == ["Add"]
    assert relax.run(unaligned.model.SerializeToString(), feeds_of((1, 2, 7)), "vm").stage


def test_a_size_that_relax_cannot_cancel_in_a_reshape(relax):
    model = parse("""(float[b,4,n] x) => (y)
      <int64[3] heads = {0, -1, 2}, int64[2] flat = {0, -1}> {
      pooled = MaxPool<kernel_shape = [2]>(x) steps = Transpose<perm = [2, 0, 1]>(pooled)
      split = Reshape(steps, heads)
      low, high = Split<axis = 2, num_outputs = 2>(steps) stacked = Concat<axis = 1>(low, high)
      met = Add(split, stacked) y = Reshape(met, flat) }""")
    assert_right_in_tvm(relax, rewrite(model), model, feeds_of((1, 4, 7), (3, 4, 10)))


@pytest.mark.parametrize(
    "source",
    [
        """(float[n,4] x) => (y) {
          t = Transpose(x) a = MatMul(t, x) b = Tanh(a) c = MatMul(b, t) d = Transpose(c)
          e = MatMul(d, c) f = Tanh(e) y = MatMul(f, d) }""",
        """opset 21 (float[n,2] x) => (y) <float[2] s = {0.1, 0.2}, int4[2] z = {33}> {
          q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }""",
    ],
)
def test_one_rewrite_leaves_nothing_for_a_second(source):
    assert rules_fired(rewrite(rewrite(parse(source)).model)) == []
