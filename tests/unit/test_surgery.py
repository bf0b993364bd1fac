"""--outputs and --append-softmax."""

import numpy as np
import onnx
import pytest
from support import assert_right_in_tvm, command, ops, parse, saved

from onnx_rewrite import UsageError, rewrite
from onnx_rewrite.verify import examples, oracle

CHAIN = """(float[n,3] x) => (float[n,3] y) <int64[7,7] b> {
  a = Relu(x) b = Neg(a) i = ArgMax<axis = 1, keepdims = 0>(b) y = Tanh(b)
}"""


def answers(model):
    feeds = examples.feeds_for(model)
    return feeds["x"], oracle.answers(model, [feeds])[0][0]


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def test_a_cut_gives_valid_outputs_whatever_value_info_claims():
    result = rewrite(parse(CHAIN), outputs=["i", "b"])
    onnx.checker.check_model(result.model, full_check=True)
    shown = [onnx.helper.printable_value_info(info) for info in result.model.graph.output]
    assert shown == ["%i[INT64, n]", "%b[FLOAT, nx3]"]
    assert "Tanh" not in ops(result.model)
    assert (result.trace[0].rule, result.trace[0].exactness) == ("cut-outputs", "requested")
    x, (_, b) = answers(result.model)
    np.testing.assert_array_equal(b, -np.maximum(x, 0))


def test_a_cut_removes_the_blockers_behind_it(tvm):
    model = parse("(float[2,3] x) => (y) { a = Relu(x) s = Shape(a) y = acme.Decode(a, s) }")
    meaning = parse("(float[2,3] x) => (a, s) { a = Relu(x) s = Shape(a) }")
    assert_right_in_tvm(tvm, rewrite(model, outputs="a,s"), meaning)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hiden", "did you mean 'hidden'"),
        ("first", "is a node, not a value; it gives 'hidden'"),
        ("odd", "nothing tells its dtype"),
    ],
)
def test_a_cut_that_cannot_be_made(name, message):
    model = parse("(float[2] x) => (y) { hidden = Relu(x) odd = acme.Odd(hidden) y = Neg(odd) }")
    model.graph.node[0].name = "first"
    with pytest.raises(UsageError, match=message):
        rewrite(model, outputs=name)


@pytest.mark.parametrize("opset", [9, 11, 18])
@pytest.mark.parametrize(("shape", "axis"), [("n,5", 1), ("2,3,5", 2), ("n,5,1,1", 1), ("5", 0)])
def test_softmax_goes_on_the_axis_of_classes(opset, shape, axis):
    model = parse(f"opset {opset} (float[{shape}] x) => (float[{shape}] y) {{ y = Neg(x) }}")
    result = rewrite(model, append_softmax=True)
    assert [info.name for info in result.model.graph.output] == ["y"]
    assert ("append-softmax", "requested") in [step[:2] for step in result.trace]
    x, (y,) = answers(result.model)
    np.testing.assert_allclose(y, softmax(-x, axis), rtol=1e-5)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("shape", ["n,5", "n,5,1,1"])
def test_softmax_is_not_appended_twice(opset, shape):
    model = parse(f"opset {opset} (float[{shape}] x) => (y) {{ y = Neg(x) }}")
    once = rewrite(model, append_softmax=True)
    assert rewrite(once.model, append_softmax=True).model == once.model


def test_softmax_after_a_cut_leaves_other_readers_their_logits(tmp_path):
    out = tmp_path / "out.onnx"
    flags = "--outputs", "b,y", "--append-softmax", "b", "--dim", "n=2", "--verify"
    done = command(saved(tmp_path, CHAIN.replace("<int64[7,7] b>", "")), out, *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    x, (b, y) = answers(onnx.load(out))
    np.testing.assert_allclose(b, softmax(-np.maximum(x, 0), 1), rtol=1e-5)
    np.testing.assert_allclose(y, np.tanh(-np.maximum(x, 0)), rtol=1e-5)


@pytest.mark.parametrize(
    ("source", "which", "message"),
    [
        ("(float[2] x) => (a, b) { a = Neg(x) b = Abs(x) }", True, "name one of 'a', 'b'"),
        ("(float[2] x) => (logits) { logits = Neg(x) }", "logit", "did you mean 'logits'"),
        ("(int64[2] x) => (y) { y = Neg(x) }", "y", "not a float tensor"),
        ("(float[4,1] x) => (y) { y = Neg(x) }", True, "no axis of classes"),
    ],
)
def test_a_softmax_that_cannot_be_appended(source, which, message):
    with pytest.raises(UsageError, match=message):
        rewrite(parse(source), append_softmax=which)
