ops:
  ? ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceSumSquare
  : attrs: axes keepdims noop_with_empty_axes
    const: axes
    dtypes: floats ints
    dynamic: true
  # Their sum can overflow float16 where their result does not.
  ReduceMean ReduceL2 ReduceLogSum ReduceLogSumExp: {dtypes: float32 float64}
  ArgMax ArgMin:
    attrs: axis keepdims select_last_index
    dynamic: true
  Softmax LogSoftmax Hardmax: {attrs: axis, dynamic: true}
  Hardmax: {dynamic: "static(x, axis) if version >= 13 else static(x, *range(axis(x, axis), rank(x)))"}
  # These give -1 where every element is the end of the type's range, as narrow ones often are.
  ArgMin ArgMax: {dtypes: floats int32 int64}

defects:
  reduce-no-axis:
    ops: >-
      ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceLogSum
      ReduceLogSumExp ReduceSumSquare
    reason: the importer skips the op's own arithmetic where no axis is reduced
    unless: len(reduced(y)) >= 1
    example: (float[4] x) => (y) { y = ReduceL1<noop_with_empty_axes = 1>(x) }
  argmax-negative-axis:
    ops: ArgMax ArgMin
    reason: the importer takes no negative axis at this version
    unless: version >= 11 or axis >= 0
    example: opset 10 (float[2,3] x) => (y) { y = ArgMax<axis = -1>(x) }
