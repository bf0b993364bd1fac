"""`verify --in-tvm`, against the real TVMs."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from rounding_models import SPEECH
from support import saved

from onnx_rewrite.verify import run

RESIZE = (
    'Resize<mode = "linear">(%s, roi, scales)',
    "float[0] roi = {}, float[4] scales = {1, 1, 1.75, 1.5}",
)
CONV_TRANSPOSE = (
    "ConvTranspose<kernel_shape = [2, 2], strides = [2, 2], output_shape = [4, 4]>(%s, w)",
    "float[1,1,2,2] w = {-0.3, -0.9, 0.2, 0.8}",
)


def buried(call, weights, depth):
    """The node `culprit`, with as many harmless nodes before it as after it."""
    lines, last = [], "x"
    for i in range(2 * depth + 1):
        name = "culprit" if i == depth else f"v{i}"
        lines.append(f"{name} = {call % last if i == depth else f'Neg({last})'}")
        last = name
    head = f"opset 11 (float[1,1,3,3] x) => (float[?,?,?,?] {last}) <{weights}>"
    return saved(Path(), f"{head} {{ {' '.join(lines)} }}")


@pytest.fixture
def verify(cli, monkeypatch):
    """The command, on a TVM that is already running: starting one takes seconds."""

    def in_tvm(process, *words):
        with monkeypatch.context() as patch:
            patch.setattr(run, "TVMProcess", lambda _: process)
            patch.setattr(process, "close", lambda: None)
            return cli("verify", *words, "--in-tvm")

    return in_tvm


def test_the_other_python_is_started_and_relay_runs_both_ways(cli, relay):
    path = saved(Path(), "(float[2,3] x) => (float[2,3] y) { y = Sin(x) }")
    ran = cli("verify", path, "--tvm-python", relay.python)
    assert ran.code == 0 and "with the VM" in ran.out and "with relay.build" in ran.out


@pytest.mark.parametrize(("node", "depth"), [(RESIZE, 100), (CONV_TRANSPOSE, 3)])
def test_a_buried_node_is_named_saved_and_fixed(cli, verify, relax, node, depth):
    path, op = buried(*node, depth), node[0].partition("<")[0]
    ran = verify(relax, path, "--repro=bug.onnx")
    assert ran.code == 3 and f"the first node that goes wrong is {op} 'culprit'" in ran.out
    onnx.checker.check_model("bug.onnx", full_check=True)
    assert [each.op_type for each in onnx.load("bug.onnx").graph.node] == [op]
    assert verify(relax, "bug.onnx", "--inputs=bug.npz", "--expect=bug.npz").code == 3
    assert cli(path, "out.onnx", "--target=relax").code == 0
    assert verify(relax, path, "out.onnx").code == 0


def test_a_node_that_cannot_be_imported_is_named(verify, tvm):
    ran = verify(tvm, buried("Det(%s)", "float unused = {0}", 8), "--repro=bug.onnx")
    assert ran.code == 3 and "cannot import" in ran.out
    assert "the first node that goes wrong is Det 'culprit'" in ran.out
    assert [node.op_type for node in onnx.load("bug.onnx").graph.node] == ["Det"]


def test_a_nan_that_only_tvm_drops_is_named(verify, relax):
    source = "(float[2] x) => (float[2] y) { a = Neg(x) r = Relu(a) y = Sin(r) }"
    np.savez("in.npz", x=np.array([np.nan, -1], np.float32))
    ran = verify(relax, saved(Path(), source), "--inputs=in.npz")
    assert ran.code == 3 and "that goes wrong is Relu 'r'" in ran.out
    assert "comes from the input 'x'" in ran.out


def test_an_op_that_only_tvm_runs_needs_expected_outputs(verify, relax):
    path = saved(Path(), "(float[2] x) => (float[2] y) { y = acme.Neg(x) }")
    np.savez("io.npz", x=[1.0, 2.0], y=[-1.0, -2.0])
    np.savez("other.npz", y=[1.0, 2.0])
    assert verify(relax, path).code == 4
    assert verify(relax, path, "--inputs=io.npz", "--expect=io.npz").code == 0
    assert verify(relax, path, "--inputs=io.npz", "--expect=other.npz").code == 3


def test_random_numbers_of_tvm_are_no_mismatch(verify, relay):
    source = "(float[4] x) => (float[4] y, float[4] z) { y = RandomUniformLike(x) z = Neg(x) }"
    ran = verify(relay, saved(Path(), source))
    assert ran.code == 4 and "y: TVM gives an answer, but random ops feed it" in ran.out


def test_rounding_that_the_model_amplifies_is_no_mismatch(verify, relax):
    ran = verify(relax, saved(Path(), SPEECH.replace("frames", "20").replace("samples", "600")))
    assert ran.code == 4 and "amplifies rounding at Sin 'y'" in ran.out
    assert "TVM gets each node right" in ran.out


def test_a_wrong_node_is_named_where_noise_hides_it_in_the_output(verify, relax):
    call, weights = RESIZE
    source = f"""opset 11 (float[1,1,3,3] x) => (float[?,?,?,?] y) <{weights}, float k = {{9e9}}> {{
        culprit = {call % "x"} phase = Mul(culprit, k) y = Sin(phase) }}"""
    ran = verify(relax, saved(Path(), source))
    assert ran.code == 3 and "the first node that goes wrong is Resize 'culprit'" in ran.out


SINE = "(float[2,3] x) => (float[2,3] y) { y = Sin(x) }"


def test_relax_runs_the_fast_pipeline_too_and_is_judged_by_its_own_target(verify, relax):
    ran = verify(relax, saved(Path(), SINE))
    assert ran.code == 0 and "with the VM" in ran.out and "with the fast pipeline" in ran.out
    assert "as the target relax\n" in ran.out and "probe" not in ran.out


def test_a_release_that_no_target_describes_gets_a_warning(verify, relax, monkeypatch):
    monkeypatch.setattr(relax, "version", "0.99.0")
    ran = verify(relax, saved(Path(), SINE))
    assert ran.code == 0 and "no target describes" in ran.out and "onnx-rewrite probe" in ran.out


def test_a_flaw_of_the_file_is_named(verify, relax):
    path = saved(Path(), "(float[2] x) => (float[2] y) { y = Sin(a) a = Neg(x) }")
    ran = verify(relax, path)
    assert ran.code == 3 and "node 'y': it stands before a node that it reads" in ran.out
