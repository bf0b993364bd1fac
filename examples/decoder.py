"""Compile a two-layer decoder with its greedy loop inside the model. Needs the extra `tvm`.

Relax has no Loop. This one ends at the token 0, or at the test of its counter, which is the bound
that it is unrolled to. The weights are seeded random numbers, and the steps share them.

usage: python examples/decoder.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import tvm.runtime
from onnx import numpy_helper
from tvm.runtime.vm import VirtualMachine

from onnx_rewrite import rewrite

# One token attends to itself and to a cache that grows with each step.
LAYER = """
    cache{n}_out = Concat<axis = 0>(cache{n}, x{n})
    query{n} = MatMul(x{n}, to_query{n})
    match{n} = Gemm<transB = 1>(query{n}, cache{n}_out)
    weights{n} = Softmax(match{n})
    seen{n} = MatMul(weights{n}, cache{n}_out)
    x{after} = Gemm(seen{n}, to_output{n}, x{n})"""
MODEL = f"""
<ir_version: 8, opset_import: ["" : 17]>
decoder (int64[1] start) => (int64[count,1] tokens)
  <bool go = {{1}}, float[0,8] empty = {{}}, int64 last_step = {{5}}, int64 end = {{0}}> {{
  last, cache0_end, cache1_end, tokens = Loop("", go, start, empty, empty) <
    body = step (int64 i, bool going, int64[1] token, float[n,8] cache0, float[n,8] cache1)
      => (bool again, int64[1] next, float[m,8] cache0_out, float[m,8] cache1_out, int64[1] said) {{
    x0 = Gather(embedding, token)
    {LAYER.format(n=0, after=1)}
    {LAYER.format(n=1, after=2)}
    logits = MatMul(x2, to_logits)
    next = ArgMax<axis = 1, keepdims = 0>(logits)
    said = Identity(next)
    number = Squeeze(next)
    is_word = Greater(number, end)
    has_room = Less(i, last_step)
    again = And(is_word, has_room)
  }}>
}}
"""

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/examples")
folder.mkdir(parents=True, exist_ok=True)
model, rng = onnx.parser.parse_model(MODEL), np.random.default_rng(0)
for name in ("embedding", "to_query0", "to_output0", "to_query1", "to_output1", "to_logits"):
    weight = rng.normal(size=(8, 8)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weight, name))
onnx.save(model, folder / "decoder.onnx")

compiled = rewrite(model).compile(folder / "decoder.so")
print(*compiled.checks, sep="\n")

decode = VirtualMachine(tvm.runtime.load_module(str(compiled.files[0])), tvm.runtime.cpu())["main"]
for start in range(1, 8):
    print(start, "->", decode(tvm.runtime.tensor(np.array([start]))).numpy().ravel().tolist())
