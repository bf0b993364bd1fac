"""Legalise a Softmax from before opset 13, and keep the batch size dynamic.

Such a Softmax flattens every axis from `axis` on. Relay fails on that when a dim is dynamic.

usage: python examples/dynamic_softmax.py [FOLDER]
"""

import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser

MODEL = """
<ir_version: 7, opset_import: ["" : 11]>
heatmap (float[batch,3,4] x) => (float[batch,3,4] y) {
  y = Softmax<axis = 1>(x)
}
"""

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/examples")
folder.mkdir(parents=True, exist_ok=True)
original, rewritten = folder / "dynamic_softmax.onnx", folder / "dynamic_softmax.tvm.onnx"
onnx.save(onnx.parser.parse_model(MODEL), original)

print(f"$ onnx-rewrite {original} {rewritten}", flush=True)
sys.exit(subprocess.call([sys.executable, "-m", "onnx_rewrite", original, rewritten]))
