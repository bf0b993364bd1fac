"""The main command: its summary, its exit codes and its trace."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from support import command, saved

from onnx_rewrite import Trace

ASSUMED = "(float[n,3] x) => (y) { i = Identity(x) y = MyDomain.CustomSoftmax<dim = 1>(i) }"


def test_the_summary_has_rules_assumptions_and_a_verdict_for_each_importer(tmp_path):
    run = command(saved(tmp_path, ASSUMED), tmp_path / "out.onnx", "--rules", "default")
    assert (run.returncode, run.stderr) == (0, "")
    for expected in (
        "nodes  2 -> 1",
        "1  remove-identity",
        "MyDomain.CustomSoftmax 'y' is taken as Softmax over axis 1",
        "Relay: fit, but it needs the VM: to use relay.build, pin --dim n=N",
        "Relax: fit",
    ):
        assert expected in run.stdout


def test_blockers_exit_1_grouped_by_cause_and_the_output_is_written(tmp_path):
    source = saved(tmp_path, "(float[2] x) => (y) { a = acme.Op(x) y = acme.Op(a) }")
    run = command(source, tmp_path / "out.onnx")
    assert run.returncode == 1
    assert (tmp_path / "out.onnx").exists()
    assert "at 'a', 'y'" in run.stdout
    assert "Relax: not fit, 2 blockers" in run.stdout


@pytest.mark.parametrize("flags", [["--target", "relays"], ["--rules", "defualt"], ["--nonsense"]])
def test_bad_usage_is_one_line_and_writes_nothing(tmp_path, flags):
    run = command(saved(tmp_path, ASSUMED), tmp_path / "out.onnx", *flags)
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_unless_no_color(tmp_path, no_color, coloured):
    screen, terminal = pty.openpty()
    line = [sys.executable, "-m", "onnx_rewrite", saved(tmp_path, ASSUMED), tmp_path / "out.onnx"]
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run(line, stdout=terminal, env=environment, check=True)
    assert (b"\x1b[" in os.read(screen, 1 << 16)) == coloured


def test_the_trace_chains_by_its_hashes(tmp_path):
    traces = []
    for source, result in ((saved(tmp_path, ASSUMED), "a.onnx"), (tmp_path / "a.onnx", "b.onnx")):
        command(source, tmp_path / result, "--trace", tmp_path / "trace.json", "--dim", "n=2")
        traces.append(json.loads((tmp_path / "trace.json").read_text()))
    first, second = traces
    assert first["version"] == 1
    assert first["options"]["dims"] == {"n": 2}
    assert first["hashes"]["before"] != first["hashes"]["after"] == second["hashes"]["before"]
    assert [(step["rule"], step["exactness"]) for step in first["steps"]] == [
        ("pin-dims", "requested"),
        ("convert-custom-softmax", "assumed"),
        ("remove-identity", "exact"),
        ("declare-types", "exact"),
    ]


def test_a_stored_trace_of_version_1_opens_whole():
    stored = (Path(__file__).parents[1] / "stored" / "trace-1.json").read_text()
    assert json.loads(Trace.from_json(stored).to_json()) == json.loads(stored)


def test_rules_are_listed_and_shown():
    assert "fuse-softmax" in command("rules").stdout
    assert "Exp(x)" in command("rules", "fuse-softmax").stdout


def test_rewriting_does_not_pay_for_importing_onnx(tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "onnx_rewrite"]
    run = subprocess.run(
        [*line, saved(tmp_path, ASSUMED), tmp_path / "out.onnx"], capture_output=True, text=True
    )
    imported = {row.rpartition("|")[2].strip() for row in run.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"onnx", "onnxruntime", "networkx", "tvm"}
