"""Convert the custom op that a torch export left in a model.

Nothing in the file says what MyDomain.CustomSoftmax computes, so the step is traced as `assumed`.

usage: python examples/custom_softmax.py [FOLDER]
"""

import sys
from pathlib import Path

import onnx
import onnx.parser

from onnx_rewrite import rewrite

# As exporters often do, it forgets to import its own domain.
MODEL = """
<ir_version: 8, opset_import: ["" : 13]>
classifier (float[batch,2] x) => (float[batch,3] y) <float[2,3] w = {1, 2, 3, -1, 0, 1}> {
  logits = MatMul(x, w)
  y = MyDomain.CustomSoftmax<dim = 1>(logits)
}
"""

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/examples")
folder.mkdir(parents=True, exist_ok=True)
onnx.save(onnx.parser.parse_model(MODEL), folder / "custom_softmax.onnx")

result = rewrite(folder / "custom_softmax.onnx", {"x": (4, 2)})
for step in result.trace:
    before, after = ([node.op for node in nodes] for nodes in (step.removed, step.added))
    print(f"{step.rule} ({step.exactness}): {before} -> {after} {step.note}")
for blocker in result.blockers:
    print(blocker)
print("Wrote", *result.save(folder / "custom_softmax.tvm.onnx"))
sys.exit(bool(result.blockers))
