"""The commands on a Python that lacks what only POSIX has, as on Windows."""

import os

import pytest
from support import command, saved

SITE = """
import multiprocessing, os, sys
for name in "fork forkpty killpg pread fchmod sched_getaffinity copy_file_range O_TMPFILE".split():
    if hasattr(os, name):
        delattr(os, name)
if "tvm_side" not in str(sys.orig_argv):  # TVM itself asks for it on Linux
    sys.modules["fcntl"] = None
multiprocessing.set_start_method("spawn")
"""
MODEL = "(float[2,3] x) => (float[2,3] y) { y = Sin(x) }"


@pytest.fixture
def bare(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(SITE)
    environment = os.environ | {"PYTHONPATH": str(site)}
    return lambda *words: command(*words, cwd=tmp_path, env=environment)


def test_check_fixes_several_models(bare, tmp_path):
    for name in ("a.onnx", "b.onnx"):
        saved(tmp_path, MODEL.replace("[2,3] x", "[-1,3] x"), name)
    done = bare("check", "--fix", "a.onnx", "b.onnx", "--external-data=always")
    assert (done.returncode, done.stderr, "2 rewritten" in done.stdout) == (1, "", True)


@pytest.mark.slow
def test_verify_runs_in_tvm(bare, tmp_path, relay):
    done = bare("verify", saved(tmp_path, MODEL), "--tvm-python", relay.python)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert "with the VM" in done.stdout and "with relay.build" in done.stdout


def test_compile_builds_and_checks(bare, tmp_path, relax):
    done = bare("compile", saved(tmp_path, MODEL), "-o", "m.so", "--tvm-python", relax.python)
    assert (done.returncode, (tmp_path / "m.so").exists()) == (0, True), done.stderr
