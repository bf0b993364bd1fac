version: 1
doc: What tvm.relay.frontend.from_onnx gets right on the CPU, in both Apache TVM 0.19 and hhb-tvm 3.2.
importer: relay
release: 0.19 0.16.dev  # the second is what hhb-tvm calls itself
opset: 29
dtypes: plain
# Attention is left out: the converter of that name is for com.microsoft's op.
include:
  - relay/fusion.yaml
  - relay/elementwise.yaml
  - relay/reductions.yaml
  - relay/movement.yaml
  - relay/linear.yaml
  - relay/indexing.yaml
  - relay/convolution.yaml
  - relay/normalisation.yaml
  - relay/vision.yaml
  - relay/quantised.yaml
  - relay/recurrent.yaml
  - relay/control.yaml
  - relay/  # any other file there
  - corners.yaml
  - hints.yaml
