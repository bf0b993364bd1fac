# A data file can have any name, so the hooks get every changed file that could be one, and
# `--changed` finds the models that they belong to. They run models in parallel themselves.
# Without `verbose`, pre-commit would hide the notice that an LFS pointer was skipped.
- id: onnx-rewrite
  name: onnx-rewrite
  description: Stop ONNX models that TVM would refuse or get wrong.
  entry: onnx-rewrite check --changed
  language: python
  types: []
  types_or: [file, symlink]
  exclude: &never-weights '\.(py|ipynb|md|rst|txt|json|ya?ml|toml|cfg|ini|lock|sh|html|csv|png|jpe?g|svg)$'
  require_serial: true
  verbose: true

- id: onnx-rewrite-fix
  name: onnx-rewrite (fix)
  description: Rewrite in place the ONNX models that TVM would refuse or get wrong.
  entry: onnx-rewrite check --fix --changed
  language: python
  types: []
  types_or: [file, symlink]
  exclude: *never-weights
  require_serial: true
  verbose: true
