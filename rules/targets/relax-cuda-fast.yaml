version: 1
doc: >
  What the fast pipeline of `compile` takes on an NVIDIA GPU. A model that is rewritten for it is for
  that pipeline alone.
extends: relax-cuda

# Our converters keep NaN. Our products start from 0, and sum float16 in float32.
without_defects: nan-dropped finite-start-of-stack float16-sum reduce-nothing-unset

defects:
  nan-dropped:
    ops: Celu Elu Selu Sign
    corner: nonfinite
    reason: TVM turns NaN into a number
    when: shows_nan(y, [x])
    example: (float[16] x) => (y) { r = Sqrt(x) y = Elu(r) }
  float16-sum:
    ops: >-
      AveragePool CumSum Einsum GlobalAveragePool GroupNormalization InstanceNormalization
      LayerNormalization LogSoftmax LpNormalization LRN MeanVarianceNormalization ReduceL1 ReduceMean
      ReduceProd ReduceSum ReduceSumSquare RMSNormalization Softmax Sum
    corner: rounding
    reason: TVM adds float16 up in float16, so a long sum drifts, and stops growing at 2,048 terms
    when: dtype(x) == 'float16' and (producer(y) != 'Sum' or len(inputs) > 2)
    example: (float16[8192] x) => (y) { a = Abs(x) y = ReduceSum(a) }
  reduce-nothing-unset:
    ops: >-
      ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMin ReduceProd ReduceSum
      ReduceSumSquare
    corner: extreme
    reason: TVM leaves the result unset where the axis turns out to be empty
    when: not static(x) and empty_sums(y) != [] and not is_chosen_by_dims(y)
    example: >-
      (float[n] x) => (y) <int64[1] a = {5}, int64[1] b = {9223372036854775807}> {
      s = Shape(x) to = Div(s, b) part = ConstantOfShape(to) y = ReduceProd(part) }
