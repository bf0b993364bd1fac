"""Time the libraries that `onnx-rewrite compile` makes with no tuning, beside onnxruntime.

usage: latency.py MODEL_OR_FOLDER... [--tvm-python PYTHON] [--dynamic] [--threads 1] [--rounds 5]
                  [-- COMPILE_FLAG...]

Run it where onnx-rewrite is installed; PYTHON has Relax or Relay. NAME.onnx needs a NAME.npz of
inputs and right outputs, as make_speed.py writes them. Each library is built for this CPU, pinned
to those inputs unless --dynamic, and run by TVM's runtime alone. onnxruntime runs the original with
all its optimisations. The two take turns, and each one's best run counts: CPU time with one
thread, else wall time. Prints both times, their ratio and the CPU seconds of `compile`, then the
geometric mean. Exits 1 if a model fails to compile or gives wrong answers.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
from common import mismatch

TURN_SECONDS = 0.2


def turn_ms(run: Callable[[], object], threads: int) -> float:
    clock = time.process_time if threads == 1 else time.perf_counter
    times: list[float] = []
    while not times or (sum(times) < TURN_SECONDS and len(times) < 200):
        start = clock()
        run()
        times.append(clock() - start)
    time.sleep(0.05)  # idle threads spin for a while, which would slow the other's turn
    return 1000 * min(times)


def inputs_of(data) -> dict[str, np.ndarray]:
    return {key[3:]: data[key] for key in data.files if key.startswith("in:")}


def load_library(path: str, feeds: dict[str, np.ndarray]) -> Callable[[], object]:
    import tvm.runtime
    from tvm.runtime.vm import VirtualMachine

    about = json.loads(Path(f"{path}.json").read_text())
    arrays = {port["tvm_name"]: feeds[port["name"]] for port in about["inputs"]}
    library, cpu = tvm.runtime.load_module(path), tvm.runtime.cpu()
    if about["executor"] == "relax_vm":
        main = VirtualMachine(library, cpu)["main"]
        tensors = [tvm.runtime.tensor(array) for array in arrays.values()]
        return lambda: main(*tensors)
    if about["executor"] == "relay_vm":
        machine = VirtualMachine(library, cpu)
        tensors = [tvm.nd.array(array) for array in arrays.values()]
        return lambda: machine.run(*tensors)
    from tvm.contrib.graph_executor import GraphModule

    module = GraphModule(library["default"](cpu))
    module.set_input(**arrays)

    def run() -> object:
        module.run()
        return [module.get_output(i) for i in range(module.get_num_outputs())]

    return run


def serve_turns(library: str, case: str, threads: str) -> None:
    """In TVM's Python: check the answers, then take a turn for each line of the input."""
    data = np.load(case)
    run = load_library(library, inputs_of(data))
    out = run()
    answers = [tensor.numpy() for tensor in ([out] if hasattr(out, "numpy") else out)]
    if cause := mismatch(answers, data, 1e-2, 1e-3):
        sys.exit(f"wrong: {cause}")
    for _ in sys.stdin:
        print(turn_ms(run, int(threads)), flush=True)


def compile_seconds(model: Path, library: Path, flags: list[str], args) -> float:
    data, inputs = np.load(model.with_suffix(".npz")), library.with_suffix(".npz")
    np.savez(inputs, **(feeds := inputs_of(data)))
    command = [sys.executable, "-m", "onnx_rewrite", "compile", model, "-o", library]
    command += ["--tvm-python", args.tvm_python, "--tvm-target", "llvm -mcpu=native"]
    command += ["--inputs", inputs, f"--rtol={data.get('rtol', 1e-2)}"]
    command += [f"--atol={data.get('atol', 1e-3)}", *flags]
    if not args.dynamic:
        command += [
            f"--shape={n}={','.join(map(str, x.shape))}" for n, x in feeds.items() if x.ndim
        ]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).rpartition("\n")[2]
        raise RuntimeError(f"exit {done.returncode}: {said}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def race(model: Path, library: Path, args) -> tuple[float, float]:
    """Our best milliseconds, and onnxruntime's."""
    import onnxruntime

    options, case = onnxruntime.SessionOptions(), model.with_suffix(".npz")
    options.intra_op_num_threads, options.log_severity_level = args.threads, 3
    session, feeds = onnxruntime.InferenceSession(model, options), inputs_of(np.load(case))
    command = [args.tvm_python, __file__, "--serve", library, case, str(args.threads)]
    ours, theirs = [], []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:
        for _ in range(args.rounds):
            child.stdin.write(b"\n")
            if not (line := child.stdout.readline()):
                raise RuntimeError("the library crashed or is wrong")
            ours.append(float(line))
            theirs.append(turn_ms(lambda: session.run(None, feeds), args.threads))
    return min(ours), min(theirs)


def main() -> int:
    words = sys.argv[1:]
    cut = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser()
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--tvm-python", default=sys.executable)
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    args, ratios = parser.parse_args(words[:cut]), []
    os.environ["TVM_NUM_THREADS"] = str(args.threads)
    models = [m for p in args.models for m in (sorted(p.glob("*.onnx")) if p.is_dir() else [p])]
    print("model\tms\tonnxruntime_ms\tratio\tcompile_s")
    for model in models:
        try:
            with tempfile.TemporaryDirectory() as folder:
                library = Path(folder, "model.so")
                seconds = compile_seconds(model, library, words[cut + 1 :], args)
                ours, theirs = race(model, library, args)
        except RuntimeError as error:
            print(model.stem, "failed", error, sep="\t", flush=True)
            continue
        ratios.append(ours / theirs)
        print(
            f"{model.stem}\t{ours:.2f}\t{theirs:.2f}\t{ratios[-1]:.2f}\t{seconds:.0f}", flush=True
        )
    print(f"models={len(models)} failed={len(models) - len(ratios)}")
    if ratios:
        print(f"ratio={statistics.geometric_mean(ratios):.2f} worst={max(ratios):.2f}")
    return int(not models or len(ratios) < len(models))


if __name__ == "__main__":
    sys.exit(serve_turns(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main())
