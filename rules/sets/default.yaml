version: 1
doc: Convert custom ops, simplify, and legalise what the target gets wrong.
# Within a stage, the first rule that applies to a node wins.
rules:
  - include: ../convert/model.yaml
  - include: ../convert/softmax.yaml
  - include: ../simplify/folding.yaml
  - include: ../simplify/noops.yaml
  - include: ../simplify/shapes.yaml
  - include: ../simplify/movement.yaml
  - include: ../simplify/convolution.yaml
  - include: ../simplify/sequences.yaml
  - include: ../legalise/signatures.yaml
  - include: ../legalise/shapes.yaml
  - include: ../legalise/elementwise.yaml
  - include: ../legalise/dynamic_math.yaml
  - include: ../legalise/reductions.yaml
  - include: ../legalise/movement.yaml
  - include: ../legalise/linear.yaml
  - include: ../legalise/indexing.yaml
  - include: ../legalise/convolution.yaml
  - include: ../legalise/normalisation.yaml
  - include: ../legalise/resize.yaml
  - include: ../legalise/vision.yaml
  - include: ../legalise/signal.yaml
  - include: ../legalise/quantised.yaml
  - include: ../legalise/attention.yaml
  - include: ../legalise/microsoft.yaml
  - include: ../legalise/recurrent.yaml
  - include: ../legalise/control.yaml
  - include: ../legalise/ml.yaml
  - include: ../legalise/fallbacks.yaml
