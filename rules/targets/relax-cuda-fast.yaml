version: 1
doc: >
  What the fast pipeline of `compile` takes on an NVIDIA GPU. A model that is rewritten for it is for
  that pipeline alone.
extends: relax-cuda

# Our converters keep NaN, and our products sum float16 in float32, on tensor cores too.
without_defects: nan-dropped finite-start-of-stack float16-sum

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
