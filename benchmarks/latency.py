"""Time models in TVM before and after the rewrite, in turns within one process.

usage: latency.py MODEL... [--pin] [--target tvm] [--seconds 20]

Run it with a Python that has TVM and onnx-rewrite. Each model needs its .npz from make_zoo.py.
Prints each one's best milliseconds of CPU time before and after, and their ratio.
"""

import argparse
import os
import time
import warnings
from pathlib import Path

os.environ["TVM_NUM_THREADS"] = "1"

import numpy as np
import onnx

from onnx_rewrite import rewrite
from onnx_rewrite.tvm_side import worker


def compare(path: Path, args: argparse.Namespace) -> str:
    data = np.load(path.with_suffix(".npz"))
    feeds = {key[3:]: data[key] for key in data.files if key.startswith("in:")}
    shapes = {name: array.shape for name, array in feeds.items()} if args.pin else None
    before = rewrite(path, shapes, rules=[]).model if args.pin else onnx.load(path)
    after = rewrite(path, shapes, target=args.target).model
    try:
        runs = [worker.build(before, "vm", lambda _: None)]
    except Exception:
        return "stock TVM does not run it"
    runs.append(worker.build(after, "vm", lambda _: None))
    best, rounds, end = [float("inf")] * 2, 0, time.monotonic() + args.seconds
    while rounds < 3 or time.monotonic() < end:
        for i, run in enumerate(runs):
            start = time.process_time()
            run(feeds)
            best[i] = min(best[i], time.process_time() - start)
        rounds += 1
    return f"{best[0] * 1e3:.1f}\t{best[1] * 1e3:.1f}\t{best[1] / best[0]:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--pin", action="store_true")
    parser.add_argument("--target", default="tvm")
    parser.add_argument("--seconds", type=float, default=20)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for path in args.models:
        print(path.stem, compare(path, args), sep="\t", flush=True)


if __name__ == "__main__":
    main()
