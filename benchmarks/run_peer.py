"""Write what a peer makes of a suite, for run_tvm.py to judge.

usage: run_peer.py onnxsim|onnxslim SUITE_DIR OUT_DIR [--pin]

A model on which the peer fails is copied as it is.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import onnx
from common import in_child


def simplify(peer: str, source: Path, result: Path, pin: bool) -> tuple[str, str]:
    model, data = onnx.load(source), np.load(source.with_suffix(".npz"))
    for info in model.graph.input if pin else ():
        shape = data[f"in:{info.name}"].shape if f"in:{info.name}" in data else ()
        for dim, size in zip(info.type.tensor_type.shape.dim, shape, strict=False):
            dim.dim_value = size
    onnx.save(model, result)
    library = __import__(peer)
    onnx.save(library.simplify(model)[0] if peer == "onnxsim" else library.slim(model), result)
    return "done", ""


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("peer", choices=["onnxsim", "onnxslim"])
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--pin", action="store_true")
    args = parser.parse_args()
    __import__(args.peer)
    args.out.mkdir(parents=True, exist_ok=True)
    for source in sorted(args.suite.glob("*.onnx")):
        shutil.copy(source.with_suffix(".npz"), args.out)
        job = args.peer, source, args.out / source.name, args.pin
        in_child(lambda job=job: simplify(*job), 600)


if __name__ == "__main__":
    main()
