ops:
  BatchNormalization:
    since: 7
    attrs: epsilon momentum spatial training_mode
    dynamic: all(static(operand) for operand in inputs[1:]) and static(x, 1) and dtype(x) != 'float16'
    needs:
      the importer ignores training_mode: not training_mode
      the importer ignores spatial: spatial != 0
      the importer needs a channel axis: rank(x) >= 2
      the importer needs one dtype throughout: all(dtype(operand) == dtype(x) for operand in inputs)
      some importers take computed operands for float32: dtype(x) == 'float32' or all(const(v) for v in inputs[1:])
      some importers need the variance to be constant: const(input_var)
  InstanceNormalization:
    since: 6
    dtypes: floats -float16
    attrs: epsilon
    dynamic: static(x, *range(1, rank(x))) and static(scale) and static(B)
  LayerNormalization:
    dtypes: floats -float16
    attrs: axis epsilon stash_type
    outputs: 3
    dynamic: static(x, *range(axis(x, axis), rank(x))) and static(Scale) and static(B)
    needs:
      the importer ignores stash_type: len(outputs) == 1 or dtype(outputs[1]) == dtype(x)
  LRN:
    dtypes: float32
    attrs: alpha beta bias size
    needs:
      TVM takes two spatial axes: rank(x) == 4
      TVM takes only an odd size: size % 2 == 1
