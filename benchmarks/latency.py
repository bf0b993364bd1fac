"""Time the libraries that `onnx-rewrite compile` makes with no tuning, beside the fastest peers.

usage: latency.py MODEL_OR_FOLDER... [--tvm-python PYTHON] [--peer-python PYTHON] [--dynamic]
                  [--threads 1] [--rounds 5] [--tvm-target 'llvm -mcpu=native'] [--keep DIR]
                  [-- COMPILE_FLAG...]

Run it where onnx-rewrite is installed; --tvm-python has Relax or Relay. NAME.onnx needs a NAME.npz
of inputs and right outputs, as make_speed.py writes them. Each library is pinned to those inputs
unless --dynamic, is run by TVM's runtime alone, and must give those outputs. `--keep` saves the
libraries, and uses those that it finds.

The peers run the original with all of their optimisations: onnxruntime, and OpenVINO in float32 if
--peer-python has it. OpenVINO is left out where it fails or is wrong. All take turns, and each
one's best run counts: CPU time with one thread, else wall time. Prints the three times in ms, ours
over onnxruntime's (`ratio`) and over the faster peer's (`best`), the CPU seconds of `compile`, and
the library's size over the model's. Then the geometric means. Exits 1 if a model fails.
"""

import argparse
import contextlib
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

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1", "TVM_BIND_THREADS": "0"}

import numpy as np
from common import mismatch

Feeds = dict[str, np.ndarray]
Runner = tuple[
    Callable[[], object], Callable[[object], list[np.ndarray]]
]  # run; its outputs as arrays


def inputs_of(data) -> Feeds:
    return {key[3:]: data[key] for key in data.files if key.startswith("in:")}


def in_tvm(path: str, feeds: Feeds, threads: int) -> Runner:
    import tvm.runtime
    from tvm.runtime.vm import VirtualMachine

    about = json.loads(Path(f"{path}.json").read_text())
    arrays = {port["tvm_name"]: feeds[port["name"]] for port in about["inputs"]}
    if about["weights"]:
        weights = np.load(f"{path}.weights.npz").values()
        arrays.update(zip(about["weights"]["tvm_names"], weights, strict=True))
    library, cpu = tvm.runtime.load_module(path), tvm.runtime.cpu()
    if about["executor"] == "graph":
        from tvm.contrib.graph_executor import GraphModule

        module = GraphModule(library["default"](cpu))
        module.set_input(**arrays)

        def run():
            module.run()
            return [module.get_output(i) for i in range(module.get_num_outputs())]
    else:
        machine, relax = VirtualMachine(library, cpu), about["executor"] == "relax_vm"
        tensors = [(tvm.runtime.tensor if relax else tvm.nd.array)(a) for a in arrays.values()]

        def run():
            return (machine["main"] if relax else machine.run)(*tensors)

    return run, lambda out: [tensor.numpy() for tensor in ([out] if hasattr(out, "numpy") else out)]


def in_onnxruntime(path: str, feeds: Feeds, threads: int) -> Runner:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = ort.InferenceSession(path, options)
    return lambda: session.run(None, feeds), list


def in_openvino(path: str, feeds: Feeds, threads: int) -> Runner:
    import openvino as ov

    model = (core := ov.Core()).read_model(path)
    if not os.environ.get("DYNAMIC"):
        model.reshape({name: list(array.shape) for name, array in feeds.items()})
    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    request = core.compile_model(
        model, "CPU", config | {"PERFORMANCE_HINT": "LATENCY"}
    ).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True), lambda out: list(
        out.values()
    )


def serve(kind: str, path: str, case: str, threads: str) -> None:
    """Check one runtime's answers, then take a turn for each line that is read."""
    data = np.load(case)
    run, arrays = globals()[f"in_{kind}"](path, inputs_of(data), int(threads))
    if cause := mismatch(arrays(run()), data, 1e-2, 1e-3):
        sys.exit(f"wrong: {cause}")
    clock = time.process_time if threads == "1" else time.perf_counter
    print("ready", flush=True)
    for _ in sys.stdin:
        times: list[float] = []
        while not times or (sum(times) < 0.2 and len(times) < 200):
            start = clock()
            run()
            times.append(clock() - start)
        print(1000 * min(times), flush=True)


def by_turns(runtimes: dict[str, tuple[str, Path]], case: Path, args) -> dict[str, float]:
    env = os.environ | {"TVM_NUM_THREADS": str(args.threads), "DYNAMIC": "1" * args.dynamic}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with contextlib.ExitStack() as stack:
        servers = {}
        for kind, (python, path) in runtimes.items():
            command = [python, __file__, "--serve", kind, path, case, str(args.threads)]
            server = stack.enter_context(subprocess.Popen(command, env=env, text=True, **pipes))
            if server.stdout.readline():
                servers[kind] = server
            elif kind != "openvino":
                said = server.stderr.read().strip().splitlines() or ["crashed"]
                raise RuntimeError(f"{kind}: {said[-1][:160]}")
        best = dict.fromkeys(servers, float("inf"))
        for _ in range(args.rounds):
            for kind, server in servers.items():
                print(file=server.stdin, flush=True)
                best[kind] = min(best[kind], float(server.stdout.readline()))
                time.sleep(0.05 * (args.threads > 1))  # until its idle threads stop spinning
    return best


def compile_library(model: Path, library: Path, flags: list[str], args) -> float:
    """Returns the CPU seconds that it took."""
    feeds = inputs_of(data := np.load(model.with_suffix(".npz")))
    np.savez(inputs := library.with_suffix(".npz"), **feeds)
    command = [sys.executable, "-m", "onnx_rewrite", "compile", model, "-o", library, *flags]
    command += ["--tvm-python", args.tvm_python, "--inputs", inputs]
    command += (
        []
        if "norm" in data
        else [f"--rtol={data.get('rtol', 1e-2)}", f"--atol={data.get('atol', 1e-3)}"]
    )
    command += ["--tvm-target", args.tvm_target] if args.tvm_target else []
    if not args.dynamic:
        command += [
            f"--shape={n}={','.join(map(str, a.shape))}" for n, a in feeds.items() if a.ndim
        ]
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    env = os.environ | {"TVM_NUM_THREADS": str(args.threads)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=args.timeout)
    library.with_suffix(".log").write_text(done.stdout + done.stderr)
    if done.returncode not in (0, 4):  # the outputs are checked here too
        said = (done.stderr.strip() or done.stdout.strip()).splitlines() or [""]
        raise RuntimeError(f"exit {done.returncode}: {said[-1][:160]}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start


def size(path: Path) -> int:
    """With the files of weights beside it."""
    return sum(f.stat().st_size for f in path.parent.glob(f"{path.name}*") if f.suffix != ".json")


def measure(model: Path, folder: Path, flags: list[str], args) -> dict[str, float]:
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / f"{model.stem}.so"
    seconds = float("nan") if library.exists() else compile_library(model, library, flags, args)
    runtimes = {"tvm": (args.tvm_python, library), "onnxruntime": (sys.executable, model)}
    runtimes |= {"openvino": (args.peer_python, model)} if args.peer_python else {}
    ms = by_turns(runtimes, model.with_suffix(".npz"), args)
    ours = ms.pop("tvm")
    return {
        "ours": ours, "onnxruntime": ms["onnxruntime"],
        "openvino": ms.get("openvino", float("nan")),
        "ratio": ours / ms["onnxruntime"], "best": ours / min(ms.values()),
        "seconds": seconds, "size": size(library) / size(model),
    }  # fmt: skip


def main() -> int:
    words = sys.argv[1:]
    cut = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser()
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--tvm-python", default=sys.executable)
    parser.add_argument("--peer-python")
    parser.add_argument("--tvm-target", default="llvm -mcpu=native")
    parser.add_argument("--dynamic", action="store_true")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--timeout", type=int, default=900)
    parser.add_argument("--keep", type=Path)
    args, rows = parser.parse_args(words[:cut]), []
    print("model", "ours", "onnxruntime", "openvino", "ratio", "best", "seconds", "size", sep="\t")
    models = [m for p in args.models for m in (sorted(p.glob("*.onnx")) if p.is_dir() else [p])]
    for model in models:
        try:
            with tempfile.TemporaryDirectory() as folder:
                rows.append(measure(model, args.keep or Path(folder), words[cut + 1 :], args))
        except (RuntimeError, subprocess.TimeoutExpired) as error:
            print(model.stem, "failed", error, sep="\t", flush=True)
            continue
        print(model.stem, *(f"{figure:.2f}" for figure in rows[-1].values()), sep="\t", flush=True)
    figures = f"models={len(models)} failed={len(models) - len(rows)}"
    for mean, worst, key in (
        ("ratio", "worst", "ratio"),
        ("best", "worst_best", "best"),
        ("seconds", "slowest", "seconds"),
        ("size", "largest", "size"),
    ):
        if values := [row[key] for row in rows if row[key] > 0]:
            figures += f" {mean}={statistics.geometric_mean(values):.2f} {worst}={max(values):.2f}"
    print(figures)
    return int(not models or len(rows) < len(models))


if __name__ == "__main__":
    sys.exit(serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main())
