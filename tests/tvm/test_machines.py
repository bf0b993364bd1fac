"""The CPU that a library is built for, and the command that links it."""

import platform
import shlex
import shutil

import pytest
from support import command, parse, saved

from onnx_rewrite import rewrite
from onnx_rewrite.tvm_side import compat
from onnx_rewrite.tvm_side.machine import settings
from onnx_rewrite.tvm_side.records import Describe, Platform

NATIVE = "llvm -mcpu=native"
MODEL = "(float[8,64] x) => (y) { y = Mul(x, x) }"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is about x86")


def script(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return path


def python_with(tvm, folder, setup):
    """Its TVM runs `setup` first."""
    (folder / "sitecustomize.py").write_text(setup)
    return script(folder / "python", f'PYTHONPATH="{folder}" exec "{tvm.python}" "$@"')


def naming_the_cpu(name):
    return f"from tvm.target import codegen\ncodegen.llvm_get_system_cpu = lambda: {name!r}\n"


@on_x86
@pytest.mark.parametrize(
    "name", ["generic", "skylake-avx512"], ids=["too new", "with masked features"]
)
def test_native_goes_by_the_features_where_the_name_misleads(tvm, tmp_path, name):
    """AVX-512 is hidden from numpy here, as a virtual machine may hide it."""
    setup = naming_the_cpu(name) + (
        "import importlib, numpy\n"
        "core = 'core' if numpy.__version__ < '2' else '_core'\n"
        "found = importlib.import_module(f'numpy.{core}._multiarray_umath').__cpu_features__\n"
        "found.update({name: False for name in found if name.startswith('AVX512')})"
    )
    python = python_with(tvm, tmp_path, setup)
    made = rewrite(parse(MODEL)).compile(tmp_path / "m.so", tvm_python=python, tvm_target=NATIVE)
    target = settings(made.tvm_target)
    assert made.verified and target["mcpu"] == "generic"
    assert ("+avx2" in target["mattr"]) == compat.numpy_cpu_features()["AVX2"]
    assert "+sse4.2" in target["mattr"] and "avx512" not in made.tvm_target


def test_native_lacks_nothing(tvm):
    assert tvm.do(Describe(Platform(NATIVE))).lacking == []


@on_x86
@pytest.mark.parametrize(("target", "status"), [(NATIVE, 3), ("llvm -mcpu=bdver2", 0)])
def test_an_illegal_instruction_is_excused_only_for_another_cpu(relax, tmp_path, target, status):
    """No CPU since Bulldozer has its XOP."""
    (trap := tmp_path / "trap.c").write_text(
        "__attribute__((constructor)) static void trap(void) { __builtin_trap(); }"
    )
    flags = "--tvm-python", relax.python, "--tvm-target", target, "--cc", f"gcc {trap}"
    done = command("compile", saved(tmp_path, MODEL), "-o", tmp_path / "m.so", *flags)
    assert done.returncode == status, done.stdout + done.stderr
    assert (tmp_path / "m.so").exists() == (status == 0)
    assert "SIGILL" in done.stderr if status else "this CPU lacks" in done.stdout


def test_an_alias_of_a_cpu_is_known(tvm):
    machine = tvm.do(Describe(Platform("llvm -mtriple=arm64-apple-darwin -mcpu=apple-m1")))
    assert "apple-m1" in machine.target


def test_the_linker_may_stand_behind_a_launcher(tvm, tmp_path):
    launcher = script(tmp_path / "as ccache", f'echo "$1" > {tmp_path}/launched; exec "$@"')
    compiler = shutil.which("g++")
    cc = shlex.join([str(launcher), compiler])
    assert rewrite(parse(MODEL)).compile(tmp_path / "m.so", tvm_python=tvm.python, cc=cc).verified
    assert (tmp_path / "launched").read_text() == f"{compiler}\n"


def test_the_linker_is_the_users_on_windows_too(relax, tmp_path):
    setup = (
        "from tvm.support import cc\n"
        "cc._is_linux_like, cc._is_windows_like = lambda: False, lambda: True"
    )
    linker = script(tmp_path / "linker", 'echo "$@" > "$3"')
    rewrite(parse(MODEL)).compile(
        tmp_path / "m.dll",
        tvm_python=python_with(relax, tmp_path, setup),
        tvm_target="llvm -mtriple=x86_64-pc-windows-msvc",
        cc=str(linker),
    )
    assert (tmp_path / "m.dll").read_text().startswith("-shared -o ")
