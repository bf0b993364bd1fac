"""`compile` without tuning, in both real TVMs."""

import json
import os
import platform
import re
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import command, parse, saved

from onnx_rewrite import BlockedError, TVMError, UsageError, rewrite
from onnx_rewrite.backends.process import TVMProcess
from onnx_rewrite.tvm_side import weights_file
from onnx_rewrite.verify import examples, oracle

MANUAL = (Path(__file__).parents[2] / "docs/compile.md").read_text()
RELU = "(float[2,3] x) => (y) { y = Relu(x) }"
DEPLOY = """
import sys
sys.modules["onnx_rewrite"] = sys.modules["onnx"] = None
{manual}
np.savez(sys.argv[3], *run(sys.argv[1], np.load(sys.argv[2])))
"""


def classifier(folder):
    model = parse("""opset 11 (float[n,64] x, float[1] unused) => (float[n,128] y, int64[n] best) {
      h = MatMul(x, w) e = Exp(h) s = ReduceSum<axes = [1]>(e) y = Div(e, s)
      best = ArgMax<axis = 1, keepdims = 0>(h)
    }""")
    model.graph.input[0].name = model.graph.node[0].input[0] = "input.1"
    weight = np.random.default_rng(0).normal(0, 0.1, (64, 128)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weight, "dense.w"))
    model.graph.node[0].input[1] = "dense.w"
    onnx.save(model, folder / "model.onnx")
    return model


def run_by_the_manual(tvm, library, feeds):
    folder = library.parent
    np.savez(folder / "in.npz", **feeds)
    script = DEPLOY.format(manual=re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    line = [tvm.python, "-c", script, library, folder / "in.npz", folder / "out.npz"]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def assert_right_with_the_runtime_alone(tvm, library, model):
    done = run_by_the_manual(tvm, library, feeds := examples.feeds_for(model))
    assert done.returncode == 0, done.stderr
    with np.load(library.parent / "out.npz") as out:
        assert oracle.mismatch(list(out.values()), oracle.answers(model, [feeds])[0][0]) == ""


def test_a_dynamic_model_becomes_a_library_that_runs_without_us(tvm, tmp_path):
    model, library = classifier(tmp_path), tmp_path / "m.so"
    (tmp_path / "onnx_rewrite.py").write_text("raise ImportError('not in the Python of TVM')")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{tvm.python}" "$@"\n')
    python.chmod(0o755)
    done = command("compile", tmp_path / "model.onnx", "-o", library, "--tvm-python", python)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"untuned +[\d.]+ ms.*\n +onnxruntime +[\d.]+ ms\nVerified", done.stdout)
    about = json.loads((tmp_path / "m.so.json").read_text())
    assert about["executor"] == f"{tvm.importer}_vm"
    assert about["inputs"][0] == {
        "name": "input.1",
        "tvm_name": "input_1" if tvm.importer == "relax" else "input.1",
        "dtype": "float32",
        "shape": ["n", 64],
    }
    assert "fuse-softmax" in (tmp_path / "m.so.trace.json").read_text()
    assert_right_with_the_runtime_alone(tvm, library, model)


@pytest.mark.parametrize(
    ("pipeline", "dims"),
    [
        ("fast", {"n": 3}),
        pytest.param("fast", {}, marks=pytest.mark.slow),
        pytest.param("stock", {"n": 3}, marks=pytest.mark.slow),
    ],
)
def test_weights_apart_are_packed_and_no_others_are_taken(tvm, tmp_path, capfd, pipeline, dims):
    model, library, weights = classifier(tmp_path), tmp_path / "m.so", tmp_path / "m.so.weights.npz"
    result = rewrite(model, dims=dims, external_data="always")
    compiled = result.compile(library, tvm_python=tvm.python, pipeline=pipeline)
    assert compiled.verified and compiled.pipeline == pipeline and weights in compiled.files
    assert capfd.readouterr() == ("", "")
    with np.load(weights) as stored:
        weight, stamp = stored.values()
    is_packed = pipeline == "fast" and (tvm.importer == "relax" or bool(dims))
    assert weight.ndim == (3 if is_packed else 2)  # in panels
    assert weight.tobytes()[:256] not in library.read_bytes()
    assert all(array.ctypes.data % 64 == 0 for array in weights_file.mapped(str(weights))[:-1])
    assert_right_with_the_runtime_alone(tvm, library, model)

    other = weights_file.Handle(weight.shape, "float32", lambda: [weight + 1])
    weights_file.write(str(weights), [other], stamps_values=bool(stamp.size))
    done = run_by_the_manual(tvm, library, examples.feeds_for(model))
    assert done.returncode == 1 and re.search("belong.to.this.library", done.stderr)


def test_large_weights_are_not_in_both_runtimes_at_once(relax, tmp_path, monkeypatch):
    monkeypatch.setattr("onnx_rewrite.compile.build._MOST_HELD_TWICE", 0)
    said = []
    compiled = rewrite(classifier(tmp_path)).compile(
        tmp_path / "m.so", tvm_python=relax.python, progress=said.append
    )
    assert set(compiled.latency) == {"untuned", "onnxruntime"}
    loaded = said.index("loading onnxruntime")
    assert any("the library" in line for line in said[:loaded])
    assert not any("the library" in line for line in said[loaded:]), said


def test_an_earlier_librarys_weights_go_with_it(relax, tmp_path):
    (tmp_path / "m.so.weights.npz").write_text("of an earlier library")
    compiled = rewrite(parse(RELU)).compile(tmp_path / "m.so", tvm_python=relax.python)
    assert sorted(tmp_path.iterdir()) == sorted(compiled.files) and len(compiled.files) == 4


@pytest.mark.parametrize(
    "ending", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_a_signal_leaves_the_old_library_and_no_temporary_file(relax, tmp_path, ending):
    for name in ("tmp", "out"):
        (tmp_path / name).mkdir()
    (library := tmp_path / "out/m.so").write_text("the old one")
    os.mkfifo(tmp_path / "linking")
    (linker := tmp_path / "linker").write_text(f"#!/bin/sh\nexec sleep 600 > {tmp_path}/linking\n")
    linker.chmod(0o755)
    line = [sys.executable, "-m", "onnx_rewrite", "compile", saved(tmp_path, RELU), "-o", library]
    line += ["--tvm-python", relax.python, "--cc", linker]
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen(line, env=environment) as child, (tmp_path / "linking").open() as pipe:
        assert list((tmp_path / "tmp").iterdir())
        child.send_signal(ending)
        assert pipe.read() == ""  # the linker has ended too
    assert child.returncode == -ending
    assert list((tmp_path / "tmp").iterdir()) == []
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["the old one"]


def test_a_kernel_with_no_schedule_is_counted_and_the_ir_can_be_dumped(relax, tmp_path):
    model = saved(tmp_path, "(float[4,9] x) => (y, i) <int64[1] k = {2}> { y, i = TopK(x, k) }")
    environment = os.environ | {"ONNX_REWRITE_DUMP_IR": str(tmp_path / "ir")}
    flags = "-o", tmp_path / "m.so", "--tvm-python", relax.python, "--tvm-target", "llvm"
    done = command("compile", model, *flags, env=environment)
    assert re.search(
        r"1 kernel with no schedule of ours\n +\w*topk\w*, from TopK 'y'\n", done.stdout
    )
    phases = [path.stem[4:] for path in sorted((tmp_path / "ir").iterdir())]
    assert phases == ["imported", "planned", "fused", "scheduled", "lowered"]


def test_a_schedule_that_fails_is_reported_and_is_an_error_in_the_probe(relax, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import tvm.s_tir\ndel tvm.s_tir.Schedule.vectorize")
    (python := tmp_path / "python").write_text(
        f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{relax.python}" "$@"\n'
    )
    python.chmod(0o755)
    model = parse("(float[2,64] x) => (y) { y = Neg(x) }")
    compiled = rewrite(model).compile(tmp_path / "m.so", tvm_python=python)
    ((_, nodes, cause),) = compiled.unscheduled
    assert compiled.verified and nodes == ("Neg 'y'",) and "vectorize" in cause
    with TVMProcess(python) as broken:
        run = broken.run(model.SerializeToString(), [], "fast")
    assert run.stage == "compile" and "our schedule failed" in run.cause


@pytest.mark.parametrize("dims", [{"n": 3}, pytest.param({}, marks=pytest.mark.slow)])
def test_the_profile_names_the_nodes_of_the_users_model(tvm, tmp_path, dims):
    model = classifier(tmp_path)
    model.graph.node[0].name = "projection"
    compiled = rewrite(model, dims=dims).compile(
        tmp_path / "m.so", tvm_python=tvm.python, tvm_target="llvm -num-cores 4", profile=True
    )
    assert compiled.pipeline == "fast" and compiled.verified
    assert sum(kernel.share for kernel in compiled.profile) == pytest.approx(1)
    (product,) = (k for k in compiled.profile if re.search("matmul|dense", k.name) and k.nodes)
    assert product.nodes == ("MatMul 'projection'",)
    softmax = {node for k in compiled.profile if "softmax" in k.name for node in k.nodes}
    assert softmax == {"Exp 'e'", "ReduceSum 's'", "Div 'y'"}
    assert sorted(path.name for path in tmp_path.glob("m.so*")) == [
        "m.so", "m.so.json", "m.so.runtime.so", "m.so.trace.json",
    ]  # fmt: skip


def test_the_fuse_set_goes_with_the_fast_pipeline(relax, tmp_path):
    model = parse("""opset 13 (float[4,16] x) => (float[4,16] y)
      <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
      d = Div(x, root) e = Erf(d) s = Add(e, one) p = Mul(x, s) y = Mul(p, half)
    }""")
    for pipeline in "fast", "stock":
        compiled = rewrite(model).compile(
            tmp_path / "m.so", tvm_python=relax.python, pipeline=pipeline
        )
        assert json.loads((tmp_path / "m.so.json").read_text())["pipeline"] == pipeline
        assert compiled.verified
        assert ("gelu" in (tmp_path / "m.so.trace.json").read_text()) == (pipeline == "fast")


@pytest.mark.parametrize("is_wrong", [False, True], ids=["not built", "wrong"])
def test_a_failed_fast_library_gives_way_to_the_stock_one(relax, tmp_path, is_wrong):
    first_link = "echo no luck >&2; exit 1"
    if is_wrong:
        other = rewrite(parse(RELU.replace("Relu", "Neg")))
        other.compile(tmp_path / "neg.so", tvm_python=relax.python)
        first_link = f'while [ "$1" != -o ]; do shift; done; cp {tmp_path}/neg.so "$2"'
    (linker := tmp_path / "linker").write_text(
        f'#!/bin/sh\nif mkdir {tmp_path}/linked; then {first_link}; else exec g++ "$@"; fi\n'
    )
    linker.chmod(0o755)
    compiled = rewrite(parse(RELU)).compile(
        tmp_path / "m.so", tvm_python=relax.python, cc=str(linker)
    )
    assert json.loads((tmp_path / "m.so.trace.json").read_text())["options"]["target"] == "relax"
    assert compiled.pipeline == "stock" and compiled.verified
    assert "fell back to the stock pipeline" in compiled.notes[-1]
    assert ("differs from the original" in compiled.notes[-1]) == is_wrong


def test_a_library_has_to_stop_over_a_bound_and_where_shared_dims_differ(relax, tmp_path):
    model = parse("""(float[n,1] x, float[n,3] z) => (y) {
      s = Shape(z) e = Expand(x, s) y = Add(e, z) }""")
    library = tmp_path / "m.so"
    assert rewrite(model, dims={"n": "<=4"}).compile(library, tvm_python=relax.python).verified
    feeds = {"x": np.ones((1, 1), "float32"), "z": np.ones((2, 3), "float32")}
    assert "as the model calls both 'n'" in run_by_the_manual(relax, library, feeds).stderr

    rewrite(model).compile(tmp_path / "any.so", tvm_python=relax.python)
    (linker := tmp_path / "linker").write_text(
        f'#!/bin/sh\ncase "$*" in *session.c*) exec g++ "$@";; esac\ncp {tmp_path}/any.so "$4"\n'
    )
    linker.chmod(0o755)
    with pytest.raises(TVMError, match="answers where n is over its bound"):
        rewrite(model, dims={"n": "<=4"}).compile(
            library, tvm_python=relax.python, cc=str(linker), pipeline="stock"
        )


def test_a_wrong_library_is_not_written(relax, tmp_path):
    model = saved(  # TVM ignores both the domain and the function
        tmp_path,
        """<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
        g (float[2,3] x) => (float[2,3] y) { y = local.Relu(x) }
        <domain: "local", opset_import: ["" : 18]> Relu (p) => (q) { q = Neg(p) }""",
    )
    (library := tmp_path / "m.so").write_text("the old one")
    flags = "--skip", "inline-functions", "--force", "--tvm-python", relax.python
    done = command("compile", model, "-o", library, *flags)
    assert done.returncode == 3
    assert "differs from the original" in done.stderr and "values differ" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "m.so"}
    assert library.read_text() == "the old one"


def test_what_onnxruntime_cannot_run_is_not_called_verified(relax, tmp_path):
    model = saved(tmp_path, "(float[2,3] x) => (float[2,3] y) { y = acme.Relu(x) }")
    flags = "--allow", "acme.Relu", "--tvm-python", relax.python
    done = command("compile", model, "-o", tmp_path / "m.so", *flags)
    assert done.returncode == 4, done.stdout + done.stderr
    assert "Not verified" in done.stdout and "onnxruntime cannot run" in done.stdout
    assert (tmp_path / "m.so").exists()


def test_a_cross_build_says_that_it_was_not_run(tvm, tmp_path):
    arch, elf_machine = ("aarch64", 183) if platform.machine() == "x86_64" else ("x86_64", 62)
    target = "--tvm-target", f"llvm -mtriple={arch}-linux-gnu", "--tvm-python", tvm.python
    done = command("compile", saved(tmp_path, RELU), "-o", tmp_path / "m.tar", *target)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"not run, as it is a cross build for {arch}" in done.stdout
    with tarfile.open(tmp_path / "m.tar") as archive:
        machines = {archive.extractfile(member).read(20)[18] for member in archive}
    assert machines == {elf_machine}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tvm_target": "lvm"}, "TVM does not take the target 'lvm'"),
        ({"tvm_target": "llvm -mcpu=cortex-a72"}, "give -mtriple=aarch64-linux-gnu"),
        ({"tvm_target": "llvm -mtriple=powerpc64-unknown-freebsd"}, "cross compiler with --cc"),
    ],
)
def test_a_target_that_cannot_be_built_for(relay, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        rewrite(parse(RELU)).compile(tmp_path / "m.so", tvm_python=relay.python, **options)


def test_blockers_stop_it_before_tvm_starts(tmp_path):
    model = saved(tmp_path, "(float[2] x) => (y) { y = acme.Odd(x) }")
    done = command("compile", model, "-o", tmp_path / "m.so", "--tvm-python", tmp_path / "none")
    assert done.returncode == 1
    assert "acme.Odd" in done.stdout and "nothing was built" in done.stderr
    with pytest.raises(BlockedError):
        rewrite(model).compile(tmp_path / "m.so")
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("m.onnx", {}, UsageError, r"name it m\.so"),
        ("m.so", {"tune": -1}, UsageError, "trials"),
        ("m.so", {"jobs": 0}, UsageError, "at least 1"),
        ("m.so", {"rtol": float("nan")}, UsageError, "tolerance"),
        ("m.so", {"tuning_log": "none.json"}, UsageError, "there is no tuning log"),
        ("m.so", {"rpc_key": "board"}, UsageError, "go together"),
        ("m.so", {"rpc_key": "board", "rpc_tracker": "9190"}, UsageError, "HOST:PORT"),
        ("m.so", {"tvm_python": "./none"}, TVMError, "cannot start the Python"),
    ],
)
def test_bad_options(tmp_path, name, options, error, message):
    with pytest.raises(error, match=message):
        rewrite(parse(RELU)).compile(tmp_path / name, **options)
