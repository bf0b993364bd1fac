"""Models that amplify rounding: no false alarm, and no wrong rule or library let through."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from inprocess import rules
from rounding_models import FOUR_BITS, SPEECH, quantised_layers
from support import parse, saved

from onnx_rewrite.compile.reference import Reference
from onnx_rewrite.pipeline.options import Options
from onnx_rewrite.pipeline.run import rewrite_model
from onnx_rewrite.verify import oracle

SOUND = ("in-two", "Mul(a, b)", "Div(a, Reciprocal(b))")


def test_amplified_rounding_exits_4_and_names_the_place(cli):
    ran = cli(saved(Path(), SPEECH), "out.onnx", "--verify")
    assert ran.code == 4 and "amplifies rounding at Sin 'y'" in ran.out and "WRONG" not in ran.out
    assert cli("verify", "model.onnx", "out.onnx").code == 4


@pytest.mark.parametrize("turns", ["90000", "9e9"])  # the second leaves nothing but noise
@pytest.mark.parametrize(
    ("match", "replace"),
    [
        ("Sin(x)", "Cos(x)"),
        ("Sin(x)", "Cos(x) * Tan(x) * 1.01"),
        ("CumSum(x, axis)", "x"),
        ("Mul(a, b)", "Div(a, Reciprocal(b) / 1.0001)"),
    ],
)
def test_a_wrong_rule_in_such_a_model_is_caught(cli, turns, match, replace):
    path = saved(Path(), SPEECH.replace("90000", turns))
    ran = cli(path, "out.onnx", "--verify", "--target=onnx", rules(("bad", match, replace)))
    assert ran.code == 3 and "the rule bad" in ran.out


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ("(float[64] x) => (y) <float k = {1.3e6}> { a = Mul(x, k) y = Cos(a) }", "Cos 'y'"),
        ("(double[64] x) => (y) <double k = {1.3e14}> { a = Mul(x, k) y = Sin(a) }", "Sin 'y'"),
        (
            "opset 9 (float[64] x) => (y) <float k = {1.3e6}> { a = Mul(x, k) y = Cos(a) }",
            "Cos 'y'",
        ),
        (
            "opset 22 (float[64] x) => (y) <float k = {1.3e6}> { a = Mul(x, k) y = Cos(a) }",
            "Cos 'y'",
        ),
        (
            """(float[64] x) => (y) <float k = {1.7}, float j = {1.70001}> {
                a = Mul(x, k) b = Mul(x, j) d = Sub(a, b) y = Div(x, d) }""",
            "Sub 'd'",
        ),
        (
            """(float[64] x, bool c) => (y) <float k = {1.3e6}> { y = If(c) <
                then_branch = t () => (float[64] p) { a = Mul(x, k) p = Sin(a) },
                else_branch = e () => (float[64] q) { b = Mul(x, k) q = Cos(b) }> }""",
            "If 'y'",
        ),
    ],
)
def test_each_kind_of_amplifier_is_found(cli, source, place):
    ran = cli(saved(Path(), source), "out.onnx", "--verify", "--target=onnx", rules(SOUND))
    assert ran.code == 4 and f"amplifies rounding at {place}" in ran.out


def test_expected_outputs_of_a_finer_arithmetic_are_no_mismatch(cli):
    path = saved(Path(), "(float[64] x) => (y) <float k = {1e5}> { a = Mul(x, k) y = Sin(a) }")
    x = np.random.default_rng(0).normal(size=64).astype(np.float32)
    for function, code in ((np.sin, 4), (np.cos, 3)):
        np.savez("io.npz", x=x, y=function(x.astype(np.float64) * 1e5))
        assert cli("verify", path, "--inputs=io.npz", "--expect=io.npz").code == code


def test_an_accuracy_level_is_no_reason_to_round_the_right_answer(cli):
    path = saved(Path(), FOUR_BITS)
    assert cli(path, "out.onnx", "--verify").code == 0
    bad = rules(("bad", "MatMul(a, b)", "Gemm(a, b, alpha=1.01)"))
    assert cli(path, "out.onnx", "--verify", bad).code == 3
    feeds = {"x": np.random.default_rng(0).normal(size=(2, 32)).astype(np.float32)}
    np.savez("io.npz", **feeds, y=oracle.in_onnxruntime(onnx.load(path), [feeds])[0][0])
    ran = cli(path, "out.onnx", "--inputs=io.npz", "--expect=io.npz")
    assert ran.code == 0 or (ran.code == 4 and "accuracy_level lets" in ran.out)


def judged(model, library, **options):
    """The verdict on a library that computes what the model `library` does."""
    reference = Reference(rewrite_model(model, Options(**options)), None, None, None)
    reference.compute()
    return reference.judge(oracle.in_onnxruntime(library, reference.feeds))


def test_a_quantised_library_is_checked_as_far_as_the_model_allows():
    model = quantised_layers()
    assert judged(model, model).verified
    verdict = judged(model, quantised_layers(gain=1 + 1e-6))
    assert not verdict.wrong and not verdict.verified
    assert "amplifies rounding at DynamicQuantizeLinear" in verdict.checks[0]
    assert "of its norm, and noise alone moves it by" in verdict.checks[1]
    verdict = judged(model, quantised_layers(gain=1.02))
    assert "values differ" in verdict.wrong and not verdict.by_rule


def test_noise_in_one_part_of_an_output_excuses_nothing_in_the_rest():
    source = """(float[64] x) => (y) <float k = {1.3e6}, float one = {%s}> {
        a = Mul(x, k) s = Sin(a) t = Mul(x, one) y = Concat<axis = 0>(s, t) }"""
    assert judged(parse(source % 1), parse(source % 1.01)).wrong


def test_a_step_on_exact_values_excuses_nothing():
    source = """(uint8[64] x) => (y) <float half = {0.5}> {
        f = Cast<to = 1>(x) h = Mul(f, half) y = %s(h) }"""
    assert judged(parse(source % "Round"), parse(source % "Ceil")).wrong


def test_a_wrong_rule_is_caught_where_the_library_gives_nothing_but_noise(cli):
    model = parse(SPEECH.replace("90000", "9e9"))
    options = {"rules": rules(("bad", "Sin(x)", "Cos(x)")).partition("=")[2], "target": "onnx"}
    verdict = judged(model, rewrite_model(model, Options(**options)).proto, **options)
    assert verdict.by_rule and "the rule bad" in verdict.wrong


def test_noise_of_a_thousandth_does_not_explain_an_error_of_three_hundredths():
    source = """(float16[1,2,64,64] x) => (y) <int64[2] axes = {2, 3}, float area = {%s}> {
        r = Relu(x) total = ReduceSum<keepdims = 0>(r, axes) a = Cast<to = 10>(area)
        y = Div(total, a) }"""
    assert judged(parse(source % 4096), parse(source % 4096)).verified
    assert judged(parse(source % 4096), parse(source % 4224)).wrong


def test_a_few_values_that_noise_moves_past_their_tolerance_are_no_failure():
    source = "(float[8192] x, float[8192] z) => (y) <float k = {2000}> { a = Mul(x, k) %s }"
    verdict = judged(
        parse(source % "up = Add(a, z) y = Sub(up, a)"), parse(source % "y = Identity(z)")
    )
    assert verdict.verified and "a few values pass their tolerance" in verdict.checks[0]


DECODER = """(int64[batch,seq] ids, int64[batch,"past + seq"] mask,
    float[batch,1,past,size] "past_key_values.0.key") => (y, "present.0.key")
    <float[3,2] table = {1, 2, 3, 4, 5, 6}, int64[1] one = {1}, int64[2] axes = {1, 3}> {
    e = Gather(table, ids) new = Unsqueeze(e, one)
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", new)
    seen = Cast<to = 1>(mask) m = Unsqueeze(seen, axes) y = Mul("present.0.key", m) }"""


def test_a_decoder_is_checked_on_a_prompt_and_on_a_step_with_its_own_cache():
    reference = Reference(rewrite_model(parse(DECODER), Options()), None, None, None)
    reference.compute()
    prompt, step = ({name: a.shape for name, a in feeds.items()} for feeds in reference.feeds)
    assert list(prompt.values()) == [(1, 5), (1, 5), (1, 1, 0, 2)]
    assert list(step.values()) == [(2, 1), (2, 9), (2, 1, 8, 2)]
    assert set(reference.feeds[1]["past_key_values.0.key"].ravel()) <= {1, 2, 3, 4, 5, 6}


def test_a_step_keeps_what_the_encoder_gave():
    source = DECODER.replace(
        "(int64[batch,seq] ids", "(int64[batch,heard] encoder_mask, int64[batch,seq] ids"
    )
    reference = Reference(rewrite_model(parse(source), Options()), None, None, None)
    reference.compute()
    assert [array.shape for array in reference.feeds[1].values()][:2] == [(2, 8), (2, 1)]


def test_the_window_of_an_older_onnxruntime_is_no_mismatch(relay, tmp_path):
    path = saved(
        tmp_path,
        """(float[1,6,32] x) => (float[1,6,16] y) <int32[1] last = {5}, int32 total = {6}> {
        y, k, v = com.microsoft.GroupQueryAttention
          <num_heads = 2, kv_num_heads = 1, local_window_size = 2>
          (x, "", "", "", "", last, total) }""",
    )
    words = [relay.python, "-m", "onnx_rewrite", path, tmp_path / "out.onnx", "--verify"]
    assert subprocess.run(words, capture_output=True, check=False).returncode == 0
