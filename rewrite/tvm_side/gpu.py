"""What this machine has for an NVIDIA GPU: a driver, a device and a compiler."""

from __future__ import annotations

import ctypes
import os
import shlex
import shutil
import sys
from contextlib import suppress
from typing import Any

from . import compat
from .messages import Refusal

OLDEST_ARCH = "sm_75"  # that CUDA 13 compiles for
# Every GPU has these limits. TVM's schedules read them, and a bare `cuda` lacks them.
LIMITS = {"max_threads_per_block": 1024, "max_shared_memory_per_block": 48 << 10}
_KEEP_SOURCE = "TVM_COMPILE_FORCE_FALLBACK"
_GET_CUDA = "install our extra `cuda` in TVM's Python"


def has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def preload_runtime() -> None:
    """As it is imported, TVM looks for libcudart on the loader's path, where pip's is not."""
    if has_driver():
        with suppress(ImportError, RuntimeError):
            from cuda.pathfinder import load_nvidia_dynamic_lib

            folder = os.path.dirname(load_nvidia_dynamic_lib("cudart").abs_path or "")
            paths = (os.environ.get("LD_LIBRARY_PATH"), folder)  # for the tuner's processes
            os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))


def _has_runtime() -> bool:
    import tvm

    return tvm.get_global_func("device_api.cuda", allow_missing=True) is not None


def why_no_device() -> str:
    """For a machine on which TVM finds no GPU."""
    if not has_driver():
        return "this machine has no NVIDIA driver"
    if not _has_runtime():
        return f"this TVM lacks CUDA or cannot load libcudart ({_GET_CUDA})"
    return "the NVIDIA driver finds no GPU"


def architecture() -> str:
    """That of this machine's GPU. With none, TVM would take one that CUDA has dropped."""
    import tvm

    if not tvm.cuda().exist:
        return OLDEST_ARCH
    if compat.importer() == "relay":
        return f"sm_{tvm.cuda().compute_version.replace('.', '')}"
    return str(tvm.target.Target.from_device(tvm.cuda()).attrs["arch"])


def _uses_nvcc() -> bool:
    return compat.importer() == "relay" or os.environ.get("TVM_CUDA_COMPILE_MODE") == "nvcc"


def find_compiler() -> str:
    """Point TVM at NVRTC's headers. Returns what is missing; empty if nothing is."""
    if _uses_nvcc():
        return "" if shutil.which("nvcc") else "there is no CUDA compiler: nvcc is not on the PATH"
    try:
        from cuda import pathfinder
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return f"there is no CUDA compiler: NVRTC is missing ({_GET_CUDA})"
    runtime, cccl = map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl"))
    if not (runtime and cccl):
        return f"the CUDA compiler has no headers ({_GET_CUDA})"
    # TVM looks beside nvcc, and only in a toolkit's layout.
    os.environ.setdefault("CUDA_PATH", os.path.dirname(runtime))
    options = shlex.split(os.environ.get("TVM_CUDA_NVRTC_EXTRA_OPTS", ""))
    os.environ["TVM_CUDA_NVRTC_EXTRA_OPTS"] = shlex.join(dict.fromkeys([*options, f"-I{cccl}"]))
    return ""


def keeps_source() -> bool:
    """With no driver, TVM stores the kernels as CUDA C, and compiles them when they are loaded."""
    return compat.importer() == "relax" and (_KEEP_SOURCE in os.environ or not _has_runtime())


def build_for_any_gpu() -> None:
    """Relax would store a cubin, which loads on the GPUs of one generation only."""
    os.environ[_KEEP_SOURCE] = "1"


def _check_architecture(target: Any) -> None:
    if _uses_nvcc():
        return
    from cuda.bindings import nvrtc

    arch, known = str(target.attrs["arch"]), [f"sm_{n}" for n in nvrtc.nvrtcGetSupportedArchs()[1]]
    if arch.rstrip("af") not in known:
        raise Refusal(f"this CUDA compiler does not know {arch}; it has {', '.join(known)}")


def survey(target: Any, is_guessed: bool) -> list[str]:
    """Refuse what would stop a build. Returns what the user should know of the library."""
    notes = []
    if is_guessed:
        notes.append(
            f"with no GPU to ask, it is built for {OLDEST_ARCH} and later; "
            "--tvm-target 'cuda -arch=sm_90' names one"
        )
    if not (missing := find_compiler()):
        _check_architecture(target)
    elif keeps_source():
        notes.append(f"its kernels were not compiled, as {missing}")
    else:
        raise Refusal(missing)
    if keeps_source() and (is_guessed or not _has_runtime()):
        notes.append(
            "TVM stores the kernels as CUDA C: the machine that loads the library "
            "compiles them, and needs a CUDA compiler"
        )
    return notes


def compile_sources(module: Any, target: Any) -> None:
    """Fail now on stored CUDA C that would not compile when it is loaded."""
    import tvm

    for part in module.imports:
        if part.kind == "cuda":
            with target:
                tvm.get_global_func("tvm_callback_cuda_compile")(part.inspect_source())
        compile_sources(part, target)
