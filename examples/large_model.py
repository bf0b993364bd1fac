"""Rewrite a model over protobuf's 2 GB limit. No flag says that it is big, and it is never loaded.

usage: python examples/large_model.py [FOLDER] [--megabytes 2200]
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

WIDTH = 1024
LAYER_BYTES = WIDTH * WIDTH * 4


def write_model(path: Path, megabytes: int) -> None:
    """Dense layers that end in a softmax written out, which overflows. Weights go to PATH.data."""
    layers = max(1, megabytes * 10**6 // LAYER_BYTES)
    body = " ".join(f"h{i + 1} = MatMul(h{i}, w{i})" for i in range(layers))
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 11]>
        large (float[1,{WIDTH}] h0) => (float[1,{WIDTH}] y) {{
          {body}
          e = Exp(h{layers}) total = ReduceSum<axes = [1]>(e) y = Div(e, total)
        }}""")
    rng = np.random.default_rng(0)
    with open(f"{path}.data", "wb") as data:
        for i in range(layers):
            weight = model.graph.initializer.add(name=f"w{i}", dims=[WIDTH, WIDTH])
            weight.data_type, weight.data_location = weight.FLOAT, weight.EXTERNAL
            place = {"location": f"{path.name}.data", "offset": data.tell(), "length": LAYER_BYTES}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            uniform = rng.random((WIDTH, WIDTH), np.float32) - 0.5
            data.write(uniform * (12 / WIDTH) ** 0.5)  # which keeps the size of its input
    path.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/examples"))
    parser.add_argument("--megabytes", type=int, default=2200)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    original, rewritten = args.folder / "large.onnx", args.folder / "large.tvm.onnx"
    write_model(original, args.megabytes)

    print(f"$ onnx-rewrite {original} {rewritten}", flush=True)
    sys.exit(subprocess.call([sys.executable, "-m", "onnx_rewrite", original, rewritten]))
