"""`onnx-rewrite check`."""

import json
import multiprocessing
import os
import signal

import numpy as np
import onnx
import pytest
from files_support import layers, refusal, run, same_answer, snapshot, write
from support import assert_same_answers, ops, parse, saved

from onnx_rewrite.check import workers
from onnx_rewrite.verify import oracle

SOFTMAX = """opset 11 (float[2,10] x) => (float[2,10] y) {
    e = Exp(x) s = ReduceSum<axes = [1]>(e) y = Div(e, s) }"""
RESIZE = """opset 11 (float[1,1,3,5] x) => (float[1,1,5,7] y)
    <float[0] roi = {}, float[4] scales = {1, 1, 1.75, 1.5}>
    { y = Resize<mode = "linear">(x, roi, scales) }"""
UNTIDY = """(float[2,3] x, float[3] w) => (y) <float[3] w = {1, 2, 3}, float two = {2}> {
    dead = Neg(x) same = Identity(x) k = Mul(w, two) y = Add(same, k) }"""
CUSTOM = "(float[2,3] x) => (y) { y = MyDomain.CustomSoftmax(x) }"
FOREIGN = "(float[2] x) => (y) { y = acme.Secret(x) }"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


@pytest.fixture(autouse=True)
def _in_a_repo(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def check(*words):
    code, out, _ = run("check", *words, "--format", "json")
    data = json.loads(out)
    assert data["version"] == 1
    return code, data["models"]


def findings(*words):
    (model,) = check(*words)[1]
    return {(f["kind"], f["node"], f["mendable"]) for f in model["findings"]}


def test_a_model_that_only_needs_tidying_passes_and_is_left_alone(tmp_path):
    model, before = saved(tmp_path, UNTIDY), snapshot(tmp_path)
    assert (run("check", model).code, run("check", "--fix", model).code) == (0, 0)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(("source", "kind"), [(SOFTMAX, "hazard"), (RESIZE, "blocker")])
def test_a_finding_is_reported_then_fixed_then_gone(tmp_path, source, kind):
    model, before = saved(tmp_path, source), snapshot(tmp_path)
    code, out, _ = run("check", model)
    assert (code, "a rewrite fixes it" in out, snapshot(tmp_path)) == (1, True, before)
    assert findings(model) == {(kind, "y", True)}
    assert run("check", "--fix", model).code == 1
    assert_same_answers(parse(source), onnx.load(model))
    fixed = snapshot(tmp_path)
    assert (run("check", "--fix", model).code, snapshot(tmp_path)) == (0, fixed)


@pytest.mark.parametrize("source", [SOFTMAX, RESIZE, UNTIDY], ids=["softmax", "resize", "untidy"])
def test_what_check_passes_is_right_in_tvm_as_it_stands(tmp_path, tvm, source):
    model = saved(tmp_path, source)
    run("check", "--fix", model)
    assert run("check", model).code == 0
    shape = [d.dim_value for d in parse(source).graph.input[0].type.tensor_type.shape.dim]
    feeds = [{"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)}]
    (want,), _ = oracle.answers(parse(source), feeds)
    ran = tvm.run(model.read_bytes(), feeds, "vm")
    assert (ran.cause, oracle.mismatch(ran.outputs[0], want)) == ("", "")


def test_each_finding_says_whether_it_is_fixed(tmp_path):
    model = saved(
        tmp_path,
        """<ir_version: 8, opset_import: ["" : 18, "local" : 1, "acme" : 1]>
        g (float[2] x) => (a, b, c) { a = local.Plain(x) b = local.Hides(x) c = acme.Secret(x) }
        <domain: "local", opset_import: ["" : 18]> Plain (p) => (q) { q = Relu(p) }
        <domain: "local", opset_import: ["acme" : 1]> Hides (p) => (q) { q = acme.Inner(p) }""",
    )
    left = {("blocker", "c", False)}
    assert findings(model) == {("blocker", "a", True), ("blocker", "b", False), *left}
    code, (report,) = check(model, "--fix")
    assert (code, report["status"]) == (1, "fixed")
    assert ops(onnx.load(model)) == ["Max", "Inner", "Secret"]
    fixed = snapshot(tmp_path)
    code, (report,) = check(model, "--fix")
    assert (code, report["status"], snapshot(tmp_path)) == (1, "findings", fixed)


def test_a_hazard_counts_for_any_target_unless_its_rule_is_skipped(tmp_path):
    twice = SOFTMAX.replace(
        "s = ReduceSum<axes = [1]>(e)", "f = Exp(x) s = ReduceSum<axes = [1]>(f)"
    )
    model = saved(tmp_path, twice)
    assert findings(model, "--target", "onnx") == {("hazard", "y", True)}
    assert run("check", model, "--skip", "fuse-softmax").code == 0


@pytest.mark.parametrize("dim", [0, -1])
def test_an_unknown_dim_that_tvm_takes_as_a_size_is_a_finding(tmp_path, dim):
    model = saved(tmp_path, f"(float[{dim},3] x) => (y) {{ y = Relu(x) }}")
    assert findings(model) == {("blocker", "x", True)}
    assert [run("check", "--fix", model).code for _ in range(2)] == [1, 0]


def test_a_dim_that_is_meant_to_be_0_is_no_finding(tmp_path):
    model = saved(tmp_path, "(float[0,3] x) => (y) { y = Relu(x) }")
    assert run("check", model, "--shape=x=0,3").code == 0


def test_an_allowed_op_is_no_finding(tmp_path):
    model = saved(tmp_path, FOREIGN)
    assert "a rewrite does not fix it" in run("check", model).out
    assert run("check", model, "--allow", "acme.Secret").code == 0


@pytest.mark.parametrize("by", ["flag", "config"])
def test_an_assumption_is_applied_only_when_accepted(tmp_path, by):
    model, before = saved(tmp_path, CUSTOM), snapshot(tmp_path)
    code, out, _ = run("check", "--fix", model)
    assert (code, snapshot(tmp_path)) == (1, before)
    assert "Softmax over the last axis, pass --accept convert-custom-softmax" in out
    if by == "config":
        (tmp_path / "onnx-rewrite.toml").write_text('accept = ["convert-custom-softmax"]')
    code, out, _ = run(
        "check", "--fix", model, *["--accept=convert-custom-softmax"] * (by == "flag")
    )
    assert (code, "assumed: " in out, ops(onnx.load(model))) == (1, True, ["Softmax"])
    assert "did you mean" in refusal("check", model, "--accept", "convert-softmax")


def test_a_fix_of_something_else_leaves_an_unaccepted_assumption_out(tmp_path):
    model = saved(tmp_path, SOFTMAX.replace("y = Div(e, s)", "d = Div(e, s) y = my.MySoftmax(d)"))
    assert run("check", "--fix", model).code == 1
    assert ops(onnx.load(model)) == ["Softmax", "MySoftmax"]


@pytest.mark.parametrize("by", ["flag", "config"])
def test_pins_mend_what_needs_static_dims(tmp_path, by):
    model = saved(tmp_path, "(float[1,1,h,5] x, float[1,1,2,2] w) => (y) { y = Conv(x, w) }")
    assert findings(model) == {("blocker", "y", False)}
    if by == "config":
        (tmp_path / "onnx-rewrite.toml").write_text('[models."*.onnx"]\ndims = { h = 3 }')
    flags = ["--dim=h=3"] * (by == "flag")
    assert findings(model, *flags) == {("blocker", "y", True)}
    assert [run("check", "--fix", model, *flags).code for _ in range(2)] == [1, 0]


def test_one_bad_file_hides_no_other_result(tmp_path):
    for name, source in (("a", SOFTMAX), ("c", UNTIDY), ("e", FOREIGN)):
        saved(tmp_path, source, f"{name}.onnx")
    (tmp_path / "b.onnx").write_text("<html>")
    (tmp_path / "d.onnx").write_text(POINTER)
    (tmp_path / ".venv").mkdir()
    saved(tmp_path / ".venv", FOREIGN)
    code, reports = check(".", "missing.onnx", "a.onnx", "--fix")
    assert code == 2
    assert [(r["path"][0], r["status"]) for r in reports] == list(
        zip("abcdem", ["fixed", "error", "fit", "skipped", "findings", "error"], strict=True)
    )
    assert "web page" in run("check", ".").err


@pytest.mark.skipif(multiprocessing.get_start_method() != "fork", reason="patches reach forks only")
def test_models_run_at_once_and_a_crash_is_one_error(tmp_path, monkeypatch):
    both, judge = multiprocessing.Barrier(2, timeout=60), workers.judge

    def meeting(path, *rest):
        both.wait()
        if path.name == "a.onnx":
            os.kill(os.getpid(), signal.SIGKILL)
        return judge(path, *rest)

    monkeypatch.setattr(workers, "judge", meeting)
    code, (a, b) = check(*(saved(tmp_path, UNTIDY, f"{n}.onnx") for n in "ab"), "--jobs", 2)
    assert (code, "signal 9" in a["message"], b["status"]) == (2, True, "fit")


def test_a_mistake_in_the_settings_stops_all_fixes(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/onnx-rewrite.toml").write_text('skip = ["nothing"]')
    models, before = [saved(tmp_path / name, SOFTMAX) for name in (".", "sub")], snapshot(tmp_path)
    assert "unknown rule 'nothing'" in refusal("check", "--fix", *models)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("pointer", ["model.onnx", "model.onnx.data"])
def test_a_pointer_that_was_never_pulled_is_skipped_with_a_notice(tmp_path, pointer):
    write(layers(), tmp_path / "model.onnx", "model.onnx.data")
    (tmp_path / pointer).write_text(POINTER)
    for path in ("model.onnx", "model.onnx.data"):
        code, out, _ = run("check", path)
        assert (code, "model.onnx: skipped" in out, "git lfs pull" in out) == (0, True, True)


def test_a_data_file_stands_for_the_models_that_name_it(tmp_path):
    write(layers(), tmp_path / "m/owner.onnx", "weights/{name}")
    write(layers(), tmp_path / "m/other.onnx", "other.bin")
    (tmp_path / "m/weights/w1").write_bytes(b"short")
    (tmp_path / "LICENSE").write_text("Words.")
    code, reports = check("--changed", "m/weights/w0", "m/weights/w1", "LICENSE")
    assert (code, [report["path"] for report in reports]) == (2, [os.path.join("m", "owner.onnx")])
    assert check("--changed", "LICENSE") == (0, [])
    assert "not an ONNX model" in refusal("check", "LICENSE")


def test_a_fix_keeps_the_data_file(tmp_path):
    model = layers()
    model.graph.node.extend(
        parse(SOFTMAX.replace("(x)", "(y)").replace("y = Div", "p = Div")).graph.node
    )
    model.opset_import[0].version, model.graph.output[0].name = 11, "p"
    path = write(model, tmp_path / "model.onnx", "model.onnx.data")
    before = snapshot(tmp_path)
    assert check("--fix", path)[1][0]["written"] == [str(path)]
    assert snapshot(tmp_path) == before | {"model.onnx": path.read_bytes()} != before
    assert same_answer(path, model)


def test_names_stay_text_in_annotations_and_on_the_terminal(tmp_path):
    model = parse(FOREIGN)
    model.graph.node[0].name = "100%\n::error::\x1b[2J"
    write(model, tmp_path / "a,b:c.onnx")
    annotation, summary = run("check", "a,b:c.onnx", "--format", "github").out.splitlines()
    assert annotation.startswith("::error file=a%2Cb%3Ac.onnx,title=onnx-rewrite%3A acme.Secret in")
    assert "'100%25\\n::error::\\x1b[2J'" in annotation
    assert summary == "1 model: 1 with findings."
    assert "\x1b" not in run("check", "a,b:c.onnx").out
    assert findings("a,b:c.onnx") == {("blocker", model.graph.node[0].name, False)}


def test_a_name_with_a_dash_is_a_file_after_two_dashes(tmp_path):
    saved(tmp_path, SOFTMAX, "-m.onnx")
    assert "-m.onnx: 1 finding" in run("check", "--", "-m.onnx").out
    assert "unrecognized" in refusal("check", "--changed", "./-m.onnx", "--nothing")


def test_a_changed_file_stands_for_the_model_that_links_to_it(tmp_path):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "m.onnx").symlink_to(blob := saved(tmp_path / "blobs", SOFTMAX, "0a1b"))
    assert findings("--changed", "blobs/0a1b") == {("hazard", "y", True)}
    blob.unlink()
    assert "a symlink to" in refusal("check", "m.onnx")
