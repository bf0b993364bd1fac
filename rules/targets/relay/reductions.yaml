ops:
  ? ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceSumSquare
  : attrs: axes keepdims noop_with_empty_axes
    const: axes
    dtypes: floats ints
    dynamic: true
    needs:
      the importer fails where no axis is reduced: len(reduced(y)) >= 1
  ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceLogSumExp:
    needs:
      the importer reads only the first of the axes: len(inputs) == 1 or len(flat(axes)) == 1
  ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare:
    needs:
      the importer does not take the axes as an input: len(inputs) == 1
  ReduceL1: {dynamic: false}
  ReduceMean ReduceL2 ReduceLogSum: {dtypes: floats}
  ReduceLogSumExp: {dtypes: float32 float64}
  ArgMax ArgMin: {attrs: axis keepdims select_last_index, dynamic: true}
  Softmax:
    attrs: axis
    dynamic: true
    needs:
      the importer does not flatten the trailing axes, as this version does: >
        version >= 13 or axis(x, axis) == rank(x) - 1
  LogSoftmax:
    attrs: axis
    needs:
      the importer takes the log of a softmax, which is -inf where that underflows: false
  Hardmax:
    attrs: axis
    needs:
      the importer cannot flatten dynamic dims: version >= 13 or static(x) or axis(x, axis) == rank(x) - 1
  # SoftmaxCrossEntropyLoss is left out: its converter takes the log of a softmax that may be zero.
  NegativeLogLikelihoodLoss: {dtypes: float32 float64, attrs: reduction}
  # These give -1 where every element is the end of the type's range, as narrow ones often are.
  ArgMin ArgMax: {dtypes: floats int32 int64}
