"""What cannot be legalised is named, for the right importer, with something to do about it."""

import re
import shlex

import numpy as np
import onnx
import pytest
from support import assert_right_in_tvm, command, ops, parse, rules_fired, saved

from onnx_rewrite import rewrite
from onnx_rewrite.base import limits
from onnx_rewrite.targets import targetfile

CUSTOM = "(float[2,3] x) => (y) { t = acme.Relu<k = 2>(x) y = Tanh(t) }"


def test_a_foreign_op_stays_even_with_a_standard_name_and_blocks_only_itself():
    result = rewrite(parse(CUSTOM))
    (blocker,) = result.blockers
    assert ops(result.model) == ["Relu", "Tanh"]
    assert (blocker.node, blocker.op, blocker.importers) == ("t", "acme.Relu", ("relay", "relax"))
    assert "would run the standard op" in blocker.reason


@pytest.mark.parametrize("domain", ["acme", "my-domain"])
def test_the_rule_in_the_hint_works_once_it_is_filled_in(tmp_path, domain):
    model = parse(CUSTOM)
    model.graph.node[0].domain = domain
    rule = re.search(r"- \{.*\}", rewrite(model).blockers[0].hint)[0]
    (tmp_path / "mine.yaml").write_text(rule.replace("...", "Relu(x) * k"))
    assert rewrite(model, rules=["default", tmp_path / "mine.yaml"]).blockers == []


def test_an_allowed_op_is_no_blocker():
    assert rewrite(parse(CUSTOM), allow="acme.Relu").blockers == []


def test_a_blocker_names_the_users_source_line_and_prints_as_one_line():
    model = parse(CUSTOM)
    model.graph.node[0].name = "two\nlines\x1b[31m"
    model.graph.node[0].doc_string = "/lib/torch/nn/functional.py(12): relu\nnet.py(40): forward\n"
    (blocker,) = rewrite(model).blockers
    assert blocker.location == "net.py:40"
    assert str(blocker).isprintable()


def test_a_future_opset_is_never_fit():
    model = parse("(float[2] x) => (y) { y = Relu(x) }")
    model.opset_import[0].version = onnx.defs.onnx_opset_version() + 1
    assert "newer onnx" in rewrite(model).blockers[0].hint


def test_an_unranked_input_asks_for_its_shape():
    model = parse("(float[] x) => (y) { y = Relu(x) }")
    assert ["--shape x=" in blocker.hint for blocker in rewrite(model).blockers] == [True]
    assert rewrite(model, {"x": (2,)}).blockers == []


def test_a_blocker_of_one_importer_names_the_dims_to_pin_and_the_other_target():
    model = parse("(float[1,1,h,4] x) => (y) <float[1,1,1,2] w = {1, 2}> { y = Conv(x, w) }")
    (blocker,) = rewrite(model).blockers
    assert blocker.importers == ("relay",)
    assert "--dim h=N" in blocker.hint
    assert "--target relax" in blocker.hint
    assert rewrite(model, dims={"h": 3}).blockers == rewrite(model, target="relax").blockers == []


@pytest.mark.parametrize(("target", "stays"), [("tvm", 0), ("relay", 0), ("relax", 1), ("onnx", 1)])
def test_only_what_the_target_gets_wrong_is_legalised(target, stays):
    result = rewrite(parse("(float[2] x) => (y) { y = Sinh(x) }"), target=target)
    assert ops(result.model).count("Sinh") == stays


def test_a_custom_softmax_with_a_body_means_its_body():
    model = parse("""<ir_version: 8, opset_import: ["" : 18, "my" : 1]>
      g (float[2,3] x) => (y) { y = my.CustomSoftmax(x) }
      <domain: "my", opset_import: ["" : 18]> CustomSoftmax (p) => (q) { q = Sigmoid(p) }""")
    result = rewrite(model)
    assert ops(result.model) == ["Sigmoid"]
    assert "convert-custom-softmax" not in rules_fired(result)


@pytest.mark.parametrize("shape", ["?,1,?,?", "-1,1,?,?", '1,1,"h - 1",w', 'n,1,"a b",-1'])
def test_the_flags_in_a_hint_pin_the_model_as_it_came(tmp_path, shape):
    source = f"(float[{shape}] x) => (y) <float[1,1,1,2] w = {{1, 2}}> {{ y = Conv(x, w) }}"
    path = saved(tmp_path, source)
    flags = re.search("with (--.*?);", rewrite(path).blockers[0].hint)[1]
    done = command(path, tmp_path / "out.onnx", *shlex.split(flags.replace("N", "3")))
    assert (done.returncode, done.stderr) == (0, "")


def test_a_dynamic_split_behind_a_computed_reshape_is_no_blocker(tvm):
    model = parse("""(float[n,m,2] x, float[k,6] t) => (y) <int64[1] w = {6}, int64[1] a = {0},
      int64[1] e = {2}, int64[2] parts = {3, 3}> {
      s = Shape(x) lead = Slice(s, a, e) to = Concat<axis = 0>(lead, w) r = Reshape(t, to)
      p, q = Split<axis = 2>(r, parts) y = Mul(p, q) }""")
    feeds = [
        {"x": np.ones((n, m, 2), "f"), "t": np.arange(n * m * 6, dtype="f").reshape(-1, 6)}
        for n, m in [(1, 2), (3, 4)]
    ]
    assert_right_in_tvm(tvm, rewrite(model), model, feeds)


def test_the_hints_state_the_real_budget():
    hints = targetfile.built_in("relay").hints
    assert all(f"{limits.UNROLLED_NODES:,} nodes" in hints[op] for op in ("Loop", "Scan", "LSTM"))


def test_an_empty_input_needs_relays_vm(tmp_path):
    path = saved(tmp_path, "(float[2] x, float[n] z) => (y) { y = Concat<axis = 0>(x, z) }")
    assert "needs the VM" in command(path, tmp_path / "out.onnx", "--dim", "n=0").stdout
    assert "needs the VM" not in command(path, tmp_path / "out.onnx", "--dim", "n=1").stdout


def test_an_attribute_that_is_only_about_float8_blocks_no_other_cast():
    model = parse("opset 19 (float[2] x) => (y) { y = Cast<to = 6, saturate = 0>(x) }")
    assert not rewrite(model).blockers


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            '(float[3] x, int64[3] i) => (y) { y = ScatterElements<reduction = "avg">(x, i, x) }',
            "avg",
        ),
        ('(float[3] x) => (y) <int64[2] p = {1, 1}> { y = Pad<mode = "wrap">(x, p) }', "opset 19"),
        ("(int32[3] x) => (y) { y = Mod<fmod = 2>(x, x) }", "0 or 1"),
    ],
)
def test_an_invalid_attribute_value_is_a_blocker(source, words):
    (blocker,) = rewrite(parse(source), {"x": (3,)}).blockers
    assert words in blocker.reason and blocker.importers == ("relay", "relax")


def test_a_rule_that_declines_gives_its_reason():
    model = parse("""(float[1,1,32] x, int32[1] last, int32 total) => (float[1,1,16] y) {
      y = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, qk_output = 1>
        (x, "", "", "", "", last, total) }""")
    (blocker,) = rewrite(model).blockers
    assert "lower-group-query-attention declines it: the attribute qk_output" in blocker.reason


def test_a_dim_that_stands_for_the_end_is_a_blocker():
    (blocker,) = rewrite(parse("(uint8[2147483648] x) => (y) { y = Add(x, x) }")).blockers
    assert (blocker.node, "2^31" in blocker.reason) == ("x", True)


@pytest.mark.parametrize("target", ["relax", "relax-fast"])
def test_a_cache_of_one_window_names_the_exporters_way_out(target):
    model = parse("""(float[1,s,32] x, float[1,1,c,8] k, int32[1] last, int32 total)
      => (float[1,s,16] y) { y = com.microsoft.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 1, local_window_size = 3, sliding_window_cache = 1>
        (x, "", "", k, k, last, total) }""")
    (blocker,) = rewrite(model, target=target).blockers
    assert "windowed_kv_cache=false" in blocker.reason and "--dim" not in blocker.hint
