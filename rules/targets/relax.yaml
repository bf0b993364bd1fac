version: 1
doc: What tvm.relax.frontend.onnx.from_onnx of Apache TVM 0.27 gets right, in the VM on the CPU.
importer: relax
release: 0.27
opset: 29
dtypes: plain
symbolic_shapes: true
# Attention is left out: the converter of that name is for com.microsoft's op.
include:
  - relax/elementwise.yaml
  - relax/reductions.yaml
  - relax/movement.yaml
  - relax/linear.yaml
  - relax/indexing.yaml
  - relax/convolution.yaml
  - relax/normalisation.yaml
  - relax/vision.yaml
  - relax/quantised.yaml
  - relax/control.yaml
  - relax/  # any other file there
  - corners.yaml
  - hints.yaml
