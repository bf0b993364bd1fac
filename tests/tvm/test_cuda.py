"""CUDA: what NVRTC compiles, what the kernels compute, and what `compile` says.

Values are checked in `emulator/`, which runs TVM's CUDA C on the CPU, and under the marker `gpu`
on a real one.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from fast_models import nonfinite_activations
from support import assert_right_in_tvm, command, ops, parse, saved

from onnx_rewrite import UsageError, rewrite
from onnx_rewrite.backends.process import TVMProcess
from onnx_rewrite.engine import rulesets
from onnx_rewrite.probe import defects
from onnx_rewrite.targets import targetfile
from onnx_rewrite.tvm_side.records import Platform, Survey
from onnx_rewrite.verify import examples, oracle

TARGET = "relax-cuda"
EXAMPLES = [
    example
    for rule in rulesets.built_in_rules().values()
    for example in examples.of(rule)
    if example.fires and (example.target == TARGET or rule.name == "bind-dims-first")
]
DEFECTS = [
    defect
    for name, defect in targetfile.built_in(TARGET).defects.items()
    if name not in targetfile.built_in("relax").defects
]
RELU = "(float[3] x) => (y) { y = Relu(x) }"
LAYER = """(float[2,3,8,8] x, float[4,3,3,3] w) => (y) <float two = {2}> {
  c = Conv<pads = [1, 1, 1, 1]>(x, w) y = Pow(c, two) }"""
MASKED = """(float[4,8] a, float[8,4] w, bool[4,1] keep, float fill) => (y) {
  p = MatMul(a, w) y = Where(keep, fill, p) }"""
# Each has sizes that no tile divides. The second item is what its CUDA C has to hold.
KERNELS = {
    "products": (
        """(float[2,n,50] a, float[50,70] b, float[70] c, float[5,700] d, float[700,20] e,
            float[130,70,3] f, float[130,3,70] g) => (fused, sliced, large) {
          p = MatMul(a, b) q = Add(p, c) fused = Relu(q)
          sliced = MatMul(d, e) large = MatMul(f, g) }""",
        "__shared__",
    ),
    "windows": (
        """(float[n,6,9,w] x, float[20,6,3,3] dense, float[20] bias, float[6,1,3,3] each)
          => (y, depthwise, mean, most, whole) {
          c = Conv<pads = [1, 0, 1, 1], strides = [2, 2]>(x, dense, bias) y = Relu(c)
          depthwise = Conv<pads = [1, 1, 1, 1], group = 6>(x, each)
          mean = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)
          most = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
          whole = GlobalAveragePool(x) }""",
        "fused_conv2d_add_relu_kernel",
    ),
    "tensor cores": (
        """(float16[2,32,9,9] x, float16[20,32,3,3] w, float16[n,40] a, float16[40,70] b)
          => (y, z) { y = Conv<pads = [1, 1, 1, 1]>(x, w) p = MatMul(a, b) z = Relu(p) }""",
        "mma_sync",
    ),
    "attention": (
        """(float[2,37,3,24] q, float[2,n,3,24] k, float[2,3,n,20] v, float[2,1,1,n] mask) => (y)
          <float scale = {4}> {
          a = Transpose<perm = [0, 2, 1, 3]>(q) b = Transpose<perm = [0, 2, 3, 1]>(k)
          p = MatMul(a, b) d = Div(p, scale) e = Add(d, mask) w = Softmax(e) y = MatMul(w, v) }""",
        "attention_kernel",
    ),
}


def script(path, line):
    path.write_text(f'#!/bin/sh\nexec {line} "$@"\n')
    path.chmod(0o755)
    return path


def feeds_for(model, size=70):
    random, feeds = np.random.default_rng(0), {}
    for name, like in examples.feeds_for(model).items():
        (declared,) = (each for each in model.graph.input if each.name == name)
        shape = [dim.dim_value or size for dim in declared.type.tensor_type.shape.dim]
        feeds[name] = (random.standard_normal(shape) / 2).astype(like.dtype)
    return feeds


def assert_close(run, model, feeds):
    assert (run.stage, run.cause) == ("", "")
    (wants,), _ = oracle.answers(model, [feeds])
    for got, want in zip(run.outputs[0], wants, strict=True):
        slack = 2e-3 if want.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(got, want, slack, slack, strict=True)


@pytest.fixture(scope="module")
def why_no_gpu(relax):
    try:
        return relax.do(Survey(Platform("cuda"), "m.tar")).out_of_reach
    except UsageError as error:
        return str(error)


@pytest.fixture(scope="module")
def nvrtc(relax):
    """A Relax that has the CUDA compiler."""
    try:
        relax.run(parse(RELU).SerializeToString(), [], "cuda-build", only_import=True)
    except UsageError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    return relax


@pytest.fixture(scope="module")
def emulator(nvrtc, tmp_path_factory):
    line = shlex.join([nvrtc.python, str(Path(__file__).with_name("emulator") / "launch.py")])
    with TVMProcess(script(tmp_path_factory.mktemp("emulator") / "python", line)) as process:
        yield process


@pytest.fixture
def real(nvrtc, why_no_gpu):
    if why_no_gpu:
        pytest.skip(why_no_gpu)
    return nvrtc


@pytest.fixture(params=["emulator", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def no_gpu(nvrtc, why_no_gpu):
    if "no NVIDIA driver" not in why_no_gpu:
        pytest.skip("this machine has an NVIDIA driver")
    return nvrtc


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.rule.name)
@pytest.mark.sampled(one_in=4)
def test_what_a_rule_makes_is_right(gpu, example):
    original = example.model()
    result = rewrite(original, target=TARGET)
    assert example.rule.name in [step.rule for step in result.trace]
    assert_close(
        gpu.run(result.model.SerializeToString(), [feeds := examples.feeds_for(original)], "cuda"),
        original,
        feeds,
    )


@pytest.mark.parametrize("defect", DEFECTS, ids=lambda defect: defect.id)
@pytest.mark.sampled(one_in=4)
def test_a_defect_is_real(gpu, defect):
    model = parse(defect.example)
    assert defects.mistake(defect, TARGET) == ""
    feeds = examples.feeds_for(model)
    (wants,), _ = oracle.answers(model, [feeds])
    run = gpu.run(model.SerializeToString(), [feeds], "cuda")
    assert run.stage or not np.allclose(run.outputs[0][0], wants[0], 1e-3, 1e-3, equal_nan=True)


@pytest.mark.slow
def test_suppression_without_the_op(gpu):
    model = parse("""(float[1,6,4] boxes, float[1,2,6] scores) => (y)
      <int64[1] most = {3}, float[1] overlap = {0.1}>
      { y = NonMaxSuppression(boxes, scores, most, overlap) }""")
    assert_right_in_tvm(gpu, rewrite(model, target=TARGET), model, [feeds_for(model)], "cuda")


@pytest.mark.parametrize("name", KERNELS)
def test_our_kernels_are_right(gpu, name):
    model = parse(KERNELS[name][0])
    feeds = feeds_for(model, 7 if name == "windows" else 70)
    assert_close(gpu.run(model.SerializeToString(), [feeds], "cuda-fast"), model, feeds)


def test_native_ops_keep_nan_and_sum_float16_in_float32(gpu):
    halves = parse("""(float16[17,4096] a, float16[4096,16] b, float16[1,4096] row,
        float16[1,4096,1,2] x, float16[2,4096,1,1] w) => (y, z, c) {
      y = MatMul(a, b) z = MatMul(row, b) c = Conv(x, w) }""")
    ones = {name: np.ones_like(array) for name, array in feeds_for(halves).items()}
    for model, feeds in ((halves, ones), nonfinite_activations()):
        result = rewrite(model, target=f"{TARGET}-fast")
        assert ops(result.model) == ops(model)
        assert_close(gpu.run(result.model.SerializeToString(), [feeds], "cuda-fast"), model, feeds)


def test_a_product_over_nothing_is_zero(gpu):
    model = parse("""(float[17,n] a, float[n,16] b, float[n] v, float[5,16] q, float[16,n] k)
        => (y, z, o) { y = MatMul(a, b) z = MatMul(v, b)
      s = MatMul(q, k) w = Softmax(s) o = MatMul(w, b) }""")
    result, some = rewrite(model, target=f"{TARGET}-fast"), feeds_for(model, 5)
    assert not result.blockers
    run = gpu.run(result.model.SerializeToString(), [some, feeds_for(model, 0)], "cuda-fast")
    assert_close(run, model, some)
    assert [np.unique(array).tolist() for array in run.outputs[1]] == [[0]] * 3


def test_a_batch_of_none_stays_in_bounds(gpu):
    """TVM launches one block for a grid of 0."""
    model = parse("""(float[n,8,50] a, float[50,70] b, float[n,50,70] c, float[n,6,9,9] x,
        float[20,6,3,3] w, float16[n,40] h, float16[40,70] g, float[n,70,24] v)
        => (p, q, y, z, s, m, o) {
      p = MatMul(a, b) q = MatMul(a, c) y = Conv(x, w) z = MatMul(h, g) s = Softmax(a)
      m = GlobalAveragePool(x) k = Neg(c) l = MatMul(a, k) e = Softmax(l) o = MatMul(e, v) }""")
    some = feeds_for(model, 2)
    none = {name: a if name in "bwg" else a[:0] for name, a in some.items()}
    run = gpu.run(model.SerializeToString(), [some, none], "cuda-fast")
    assert_close(run, model, some)
    assert [a.shape for a in run.outputs[1]] == [(0, *a.shape[1:]) for a in run.outputs[0]]


@pytest.mark.slow
def test_attention_whose_first_keys_are_all_masked(gpu):
    model = parse("""(float[5,128] q, float[128,70] k, float[70,128] v, bool[5,70] seen) => (y)
      <float never = {-inf}>
      { p = MatMul(q, k) e = Where(seen, p, never) w = Softmax(e) y = MatMul(w, v) }""")
    feeds = feeds_for(model) | {"seen": np.arange(70) >= np.array([[0], [31], [32], [64], [69]])}
    assert_close(gpu.run(model.SerializeToString(), [feeds], "cuda-fast"), model, feeds)


def test_a_fusion_barrier_stays_one():
    """As one kernel, the seven steps do not finish compiling."""
    model = parse("opset 29 (float[128] x) => (y) { y = LogCumSumExp(x) }")
    assert ops(rewrite(model, target=TARGET).model).count("Gather") == 7


def test_nvrtc_finds_what_tvm_alone_lets_through(nvrtc):
    run = nvrtc.run(parse(MASKED).SerializeToString(), [], "cuda-build")
    assert run.stage == "compile" and "ushort2" in run.cause


@pytest.mark.parametrize(
    "name", ["tensor cores", pytest.param("attention", marks=pytest.mark.slow)]
)
def test_compile_with_no_gpu(no_gpu, name, tmp_path):
    source, mark = KERNELS[name]
    made = rewrite(parse(source)).compile(tmp_path / "m.so", tvm_target="cuda -arch=sm_86")
    assert (made.pipeline, made.verified) == ("fast", False)
    assert made.checks == ["the library was not run, as this machine has no NVIDIA driver"]
    assert "sm_86" in made.tvm_target and mark.encode() in (tmp_path / "m.so").read_bytes()


def test_the_command_picks_the_target_and_names_what_is_missing(no_gpu, tmp_path):
    (tmp_path / "cuda.py").touch()  # it hides the package
    python = script(
        tmp_path / "python", shlex.join(["env", f"PYTHONPATH={tmp_path}", no_gpu.python])
    )
    library = tmp_path / "m.so"
    done = command(
        "compile",
        saved(tmp_path, LAYER),
        "-o",
        library,
        "--tvm-target",
        "cuda",
        "--tvm-python",
        python,
    )
    said = " ".join(done.stdout.split())
    assert done.returncode == 0, done.stderr
    for words in ("not run", "no NVIDIA driver", "built for sm_75", "NVRTC is missing"):
        assert words in said
    assert "multiply-out-float-power" in Path(f"{library}.trace.json").read_text()


def test_with_a_driver_and_no_gpu_the_kernels_are_left_to_the_gpu_that_loads_them(
    emulator, tmp_path, monkeypatch
):
    monkeypatch.setenv("EMULATE_NO_GPU", "1")
    library = tmp_path / "m.so"
    made = rewrite(parse(RELU)).compile(library, tvm_target="cuda", tvm_python=emulator.python)
    assert made.pipeline == "fast" and "not run" in made.checks[0]
    assert b"__global__" in library.read_bytes() and "needs a CUDA compiler" in made.notes[-1]


def test_what_cannot_be_done_is_refused(no_gpu):
    model = parse(RELU).SerializeToString()
    with pytest.raises(UsageError, match="no NVIDIA driver"):
        no_gpu.run(model, [], "cuda")
    with pytest.raises(UsageError, match="does not know sm_35; it has sm_"):
        no_gpu.do(Survey(Platform("cuda -arch=sm_35"), "m.tar"))


def test_compile_checks_and_profiles_and_the_manual_runs_the_library(gpu, tmp_path, monkeypatch):
    if "emulator" in gpu.python:  # its kernels cannot be stored, but it loads their source
        monkeypatch.setenv("TVM_COMPILE_FORCE_FALLBACK", "1")
    library, model = tmp_path / "m.so", parse(LAYER)
    made = rewrite(model).compile(library, tvm_target="cuda", tvm_python=gpu.python, profile=True)
    assert (made.pipeline, made.verified, made.notes) == ("fast", True, [])
    assert "conv2d" in made.profile[0].name
    assert "cuda" in json.loads(Path(f"{library}.json").read_text())["tvm_target"]
    (lines,) = re.findall(
        r"```python\n(.*?def run.*?)```", (ROOT / "docs/compile.md").read_text(), re.S
    )
    np.savez(tmp_path / "in.npz", **(feeds := feeds_for(model)))
    lines += "np.save('out.npy', run('./m.so', np.load('in.npz'))[0])"
    subprocess.run([gpu.python, "-c", lines], cwd=tmp_path, check=True)
    (wants,), _ = oracle.answers(model, [feeds])
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), wants[0], 1e-4, 1e-4)


@pytest.mark.slow
def test_verify_finds_the_node_that_is_wrong_on_a_gpu(gpu, tmp_path):
    path = saved(tmp_path, "(float[8] x) => (y) <float two = {2}> { n = Neg(x) y = Pow(n, two) }")
    done = command("verify", path, "--tvm-target", "cuda", "--tvm-python", gpu.python)
    assert done.returncode == 3 and "Pow" in done.stdout


@pytest.mark.gpu
def test_tuning(real, tmp_path):
    made = rewrite(parse(LAYER)).compile(tmp_path / "m.so", tvm_target="cuda", tune=8)
    assert made.verified and made.tuning.added > 0
