version: 1
doc: For a model whose inputs share a dim's name, though they differ in it. Add it to `default`.
rules:
  - pass: general.shared_dims.separate-dims
