"""The targets of the older releases of Relax, against those releases."""

from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper
from support import assert_right_in_tvm, parse, saved

from onnx_rewrite import rewrite
from onnx_rewrite.targets import targetfile

FROM_THE_END = """(float[2,3] x) => (float[2,1] y) <int64[2,1] at = {-1, -2}> {
    y = GatherElements<axis = 1>(x, at) }"""


@pytest.mark.slow
def test_each_defect_that_0_27_lacks_shows(cli, older_relax):
    tvm, target = older_relax
    newer = targetfile.built_in({"relax-0.25": "relax-0.26", "relax-0.26": "relax"}[target])
    own = targetfile.built_in(target).defects.keys() - newer.defects.keys()
    ran = cli("defects", *own, "--tvm-python", tvm.python)
    assert ran.code == 0, ran.out
    assert f"{len(own)} shown" in ran.out


def test_compile_picks_the_target_of_the_release(cli, older_relax):
    tvm, _ = older_relax
    ran = cli("compile", saved(Path(), FROM_THE_END), "-o", "m.so", "--tvm-python", tvm.python)
    assert ran.code == 0, ran.out + ran.err
    assert "wrap-element-indices" in Path("m.so.trace.json").read_text()
    assert "fell back" not in ran.out


@pytest.mark.slow
def test_verify_judges_by_the_target_of_the_release(cli, older_relax):
    tvm, target = older_relax
    model = saved(Path(), FROM_THE_END)
    ran = cli("verify", model, "--tvm-python", tvm.python)
    assert ran.code == 3
    assert f"--target {target}" in ran.out
    assert cli(model, "out.onnx", "--target", target).code == 0
    assert cli("verify", model, "out.onnx", "--tvm-python", tvm.python).code == 0


def test_an_expand_between_unrelated_dims(older_relax):
    tvm, target = older_relax
    model = parse("(float[n] x, float[m] z) => (y) { to = Shape(z) y = Expand(x, to) }")
    assert_right_in_tvm(tvm, rewrite(model, target=target), model)


@pytest.mark.slow
def test_compile_profiles_and_sets_weights_apart_in_an_older_relax(older_relax, tmp_path):
    model = parse("(float[2,64] x) => (y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((64, 128), "float32"), "w"))
    made = rewrite(model, external_data="always").compile(
        tmp_path / "m.so", tvm_python=older_relax[0].python, profile=True
    )
    assert made.verified and tmp_path / "m.so.weights.npz" in made.files
    assert made.profile[0].nodes == ("MatMul 'y'",)
