"""`--verify` and `verify`, in onnxruntime."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from inprocess import rules
from onnx import numpy_helper
from support import command, parse, saved

from onnx_rewrite.verify import oracle
from onnx_rewrite.verify.scratch import Scratch

CHAIN = "(float[n,4] x) => (y) { a = Sin(x) b = Erf(a) c = Cos(b) y = Mul(c, x) }"
SOFTMAX = "opset 11 (float[2,3] x) => (y) { e = Exp(x) s = ReduceSum<axes = [1]>(e) y = Div(e, s) }"
CUSTOM = "(float[2,3] x) => (y) { a = Sin(x) b = acme.Twice(a) y = Cos(b) }"
WRONG_ERF = ("erf-as-tanh", "Erf(x)", "Tanh(x * 1.128)")


def model(source, name="m.onnx"):
    return saved(Path(), source, name)


def test_the_real_command_verifies_and_writes(tmp_path):
    done = command(saved(tmp_path, SOFTMAX), tmp_path / "out.onnx", "--verify")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith("Verified\n") and (tmp_path / "out.onnx").exists()


def test_a_wrong_rule_is_named_and_nothing_is_written(cli):
    sides = "--trace=t.json", "--report=r.html"
    ran = cli(model(CHAIN), "out.onnx", "--verify", rules(WRONG_ERF), *sides)
    assert ran.code == 3
    assert "the first value that differs is 'b'" in ran.out
    assert "the rule erf-as-tanh" in ran.out
    assert sorted(os.listdir()) == ["m.onnx", "mine.yaml"]


@pytest.mark.parametrize("wrong", ["first", "second"])
def test_of_rules_that_build_on_each_other_only_the_wrong_one_is_named(cli, wrong):
    first = ("first", "Tan(x)", f"Div(Sin(x), {'Cosh' if wrong == 'first' else 'Cos'}(x))")
    second = ("second", "Div(a, b)", f"Mul(a, {'Neg' if wrong == 'second' else 'Reciprocal'}(b))")
    source = "(float[3] x) => (y) { t = Tan(x) y = Sin(t) }"
    ran = cli(model(source), "out.onnx", "--verify", rules(first, second))
    assert ran.code == 3 and f"made by the rule {wrong} " in ran.out


def test_a_rule_that_wrongly_removes_a_node_is_named(cli):
    ran = cli(model(CHAIN), "out.onnx", "--verify", rules(("drop-erf", "Erf(x)", "x")))
    assert ran.code == 3 and "differs is 'c'" in ran.out and "the rule drop-erf" in ran.out


def test_a_rule_that_is_wrong_in_a_branch_is_named(cli):
    source = """(float[3] x, bool c) => (y) { y = If(c) <
        then_branch = a () => (float[3] p) { p = Sin(x) },
        else_branch = b () => (float[3] q) { q = Erf(x) }> }"""
    ran = cli(model(source), "out.onnx", "--verify", rules(WRONG_ERF))
    assert ran.code == 3 and "the rule erf-as-tanh" in ran.out


def test_a_rule_that_breaks_the_model_is_named(cli):
    broken = ("far-gather", "Erf(x)", "x * ReduceSum(Gather(x, [99], axis=0))")
    ran = cli(model(CHAIN), "out.onnx", "--verify", rules(broken))
    assert ran.code == 3 and "fails at Gather" in ran.out and "the rule far-gather" in ran.out


def test_a_small_error_that_grows_is_traced_to_its_rule(cli):
    source = "(float[64] x) => (y) <float k = {1000}> { a = Abs(x) b = Mul(a, k) y = Sin(b) }"
    nearly = ("nearly", "Abs(x)", "Max(x, -x) * 1.0001")
    ran = cli(model(source), "out.onnx", "--verify", rules(nearly))
    assert ran.code == 3 and "small errors grow" in ran.out and "the rule nearly" in ran.out


def test_rounding_that_tips_a_step_is_no_mismatch_but_an_error_behind_it_is(cli):
    source = "(float[3] x) => (y) { a = Abs(x) f = Floor(a) y = Erf(f) }"
    np.savez("in.npz", x=np.array([1, 2, 0.5], np.float32))
    rounded = ("rounded", "Abs(x)", "Max(x, -x) * 0.9999999")
    ran = cli(model(source), "out.onnx", "--inputs=in.npz", rules(rounded))
    assert ran.code == 0 and "rounding tips Floor 'f'" in ran.out
    ran = cli("m.onnx", "out.onnx", "--inputs=in.npz", rules(rounded, WRONG_ERF))
    assert ran.code == 3 and "the rule erf-as-tanh" in ran.out
    ran = cli("m.onnx", "out.onnx", "--inputs=in.npz", rules(("up", "Floor(x)", "Ceil(x)")))
    assert ran.code == 3 and "the rule up" in ran.out


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("(float[3] x) => (y) { a = Exp(x) n = Neg(a) y = Sqrt(n) }", "born at Sqrt 'y'"),
        ("(float[3] x) => (y) <int64[1] i = {1}> { y = Slice(x, i, i) }", "y: empty"),
    ],
)
def test_outputs_that_prove_nothing_exit_4(cli, source, words):
    ran = cli(model(source), "out.onnx", "--verify", "--target=onnx")
    assert ran.code == 4 and "proves nothing" in ran.out and words in ran.out
    assert Path("out.onnx").exists()


def test_inputs_are_positive_where_signed_ones_give_nan(cli):
    ran = cli(model("(float[99] x) => (y) { l = Log(x) y = ReduceSum(l) }"), "out.onnx", "--verify")
    assert ran.code == 0 and "born at Log 'l'" in ran.out


def test_sizes_are_tried_until_the_model_takes_them(cli):
    source = """(float[n,1,h,w] x) => (y) <float[4] up = {1, 1, 16, 16}> {
        p = MaxPool<kernel_shape = [16, 16], strides = [16, 16]>(x) r = Resize(p, , up)
        y = Add(r, x) }"""
    ran = cli(model(source), "out.onnx", "--verify", "--target=onnx")
    assert ran.code == 0 and ran.out.count("  ok ") == 2


def test_a_model_that_takes_no_seeded_size_asks_for_inputs(cli):
    source = "(float[n] x) => (y) <int64[2] s = {7, 111}> { y = Reshape(x, s) }"
    ran = cli(model(source), "out.onnx", "--verify", "--target=onnx")
    assert ran.code == 4 and "give --inputs" in ran.out


@pytest.mark.parametrize(
    ("logits", "code", "words"),
    [
        ([100, 0, 0], 0, "born at Div 'y', from an Inf that is born at Exp 'e'"),
        ([88.5, 88.5, 88.5], 4, "the original overflows at ReduceSum 's'"),
    ],
)
def test_mending_an_overflow_is_no_mismatch(cli, logits, code, words):
    np.savez("in.npz", x=np.array([logits, [1, 2, 3]], np.float32))
    ran = cli(model(SOFTMAX), "out.onnx", "--inputs=in.npz")
    assert ran.code == code and words in ran.out


def test_an_exact_rule_may_not_mend_a_nan(cli):
    unsigned = ("unsigned", "Sqrt(x)", "Pow(Abs(x), 0.5)", "exact")
    ran = cli(model("(float[9] x) => (y) { y = Sqrt(x) }"), "o.onnx", "--verify", rules(unsigned))
    assert ran.code == 3 and "the rule unsigned" in ran.out


def test_one_model_shows_where_its_nan_is_born(cli):
    np.savez("in.npz", x=np.full((2, 3), 100, np.float32))
    ran = cli("verify", model(SOFTMAX), "--inputs=in.npz")
    assert ran.code == 4 and "born at Div 'y', from an Inf that is born at Exp 'e'" in ran.out


def test_random_ops_draw_alike_and_are_mentioned(cli):
    source = "(float[n] x) => (y) { r = RandomNormalLike(x) e = Erf(x) y = Add(e, r) }"
    ran = cli(model(source), "out.onnx", "--verify", "--target=onnx")
    assert ran.code == 0 and "random ops" in ran.out
    assert cli("m.onnx", "out.onnx", "--verify", "--target=onnx", rules(WRONG_ERF)).code == 3
    other = model(source.replace("r =", "q =").replace("e, r", "e, q"), "other.onnx")
    ran = cli("verify", "m.onnx", other)
    assert ran.code == 4 and "RandomNormalLike 'r' is random" in ran.out


def test_all_around_a_custom_op_is_verified(cli):
    twice = ("twice", "acme.Twice(x)", "x + x", "assumed")
    ran = cli(model(CUSTOM), "out.onnx", "--verify", rules(twice))
    assert ran.code == 4 and "not verified: acme.Twice 'b'" in ran.out
    assert "y: identical" in ran.out and "a: identical" in ran.out
    for op in ("Sin", "Cos"):
        ran = cli("m.onnx", "bad.onnx", "--verify", rules(twice, ("bad", f"{op}(x)", "Tanh(x)")))
        assert ran.code == 3 and "the rule bad" in ran.out


def test_a_custom_op_that_stays_leaves_what_follows_unverified(cli):
    ran = cli(model(CUSTOM), "out.onnx", "--verify", "--target=onnx")
    assert ran.code == 4 and "depend on it: y" in ran.out


@pytest.mark.parametrize(("meaning", "code"), [("x + x", 0), ("x * x", 3)])
def test_expected_outputs_verify_a_custom_op(cli, meaning, code):
    x = np.linspace(-1, 1, 6).reshape(2, 3)
    np.savez("io.npz", x=x, y=np.cos(2 * np.sin(x)))
    flag = rules(("twice", "acme.Twice(x)", meaning, "assumed"))
    ran = cli(model(CUSTOM), "out.onnx", "--inputs=io.npz", "--expect=io.npz", flag)
    assert ran.code == code and ("made by the rule twice" in ran.out) == bool(code)


@pytest.mark.parametrize("flag", ["--dim=n=7", "--outputs=b", "--append-softmax=y"])
def test_requested_changes_are_taken_into_account(cli, flag):
    assert cli(model(CHAIN), "out.onnx", "--verify", flag, "--trace=t.json").code == 0
    assert cli("verify", "m.onnx", "out.onnx", flag).code == 0
    assert cli("verify", "m.onnx", "out.onnx", "--trace=t.json").code == 0
    unasked = {"--dim": 0, "--outputs": 4, "--append-softmax": 3}[flag.partition("=")[0]]
    assert cli("verify", "m.onnx", "out.onnx").code == unasked
    assert cli("m.onnx", "out.onnx", "--verify", flag, rules(WRONG_ERF)).code == 3


def test_two_files_with_their_trace_name_the_rule(cli):
    cli(model(CHAIN), "out.onnx", rules(WRONG_ERF), "--trace=t.json")
    ran = cli("verify", "m.onnx", "out.onnx", "--trace=t.json")
    assert ran.code == 3 and "the rule erf-as-tanh" in ran.out
    ran = cli("verify", "m.onnx", "m.onnx", "--trace=t.json")
    assert ran.code == 2 and "not that of these two models" in ran.err


@pytest.mark.parametrize(
    "other", [CHAIN.replace("x", "z"), CHAIN.replace("float", "double"), CHAIN.replace("y", "w")]
)
def test_another_interface_is_a_mismatch(cli, other):
    assert cli("verify", model(CHAIN), model(other, "other.onnx")).code == 3


def _unsorted(proto):
    nodes = list(proto.graph.node)[::-1]
    proto.graph.ClearField("node")
    proto.graph.node.extend(nodes)


def _stale(proto):
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("b", 7, [9]))


def _twins(proto):
    for node in proto.graph.node:
        node.name = "same"


def _dim(size):
    return lambda proto: setattr(
        proto.graph.input[0].type.tensor_type.shape.dim[0], "dim_value", size
    )


@pytest.mark.parametrize("flaw", [_unsorted, _stale, _twins, _dim(0), _dim(-1)])
def test_harmless_flaws_of_the_original_do_not_stop_it(cli, flaw):
    flaw(proto := parse(CHAIN))
    onnx.save(proto, "m.onnx")
    assert cli("m.onnx", "out.onnx", "--verify").code == 0
    assert cli("m.onnx", "out.onnx", "--verify", rules(WRONG_ERF)).code == 3


def test_weights_never_go_into_a_protobuf_and_are_written_once(cli, monkeypatch):
    proto = parse("(float[n,512] x) => (y) { p = MatMul(x, w) y = Erf(p) }")
    weight = np.random.default_rng(0).normal(size=(512, 512)).astype(np.float32) / 20
    proto.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="m.data")
    seen, write = [], Scratch.write

    def watched(scratch, piece):
        path = write(scratch, piece)
        seen.append((path, piece.ByteSize(), sum(f.stat().st_size for f in path.parent.iterdir())))
        return path

    monkeypatch.setattr(Scratch, "write", watched)
    assert cli("m.onnx", "m.onnx", "--verify").code == 0
    paths, sizes, totals = zip(*seen, strict=True)
    assert max(sizes) < 4096 and weight.nbytes < max(totals) < 1.1 * weight.nbytes
    assert not paths[0].parent.exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["m.onnx", "out.onnx", "--expect=in.npz"], "--expect needs --inputs"),
        (["m.onnx", "out.onnx", "--inputs=in.npz", "--expect=in.npz"], "none of the outputs 'y'"),
        (["m.onnx", "out.onnx", "--inputs=in.npz", "--report=in.npz"], "already the name"),
        (["m.onnx", "out.onnx", "--rtol=nan"], "not a number"),
        (["verify", "m.onnx", "--repro=in.onnx", "--inputs=in.npz"], "already the name"),
        (["verify", "m.onnx", "m.onnx", "--trace=in.npz"], "in.npz"),
        (["verify", "m.onnx", "--tvm-python=./none"], "cannot start the Python"),
    ],
)
def test_bad_usage_gets_one_line(cli, words, message):
    model(CHAIN)
    np.savez("in.npz", x=np.ones((1, 4), np.float32))
    ran = cli(*words)
    assert ran.code == 2 and message in ran.err and ran.err.count("\n") == 1
    assert sorted(os.listdir()) == ["in.npz", "m.onnx"]


def test_an_opset_newer_than_onnxruntime_is_no_matter_for_ops_that_did_not_change(cli):
    source = f"opset {onnx.defs.onnx_opset_version()} (float[2] x) => (y) {{ y = Ceil(x) }}"
    assert cli(model(source), "out.onnx", "--verify", "--target=onnx").code == 0


def test_an_error_of_onnxruntime_is_not_laid_on_the_rewrite(cli):
    """It leaves the dilations out of SAME padding, at least up to 1.32."""
    pool = "opset 19 (float[1,1,5] x) => (y) {{ y = AveragePool<kernel_shape = [2], {}>(x) }}"
    same = model(pool.format('dilations = [2], auto_pad = "SAME_UPPER"'))
    right, wrong = (
        model(pool.format(f"dilations = [2], pads = {pads}"), f"{pads[0]}.onnx")
        for pads in ([1, 1], [0, 2])
    )
    ((opinion,),) = oracle.in_reference(onnx.load(same), [{"x": np.ones((1, 1, 5), np.float32)}])
    if opinion.shape != (1, 1, 5):
        pytest.skip("the reference of this onnx has the same error")
    ran = cli("verify", same, right)
    assert ran.code == 0 or (ran.code == 4 and "follows the reference" in ran.out)
    assert cli("verify", same, wrong).code == 3


def test_an_output_that_the_seeded_inputs_do_not_move_is_pointed_out(cli):
    source = """(float[3] x) => (y, z) <float far = {50}> {
        a = Add(x, far) y = Tanh(a) z = Tanh(x) }"""
    assert "both seeded sets give the same y;" in cli(model(source), "o.onnx", "--verify").out


def test_seeded_inputs_keep_within_a_bound(cli):
    path = saved(Path(), "(float[2,n] x) => (y) { y = Sin(x) }")
    ran = cli(path, "out.onnx", "--verify", "--dim=n<=3")
    assert ran.code == 0 and "x[2, 2]" in ran.out and "x[2, 3]" in ran.out
    assert cli("verify", path, "out.onnx").code == 0
    np.savez("in.npz", x=np.ones((2, 4)))
    ran = cli("verify", path, "out.onnx", "--inputs=in.npz")
    assert ran.code == 2 and "its dim 1 is at most 3" in ran.err


def test_random_ops_that_became_inputs_are_verified(cli):
    path = saved(Path(), "(float[n,4] x) => (y) { e = RandomNormalLike(x) y = Add(x, e) }")
    flags = "--rules=default,random-as-inputs", "--trace=trace.json"
    assert cli(path, "out.onnx", "--verify", *flags).code == 0
    assert cli("verify", path, "out.onnx", "--trace=trace.json").code == 0
    assert "--trace" in cli("verify", path, "out.onnx").out
