"""Compile a detector with its post-processing, and run it on an image with objects and on one
with none. Needs the extra `tvm`.

It scores each 8 by 8 window by its brightness. What follows is what torchvision exports: a score
mask, an If for the case that nothing is left, and NonMaxSuppression with no limit.

usage: python examples/detector.py [FOLDER]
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

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
detector (float[1,1,32,32] image) => (float[found,4] boxes, float[found] scores)
  <int64[1] flat = {-1}, float floor = {0.5}, int64[1] first = {0}, int64[2] front = {0, 1},
   int64 zero = {0}, int64 box_column = {2}, int64[1] no_limit = {9223372036854775807},
   float[1] overlap = {0.3}> {
  brightness = AveragePool<kernel_shape = [8, 8], strides = [2, 2]>(image)
  all_scores = Reshape(brightness, flat)
  is_bright = Greater(all_scores, floor)
  places = NonZero(is_bright)
  candidates = Squeeze(places, first)
  some_boxes = Gather(windows, candidates)
  some_scores = Gather(all_scores, candidates)
  count = Size(candidates)
  is_empty = Equal(count, zero)
  kept = If(is_empty) <
    then_branch = nothing () => (int64[0] none) { none = Constant<value = int64[0] {}>() },
    else_branch = suppress () => (int64[n] best) {
      batch_boxes = Unsqueeze(some_boxes, first)
      batch_scores = Unsqueeze(some_scores, front)
      picks = NonMaxSuppression(batch_boxes, batch_scores, no_limit, overlap)
      best = Gather<axis = 1>(picks, box_column)
    }>
  boxes = Gather(some_boxes, kept)
  scores = Gather(some_scores, kept)
}
"""

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/examples")
folder.mkdir(parents=True, exist_ok=True)
model = onnx.parser.parse_model(MODEL)
windows = [[y, x, y + 8, x + 8] for y in range(0, 25, 2) for x in range(0, 25, 2)]
model.graph.initializer.append(numpy_helper.from_array(np.float32(windows), "windows"))
onnx.save(model, folder / "detector.onnx")

night = np.zeros((1, 1, 32, 32), np.float32)
squares = night.copy()
squares[..., 2:10, 4:12], squares[..., 20:28, 16:24] = 1, 0.75
np.savez(folder / "detector.npz", image=squares)

# Seeded noise holds no objects, so the library is checked on an image that does.
compiled = rewrite(model).compile(folder / "detector.so", inputs=folder / "detector.npz")
print(*compiled.checks, sep="\n")

detect = VirtualMachine(tvm.runtime.load_module(str(compiled.files[0])), tvm.runtime.cpu())["main"]
for name, image in {"squares": squares, "night": night}.items():
    boxes, scores = (output.numpy() for output in detect(tvm.runtime.tensor(image)))
    print(f"{name}: boxes {boxes.tolist()}, scores {scores.tolist()}")
