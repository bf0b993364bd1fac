"""The scripts in examples/, run as a user would. `tuning.py` is in test_tuning.py."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import assert_same_answers, ops

from onnx_rewrite.verify import examples, oracle

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *words):
    line = [sys.executable, EXAMPLES / f"{name}.py", *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for name in ("expand", "dynamic_softmax", "custom_softmax"):
        (folder / f"{name}.txt").write_text(run(name, folder))
    return folder


def is_right(tvm, path, meaning):
    feeds = [examples.feeds_for(meaning, variant) for variant in (0, 1)]
    wants, _ = oracle.answers(meaning, feeds)
    ran = tvm.run(path, feeds)
    return not ran.stage and not any(map(oracle.mismatch, ran.outputs, wants))


def test_expand_legalises_what_relax_cannot_run(folder, tvm):
    original = onnx.load(folder / "expand.onnx")
    assert is_right(tvm, folder / "expand.onnx", original) == (tvm.importer == "relay")
    assert is_right(tvm, folder / "expand.tvm.onnx", original)


@pytest.mark.slow
def test_dynamic_softmax_stays_dynamic(folder, tvm):
    original = onnx.load(folder / "dynamic_softmax.onnx")
    assert is_right(tvm, folder / "dynamic_softmax.tvm.onnx", original)
    assert is_right(tvm, folder / "dynamic_softmax.onnx", original) == (tvm.importer == "relax")


def test_custom_softmax_shows_its_assumption(folder, tvm):
    rewritten = onnx.load(folder / "custom_softmax.tvm.onnx")
    assert "(assumed)" in (folder / "custom_softmax.txt").read_text()
    assert ops(rewritten) == ["MatMul", "Softmax"]
    assert not is_right(tvm, folder / "custom_softmax.onnx", rewritten)
    assert is_right(tvm, folder / "custom_softmax.tvm.onnx", rewritten)


def test_large_model_keeps_its_weights_beside_it(tmp_path):
    assert "fuse-softmax" in run("large_model", tmp_path, "--megabytes", 13)
    assert (tmp_path / "large.tvm.onnx.data").stat().st_size > 12e6
    assert_same_answers(*(onnx.load(tmp_path / name) for name in ("large.onnx", "large.tvm.onnx")))


@pytest.mark.slow
def test_the_detector_finds_both_squares_and_then_nothing(tmp_path, relax):
    said = run("detector", tmp_path)
    assert "squares: boxes [[2.0, 4.0, 10.0, 12.0], [20.0, 16.0, 28.0, 24.0]]" in said
    assert "night: boxes [], scores []" in said


@pytest.mark.slow
def test_the_decoder_says_what_onnxruntime_does(tmp_path, relax):
    said = run("decoder", tmp_path)
    feeds = [{"start": np.array([start])} for start in range(1, 8)]
    wants = [
        tokens.ravel().tolist()
        for (tokens,) in oracle.answers(onnx.load(tmp_path / "decoder.onnx"), feeds)[0]
    ]
    assert {1, 6} < set(map(len, wants))
    assert said.splitlines()[-7:] == [f"{start} -> {want}" for start, want in enumerate(wants, 1)]
