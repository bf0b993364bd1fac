"""Time libraries from `compile --tvm-target cuda` beside onnxruntime's CUDA provider.

usage: gpu_latency.py MODEL... --peer-python PYTHON [--tvm-python PYTHON] [--provider NAME]

Each model needs its .npz from make_speed.py, and is pinned to those inputs. The peer's Python has
onnxruntime-gpu. A run takes numpy arrays and gives numpy arrays, so both pay for the copies. The
two take turns, three times. Prints the median milliseconds of each and their ratio, and exits 1 if
a library was not verified, fell back to the stock pipeline, or takes over 1.5 of the peer's time.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

GOAL = 1.5
TURNS, SECONDS = 3, 2


def feeds_of(model: Path) -> dict[str, np.ndarray]:
    data = np.load(model.with_suffix(".npz"))
    return {key[3:]: data[key] for key in data.files if key.startswith("in:")}


def in_tvm(model: Path, library: str) -> Callable[[], object]:
    import json

    from onnx_rewrite.tvm_side import compat, gpu

    gpu.preload_runtime()
    import tvm
    from tvm.runtime.vm import VirtualMachine

    feeds, device = feeds_of(model), tvm.cuda()
    ports = json.loads(Path(f"{library}.json").read_text())["inputs"]
    main = VirtualMachine(tvm.runtime.load_module(library), device)["main"]
    return lambda: compat.flatten(main(*(compat.tensor(feeds[p["name"]], device) for p in ports)))


def in_peer(model: Path, provider: str) -> Callable[[], object]:
    import onnxruntime as ort

    if provider == "CUDAExecutionProvider":
        ort.preload_dlls()
    session, feeds = ort.InferenceSession(model, providers=[provider]), feeds_of(model)
    if provider not in session.get_providers():  # it falls back to the CPU with only a warning
        sys.exit(f"onnxruntime cannot use {provider}")
    return lambda: session.run(None, feeds)


def median_seconds(run: Callable[[], object]) -> float:
    run()
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def timed(python: str, model: Path, *role: str) -> float:
    command = [python, __file__, model, "--peer-python", python, *role]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def compare(model: Path, args: argparse.Namespace) -> bool:
    from onnx_rewrite import TVMError, rewrite

    shapes = {name: array.shape for name, array in feeds_of(model).items()}
    with tempfile.TemporaryDirectory() as scratch:
        library, inputs = f"{scratch}/model.so", f"{scratch}/inputs.npz"
        np.savez(inputs, **feeds_of(model))
        try:
            made = rewrite(model, shapes, target="relax-cuda").compile(
                library, tvm_target="cuda", tvm_python=args.tvm_python, inputs=inputs
            )
        except TVMError as error:
            print(model.stem, error, sep="\t", flush=True)
            return False
        if not made.latency:
            print(model.stem, *made.checks, sep="\t", flush=True)
            return False
        turns = [
            (
                timed(args.tvm_python, model, "--time-library", library),
                timed(args.peer_python, model, "--time-peer", "--provider", args.provider),
            )
            for _ in range(TURNS)
        ]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    figures = f"{ours * 1e3:.3f}\t{theirs * 1e3:.3f}\t{ours / theirs:.2f}"
    remarks = [*made.notes, *([] if made.verified else made.checks)]
    print(model.stem, figures, *remarks, sep="\t", flush=True)
    return made.verified and made.pipeline == "fast" and ours <= GOAL * theirs


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--tvm-python", default=sys.executable)
    parser.add_argument("--provider", default="CUDAExecutionProvider")
    parser.add_argument("--time-library", help=argparse.SUPPRESS)
    parser.add_argument("--time-peer", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.time_library:
        print(median_seconds(in_tvm(args.models[0], args.time_library)))
    elif args.time_peer:
        print(median_seconds(in_peer(args.models[0], args.provider)))
    else:
        print("model\tours\tpeer\tratio", flush=True)
        met = [compare(model, args) for model in args.models]
        sys.exit(not all(met))


if __name__ == "__main__":
    main()
