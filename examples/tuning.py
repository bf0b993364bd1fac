"""Tune a model of your own into a library. Stop it and run it again, and it resumes from its log.

Needs the extra `tune`, or a Python that has TVM and xgboost.

usage: python examples/tuning.py [FOLDER] [--trials 32] [--tvm-python PYTHON] [--jobs N]
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from onnx_rewrite import rewrite

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
convnet (float[batch,16,32,32] image) => (float[batch,32,32,32] features) {
  first = Conv<pads = [1, 1, 1, 1]>(image, w1)
  hidden = Relu(first)
  second = Conv<pads = [1, 1, 1, 1]>(hidden, w2)
  features = Relu(second)
}
"""

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", nargs="?", type=Path, default=Path("build/examples"))
parser.add_argument("--trials", type=int, default=32)
parser.add_argument("--tvm-python")
parser.add_argument("--tvm-target")
parser.add_argument("--jobs", type=int)
args = parser.parse_args()
args.folder.mkdir(parents=True, exist_ok=True)

model, rng = onnx.parser.parse_model(MODEL), np.random.default_rng(0)
for name, shape in {"w1": (32, 16, 3, 3), "w2": (32, 32, 3, 3)}.items():
    weight = rng.normal(0, 0.1, shape).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weight, name))
onnx.save(model, args.folder / "convnet.onnx")

# The tuners need static shapes, so the batch size is pinned.
compiled = rewrite(args.folder / "convnet.onnx", dims={"batch": 1}).compile(
    args.folder / "convnet.so",
    tune=args.trials,
    tvm_python=args.tvm_python,
    tvm_target=args.tvm_target,
    jobs=args.jobs,
    progress=lambda status: print(status, flush=True),
)
tuning = compiled.tuning
print(f"{tuning.tuner}: {tuning.resumed} trials from {tuning.log}, and {tuning.added} new")
for name, seconds in compiled.latency.items():
    print(f"{name}: {seconds * 1000:.3f} ms")
print(*compiled.checks, *compiled.notes, sep="\n")
print("Wrote", *compiled.files)
