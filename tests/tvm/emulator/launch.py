"""Stand in for `python`, with a TVM whose GPU is emulated on the CPU.

usage: python launch.py SCRIPT | -c CODE [ARGUMENT...]

TVM builds as it would for a GPU. Its host code and VM run unchanged, and the CUDA C of its kernels
is compiled by g++ against device.h: every thread runs, barriers and shuffles are kept, and launch
limits, alignment and the bounds of shared and local arrays are checked. It says nothing of speed,
of the driver, or of NVIDIA's compiler.
"""

import io
import os
import re
import runpy
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tvm
import tvm_ffi
from tvm.target.detect_target import register_device_target_detector

SIZES = [f"{level}Idx.{axis}" for level in ("block", "thread") for axis in "xyz"]
SIZES.append("tirx.use_dyn_shared_memory")
KERNEL = re.compile(
    r'^extern "C" __global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\((.*)\) \{\n([\s\S]*?)^\}',
    re.M,
)
SHARED = re.compile(r"__shared__ alignas\(\d+\) ([\w ]+) \w+\[(\d+)\]")
BYTES = {"float": 4, "half": 2, "int": 4, "uint": 4, "uchar": 1, "signed char": 1}
MOST_SHARED = 48 << 10


def as_cpp(name, parameters, body, tags):
    """The kernel, and the function by which TVM's host code launches it."""
    shared = sum((BYTES.get(t) or np.dtype(t.removesuffix("_t")).itemsize) * int(n)
                 for t, n in SHARED.findall(body))  # fmt: skip
    if shared > MOST_SHARED:
        raise RuntimeError(f"{name} uses {shared} bytes of static shared memory")
    body = re.sub(r"extern __shared__ .*?(\w+)\[\];", r"uchar* \1 = dynamic_shared;", body)
    body = re.sub(r"__shared__ (alignas\(\d+\))", r"\1 static", body).replace(" / ", " * over / ")
    types = [p.rpartition(" ")[0].replace("__restrict__", "") for p in parameters.split(", ")]
    fields = [
        "pointer" if "*" in t else "real" if t in ("float", "double") else "integer" for t in types
    ]
    given = ", ".join(f"({t})arguments[{i}].{fields[i]}" for i, t in enumerate(types))
    sizes = (f"a[{len(types) + tags.index(tag)}].integer" if tag in tags else "1" for tag in SIZES)
    has_barriers, sizes = int("sync" in body), ", ".join(sizes)
    return f"""
        static void kernel_{name}({parameters}) {{ {body} }}
        extern "C" int __tvm_ffi_{name}(void*, const Argument* a, int, Argument*) {{
          arguments = a;
          return launch([] {{ kernel_{name}({given}); }}, {has_barriers}, {{{sizes}}});
        }}"""


def module_of(source, tags):
    kernels = (as_cpp(*found, tags[found[0]]) for found in KERNEL.findall(source))
    with tempfile.TemporaryDirectory() as folder:
        command = ["g++", "-x", "c++", "-", "-o", f"{folder}/kernels.so", "-shared", "-fPIC", "-w"]
        command += ["-std=c++17", "-march=native", "-fno-strict-aliasing", "-fno-gnu-unique"]
        command += ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]
        command += ["-U_FORTIFY_SOURCE", "-include", Path(__file__).with_name("device.h")]
        command += os.environ.get("CXXFLAGS", "").split()
        done = subprocess.run(command, input="".join(kernels), text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(next(line for line in done.stderr.splitlines() if "error" in line))
        return tvm_ffi.load_module(f"{folder}/kernels.so")


def load_from_bytes(saved):
    """The kernels in an exported library: a format, each kernel's signature, then the source."""
    stream = io.BytesIO(saved)

    def count():
        return struct.unpack("<Q", stream.read(8))[0]

    def text():
        return stream.read(count()).decode()

    text()
    tags = {}
    for _ in range(count()):
        name, _, _ = text(), text(), stream.read(4 * count())
        tags[name] = [text() for _ in range(count())]
        stream.read(4 * count())
    return module_of(text(), tags)


def install():
    register = tvm_ffi.register_global_func
    register("device_api.cuda", tvm_ffi.get_global_func("device_api.cpu"), override=True)
    register("ffi.Module.load_from_bytes.cuda", load_from_bytes, override=True)
    register(
        "ffi.Module.create.cuda",
        lambda source, _, kernels, __: module_of(
            source.decode(), {name: list(info.launch_param_tags) for name, info in kernels.items()}
        ),
        override=True,
    )
    register_device_target_detector("cuda", lambda _: tvm.target.Target("nvidia/nvidia-a100"))
    if os.environ.get("EMULATE_NO_GPU"):  # a driver alone
        type(tvm.cuda()).exist = False


if __name__ == "__main__":
    install()
    if sys.argv[1] == "-c":
        code, sys.argv = sys.argv[2], ["-c", *sys.argv[3:]]
        exec(code, {"__name__": "__main__"})
    else:
        sys.argv = sys.argv[1:]
        sys.path[0] = str(Path(sys.argv[0]).parent)
        runpy.run_path(sys.argv[0], run_name="__main__")
