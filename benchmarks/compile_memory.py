"""The peak memory of `compile`, of all its processes together, on a chain of big matrices.

usage: compile_memory.py MIB [--side 4096] [COMPILE_FLAG...]

It samples the resident sizes 50 times a second, so a page that two processes share counts twice.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx import TensorProto, helper


def write_model(folder: Path, count: int, side: int) -> Path:
    ends = [
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [8, side]) for i in (0, count)
    ]
    graph, rng = helper.make_graph([], "chain", ends[:1], ends[1:]), np.random.default_rng(0)
    with (folder / "model.data").open("wb") as data:
        for i in range(count):
            weight = graph.initializer.add(name=f"w{i}", dims=[side, side])
            weight.data_type, weight.data_location = TensorProto.FLOAT, TensorProto.EXTERNAL
            place = {"location": "model.data", "offset": data.tell(), "length": 4 * side * side}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            data.write(rng.standard_normal((side, side), "float32") / np.float32(side**0.5))
            graph.node.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def peak_of(command: list[object]) -> int:
    process, peak = psutil.Popen(list(map(str, command))), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, "compile")
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("mib", type=int)
    parser.add_argument("--side", type=int, default=4096)
    args, flags = parser.parse_known_args()
    count = (args.mib << 20) // (4 * args.side**2)
    with tempfile.TemporaryDirectory() as folder:
        model = write_model(Path(folder), count, args.side)
        command = [sys.executable, "-m", "onnx_rewrite", "compile", model, "-o", f"{folder}/m.so"]
        peak = peak_of([*command, "--tvm-target", "llvm -mcpu=native", *flags])
    print(f"weights={count * 4 * args.side**2 >> 20} MiB peak={peak >> 20} MiB")


if __name__ == "__main__":
    main()
