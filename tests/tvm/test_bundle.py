"""A bundle, away from TVM and from us; and a library on other CPUs than the one that built it."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import command, parse, saved

from onnx_rewrite import InferenceSession, UsageError, rewrite
from onnx_rewrite.tvm_side import compat

RANDOM = np.random.default_rng(0)
TABLE, WEIGHT = (RANDOM.normal(0, 0.3, shape).astype("f") for shape in ((100, 64), (64, 128)))
WITH_NUMPY_ALONE = """
import sys
sys.modules["onnx_rewrite"] = sys.modules["tvm"] = sys.modules["tvm_ffi"] = None
sys.path.insert(0, sys.argv[1])
import numpy as np
from session import InferenceSession

for folder in sys.argv[1:]:
    session = InferenceSession(folder)
    print(session.run(["y"], {"ids": [7], "state": [0]})[0].sum())
try:
    session.run(None, {"ids": [100], "state": [0]})
except ValueError as error:
    print(error)
"""


def model():
    made = parse("""(int64[n] ids, float[n] state) => (y, next) {
      e = Gather(table, ids) y = MatMul(e, w) f = Cast<to = 1>(ids) next = Add(state, f) }""")
    made.graph.initializer.extend(map(numpy_helper.from_array, (TABLE, WEIGHT), ("table", "w")))
    return made


def ran(*line, **options):
    return subprocess.run(list(map(str, line)), capture_output=True, text=True, **options)


@pytest.fixture
def qemu():
    if platform.machine() != "x86_64" or not compat.numpy_cpu_features()["AVX2"]:
        pytest.skip("it is about x86 with AVX2")
    if not shutil.which("qemu-x86_64"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs qemu-user")
    environment = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}  # or importing numpy may trap
    return lambda cpu, *line: ran("qemu-x86_64", "-cpu", cpu, *line, env=environment)


@pytest.fixture(scope="module")
def bundle(relax, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    onnx.save(model(), folder / "m.onnx")
    flags = "--bundle", folder / "first", "--tvm-python", relax.python
    done = command("compile", folder / "m.onnx", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["first", "m.onnx"]
    moved = (folder / "first").rename(folder / "moved elsewhere")
    assert ran("make", "CFLAGS=-Wall -Wextra -Werror", cwd=moved).returncode == 0
    return moved


def test_the_example_tells_right_from_wrong(bundle, tmp_path):
    assert ran("./example", cwd=bundle).returncode == ran(bundle / "example").returncode == 0
    assert "Apache License" in (bundle / "LICENSES.txt").read_text()
    other = shutil.copytree(bundle, tmp_path / "other")
    library, row = other / "model.so", TABLE.tobytes()
    assert row in library.read_bytes()  # as it is mapped
    library.write_bytes(library.read_bytes().replace(row, (TABLE * 1.01).tobytes()))
    done = ran(other / "example")
    assert done.returncode == 1 and done.stdout.endswith("wrong\n")


def test_python_needs_numpy_alone_and_takes_two_bundles(bundle, tmp_path):
    done = ran(
        sys.executable, "-c", WITH_NUMPY_ALONE, bundle, shutil.copytree(bundle, tmp_path / "b")
    )
    *sums, refusal = done.stdout.splitlines()
    assert list(map(float, sums)) == pytest.approx([(TABLE[7] @ WEIGHT).sum()] * 2, 1e-4), (
        done.stderr
    )
    assert "the index 100 in 'ids'" in refusal
    assert InferenceSession(bundle).run(["next"], {"ids": [7], "state": [1]})[0] == 8


def test_the_c_interface_is_clean_under_the_sanitisers(bundle, tmp_path):
    sources = Path(__file__).with_name("misuse.c"), *(bundle / "source").glob("*.c")
    flags = "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Wall", "-Werror"
    libraries = "-pthread", "-ldl", "-Wl,--no-as-needed", "-lstdc++"
    built = ran("gcc", *flags, f"-I{bundle}", *sources, "-o", tmp_path / "misuse", *libraries)
    assert built.returncode == 0, built.stderr
    done = ran(tmp_path / "misuse", bundle)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_default_library_has_this_cpus_kernels_and_runs_on_any(bundle, qemu):
    assert json.loads((bundle / "model.so.json").read_text())["cpus"][1:] == ["generic"]
    assert "vfmadd" in ran("objdump", "-d", bundle / "model.so").stdout
    for cpu in "qemu64", "Nehalem":
        assert qemu(cpu, bundle / "example").returncode == 0


def test_a_library_says_what_this_cpu_lacks(tvm, qemu, tmp_path):
    made = rewrite(model()).compile(
        tmp_path / "m.so", tvm_python=tvm.python, tvm_target="llvm -mcpu=x86-64-v2", cpus="haswell"
    )
    assert made.verified and made.pipeline == "fast" and made.cpus == ["haswell", "x86-64-v2"]
    script = """import sys, onnx_rewrite
print(onnx_rewrite.InferenceSession(sys.argv[1]).run(["y"], {"ids": [7], "state": [0]})[0].sum())"""
    done = qemu("Nehalem", tvm.python, "-c", script, tmp_path / "m.so")
    assert float(done.stdout) == pytest.approx((TABLE[7] @ WEIGHT).sum(), 1e-4), done.stderr

    rewrite(model()).compile(
        tmp_path / "m.so", tvm_python=tvm.python, tvm_target="llvm -mcpu=haswell"
    )
    done = qemu("Nehalem", tvm.python, "-c", script, tmp_path / "m.so")
    assert (
        done.returncode == 1 and "built for haswell, and this CPU lacks movbe, avx," in done.stderr
    )


def test_what_cannot_be_bundled(relax, relay, tmp_path):
    result, folder = rewrite(parse("(float[2] x) => (y) { y = Neg(x) }")), tmp_path / "b"
    with pytest.raises(UsageError, match="a bundle needs Relax"):
        result.compile(bundle=folder, tvm_python=relay.python)
    cross = {
        "tvm_target": "llvm -mtriple=riscv64-linux-gnu",
        "cc": "gcc",
        "tvm_python": relax.python,
    }
    with pytest.raises(UsageError, match=r"needs libtvm_runtime\.so .* --tvm-runtime DIR"):
        result.compile(bundle=folder, **cross)
    with pytest.raises(UsageError, match=r"has no libtvm_ffi\.so for riscv64"):
        result.compile(bundle=folder, tvm_runtime=tmp_path, **cross)
    with pytest.raises(UsageError, match="name the library with -o, or a folder"):
        result.compile()
    assert list(tmp_path.iterdir()) == []
    saved(tmp_path, "(float[2] x) => (y) { y = Neg(x) }")
    with pytest.raises(UsageError, match=r"has model\.onnx, and is no bundle"):
        result.compile(bundle=tmp_path)
