"""Following a hint, or the command under the blockers, ends with a fit model."""

import re
import shlex

import pipeline_models
import pytest
from support import parse

from onnx_rewrite import rewrite
from onnx_rewrite.cli.main import main

CONV = "(float[{}] x) => (y) <float[1,1,1,2] w = {{1, 2}}> {{ y = Conv(x, w) }}"
ZIP_MAP = """(float[n,2] x) => (seq(map(int64, float)) y) {
  p = Softmax(x) y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 7]>(p) }"""
LSTM = """(float[length,1,1] x, float[1,4,1] w, float[1,4,1] r) => (y) {
  y = LSTM<hidden_size = 1>(x, w, r) }"""
ENDLESS_LOOP = """(float[2] x, int64 trips) => (y) <bool go = {1}> {
  y = Loop(trips, go, x) <body = step (int64 i, bool more, float[2] sum)
    => (bool again, float[2] next) { again = Identity(more) next = Tanh(sum) }> }"""

# A model, the flags that one of its hints gives, and those that the command adds.
CASES = {
    "a named dim": (CONV.format("1,1,h,4"), "--dim h=N", "--dim h=5"),
    "unnamed dims": (CONV.format("1,1,?,4"), "--shape x=1,1,N,4", "--shape x=1,1,5,4"),
    "a bound": (LSTM, "--dim 'length<=N'", "--dim 'length<=64'"),
    "a map": (ZIP_MAP, "--rules default,tensor-outputs", "--rules default,tensor-outputs"),
    "a string label": (
        """(float[n,2] x) => (string[n] y) <string[2] names = {"no", "yes"}> {
          best = ArgMax<axis = 1, keepdims = 0>(x) y = Gather(names, best) }""",
        "--rules default,tensor-outputs",
        "--rules default,tensor-outputs",
    ),
    "noise": (
        "(float[n] x) => (y) { e = RandomNormalLike(x) y = Add(x, e) }",
        "--rules default,random-as-inputs",
        "--rules default,random-as-inputs",
    ),
    "an unread op": (
        "(float[2] x) => (y) { t = acme.Log(x) y = Neg(x) }",
        "--rules default,prune",
        "--rules default,prune",
    ),
}


def run(capsys, *words):
    code = main([*map(str, words)])
    return code, capsys.readouterr().out


def saved(folder, model):
    path = folder / "my model.onnx"
    path.write_bytes(model.SerializeToString())
    return path, folder / "out.onnx"


def offered(output):
    lines = [line for line in output.splitlines() if line.startswith("  onnx-rewrite ")]
    return shlex.split(lines[0])[1:] if lines else None


@pytest.mark.parametrize("name", CASES)
def test_the_hint_and_the_command_each_end_with_a_fit_model(tmp_path, capsys, name):
    source, hinted, added = CASES[name]
    paths = saved(tmp_path, parse(source))
    code, output = run(capsys, *paths)
    assert code == 1
    assert hinted in " ".join(re.findall("hint: (.*)", output))
    assert run(capsys, *paths, *shlex.split(hinted.replace("N", "3")))[0] == 0
    assert offered(output) == [*map(str, paths), *shlex.split(added)]
    assert run(capsys, *offered(output))[0] == 0


def test_the_command_joins_what_several_blockers_need_to_the_users_own_flags(tmp_path, capsys):
    model = parse("""(float[length,1,1] x, float[1,4,1] w, float[1,4,1] r) => (y) {
      e = RandomUniformLike(x) noisy = Add(x, e) y = LSTM<hidden_size = 1>(noisy, w, r) }""")
    output = run(capsys, *saved(tmp_path, model), "--rules", "default,strict")[1]
    flags = "--rules default,strict --rules random-as-inputs --dim length<=64"
    assert offered(output)[2:] == flags.split()
    code, output = run(capsys, *offered(output))
    assert code == 0
    assert "random_e: float32[length, 1, 1], uniform from 0 to 1" in output
    assert "length is at most 64" in output


def test_the_command_gives_up_an_importer_where_nothing_else_helps(tmp_path, capsys):
    output = run(capsys, *saved(tmp_path, parse(ENDLESS_LOOP)))[1]
    assert offered(output)[2:] == ["--target", "relay"]
    assert run(capsys, *offered(output))[0] == 0


def test_no_command_is_offered_where_no_flag_is_enough(tmp_path, capsys):
    paths = saved(tmp_path, parse(ENDLESS_LOOP))
    code, output = run(capsys, *paths, "--target", "relax")
    assert (code, offered(output)) == (1, None)


def test_the_other_importer_is_named_only_if_it_takes_the_whole_model():
    sort = pipeline_models.model(pipeline_models.SIZES["sort of survivors"], "n")
    (blocker,) = rewrite(sort).blockers
    assert "--target relay" in blocker.hint
    assert rewrite(sort, target="relay").blockers == []
    assert "--dim 'n<=N'" in blocker.hint
    assert rewrite(sort, dims={"n": "<=9"}).blockers == []
    sort.graph.node.add(op_type="Log", domain="acme", input=["y"], output=["logged"])
    sort.graph.output.add(name="logged")
    sort.opset_import.add(domain="acme", version=1)
    assert not any("--target" in blocker.hint for blocker in rewrite(sort).blockers)


def test_a_map_is_not_told_to_pin_its_dims():
    assert not any("--dim" in blocker.hint for blocker in rewrite(parse(ZIP_MAP)).blockers)


def test_cutting_before_a_blocker_ends_with_a_fit_model():
    model = parse("(float[2,2] x) => (y) { n = Neg(x) y = Cast<to = 8>(n) }")
    assert "--outputs" in rewrite(model).blockers[0].hint
    assert rewrite(model, outputs="n").blockers == []
