"""Make a model that TVM refuses, and rewrite it. Needs no TVM.

torch exports `mask.expand(batch, 4, -1)` as a chain of shape arithmetic that ends in an Expand.
TVM's Relax importer cannot compile that chain.

usage: python examples/expand.py [FOLDER]
"""

import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser

MODEL = """
<ir_version: 8, opset_import: ["" : 13]>
masked (bool[batch,1,5] mask, float[batch,4,5] scores) => (float[batch,4,5] y)
  <int64[1] first = {0}, int64[2] rest = {4, -1}, int64 minus_one = {-1}, float fill = {-10000}> {
  dims = Shape(scores)
  batch = Gather(dims, first)
  asked = Concat<axis = 0>(batch, rest)
  rank = Shape(asked)
  ones = ConstantOfShape<value = int64[1] {1}>(rank)
  minus_ones = Mul(ones, minus_one)
  keep = Equal(asked, minus_ones)
  shape = Where(keep, ones, asked)
  wide = Expand(mask, shape)
  y = Where(wide, scores, fill)
}
"""

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/examples")
folder.mkdir(parents=True, exist_ok=True)
original, rewritten = folder / "expand.onnx", folder / "expand.tvm.onnx"
onnx.save(onnx.parser.parse_model(MODEL), original)

print(f"$ onnx-rewrite {original} {rewritten}", flush=True)
sys.exit(subprocess.call([sys.executable, "-m", "onnx_rewrite", original, rewritten]))
