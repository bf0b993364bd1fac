ops:
  ? ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceSumSquare
  : attrs: axes keepdims noop_with_empty_axes
    const: axes
    dtypes: floats ints
    dynamic: true
  ReduceL1: {dynamic: false}
  ReduceMean: {dtypes: floats}
  # Their sum can overflow float16 where their result does not.
  ReduceL2 ReduceLogSum ReduceLogSumExp: {dtypes: float32 float64}
  ArgMax ArgMin: {attrs: axis keepdims select_last_index, dynamic: true}
  Softmax:
    attrs: axis
    dynamic: true
  LogSoftmax:
    attrs: axis
  Hardmax:
    attrs: axis
  # SoftmaxCrossEntropyLoss is left out: its converter takes the log of a softmax that may be zero.
  NegativeLogLikelihoodLoss: {dtypes: float32 float64, attrs: reduction}
  # These give -1 where every element is the end of the type's range, as narrow ones often are.
  ArgMin ArgMax: {dtypes: floats int32 int64}

defects:
  reduce-no-axis:
    ops: >-
      ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceLogSum
      ReduceLogSumExp ReduceSumSquare
    reason: the importer fails where no axis is reduced
    unless: len(reduced(y)) >= 1
    example: (float[4] x) => (y) { y = ReduceL1<noop_with_empty_axes = 1>(x) }
  reduce-first-axis-only:
    ops: ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceLogSumExp
    reason: the importer reads only the first of the axes
    unless: len(inputs) == 1 or len(flat(axes)) == 1
    example: (float[2,3,4] x) => (y) <int64[2] axes = {0, 2}> { y = ReduceSum(x, axes) }
  reduce-axes-input:
    ops: ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare
    reason: the importer does not take the axes as an input
    unless: len(inputs) == 1
    example: (float[2,3] x) => (y) <int64[1] axes = {1}> { y = ReduceL2(x, axes) }
  softmax-old-axis:
    ops: Softmax
    reason: the importer does not flatten the trailing axes, as this version does
    unless: version >= 13 or axis(x, axis) == rank(x) - 1
    example: opset 11 (float[n,3,4] x) => (y) { y = Softmax<axis = 1>(x) }
  log-softmax-underflows:
    ops: LogSoftmax
    reason: the importer takes the log of a softmax, which is -inf where that underflows
    unless: false
    example: (float[8] x) => (y) <float far = {500}> { a = Mul(x, far) y = LogSoftmax(a) }
  hardmax-dynamic-dims:
    ops: Hardmax
    reason: the importer cannot flatten dynamic dims
    unless: version >= 13 or static(x) or axis(x, axis) == rank(x) - 1
    releases: none
    example: opset 11 (float[n,3,4] x) => (y) { y = Hardmax<axis = 1>(x) }
