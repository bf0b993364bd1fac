"""The files of TVM's runtime that go into a bundle, and their licences."""

from __future__ import annotations

from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path

from ..runtime import tvm_files
from . import compat
from .machine import Machine
from .messages import Refusal
from .records import FindTvmRuntime, TvmRuntime

_ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "riscv64": 243}
_NEEDED = 2  # of the names; a build of TVM may lack the rest
# By package, the licences of what is compiled into its libraries.
_LICENCES = {
    "tvm": (
        "LICENSE",
        "NOTICE",
        "licenses/LICENSE.builtin_fp16.txt",
        "../../LICENSE",
        "../../NOTICE",
    ),
    "tvm_ffi": ("../apache_tvm_ffi-*/licenses/*", "3rdparty/libbacktrace/LICENSE"),
}


def find(job: FindTvmRuntime) -> TvmRuntime:
    machine = Machine(job.platform)
    if compat.importer() != "relax":
        raise Refusal(
            "a bundle needs Relax, and this TVM has Relay; name another with --tvm-python"
        )
    if machine.device_kind != "cpu" or machine.system not in ("linux", "android"):
        raise Refusal("a bundle is for a CPU under Linux; elsewhere, serve the library itself")
    if job.folder:
        return TvmRuntime(_within(Path(job.folder), machine), _licences())
    if machine.is_foreign:
        raise Refusal(_how_to_get(machine))
    if len(libraries := tvm_files.for_cpu()) < _NEEDED:
        raise Refusal("this TVM's libtvm_runtime.so is not to be found; give its --tvm-runtime")
    return TvmRuntime(libraries, _licences())


def _within(folder: Path, machine: Machine) -> list[str]:
    found = []
    for place, name in enumerate(f"lib{name}.so" for name in tvm_files.NAMES):
        fitting = [path for path in sorted(folder.rglob(name)) if _is_for(path, machine)]
        if not fitting and place < _NEEDED:
            raise Refusal(f"{folder} has no {name} for {machine.architecture}")
        found += [str(path.absolute()) for path in fitting[:1]]
    return found


def _is_for(library: Path, machine: Machine) -> bool:
    with suppress(OSError), library.open("rb") as file:
        code = int.from_bytes(file.read(20)[18:], "little")
        return code == _ELF_MACHINES.get(machine.architecture, code)
    return False


def _how_to_get(machine: Machine) -> str:
    """A wheel's own source of the runtime lacks some headers, so it cannot be built from that."""
    versions = {"apache-tvm": import_module("tvm").__version__}
    with suppress(metadata.PackageNotFoundError):
        versions["apache-tvm-ffi"] = metadata.version("apache-tvm-ffi")
    wheels = " ".join(f"{name}=={version}" for name, version in versions.items())
    platforms = " ".join(f"--platform manylinux_2_{n}_{machine.architecture}" for n in (28, 24, 17))
    return (
        f"a bundle for {machine.triple} needs libtvm_runtime.so and libtvm_ffi.so for that "
        "machine; name their folder with --tvm-runtime DIR. Build them from TVM's source, or take "
        f"them from its wheels: pip install --target DIR --no-deps {platforms} {wheels}"
    )


def _licences() -> str:
    texts = []
    for package, patterns in _LICENCES.items():
        folder = Path(import_module(package).__path__[0])
        for path in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
            title = f"{package}: {path.parent.name}/{path.name}"
            texts.append(f"{title}\n{'=' * len(title)}\n\n{path.read_text(errors='replace')}")
    if not texts:
        raise Refusal("this TVM has no licence file, which a bundle has to carry with its runtime")
    return "\n\n".join(texts)
