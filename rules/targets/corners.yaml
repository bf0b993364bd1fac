# What both importers get right on ordinary values, and wrong on unusual ones. The set `strict` mends it.
helpers:
  # A maximum is `a if a > b else b`, so it keeps NaN only in its last operand.
  shows_nan(y, operands): any(may_be_nan(v) for v in operands) and not is_truncated(y)
  # Where a search for an extreme starts.
  start(y, x): |
    is_max = producer(y) in ('ArgMax', 'Hardmax', 'Max', 'ReduceMax')
    (-largest(x) if is_float(x) else lowest(x)) if is_max else largest(x)
  # Whether it may hold the infinity that lies beyond that start.
  passes_start(y, x): is_float(x) and may_be(x, start(y, x) * inf)

defects:
  nan-dropped:
    ops: Relu Clip Celu Elu Selu HardSigmoid Sign
    corner: nonfinite
    reason: TVM turns NaN into a number
    when: shows_nan(y, [x])
    example: (float[16] x) => (y) { r = Sqrt(x) y = Relu(r) }
  nan-dropped-by-extreme:
    ops: Min Max
    corner: nonfinite
    reason: TVM turns NaN into a number
    when: shows_nan(y, inputs[:-1])
    example: (float[16] x) => (y) { r = Sqrt(x) y = Max(r, x) }
  nan-dropped-by-not:
    ops: Not
    corner: nonfinite
    reason: TVM turns `not a < b` into `a >= b`, which is false for NaN as well
    when: >-
      producer(x) in ('Less', 'LessOrEqual', 'Greater', 'GreaterOrEqual', 'Equal')
      and any(may_be_nan(operand(x, i)) for i in (0, 1))
    releases: 0.19 0.16.dev
    example: (float[16] x) => (y) { r = Sqrt(x) t = Less(r, x) y = Not(t) }
  finite-start:
    ops: ReduceMax ReduceMin
    corner: nonfinite
    reason: TVM gives a finite number where all elements are infinite
    let: is_mended = not is_output(y) and readers(y) == ['Where'] and dtype(y) == 'float64'
    when: passes_start(y, x) and not (is_narrowed(y) or is_rectified(y) or is_mended)
    example: >-
      (float[4] x) => (y) <float zero = {0}> { a = Abs(x) n = Neg(a) z = Sub(a, a) d = Div(n, z)
      y = ReduceMax(d) }
  infinite-log-sum-exp:
    ops: ReduceLogSumExp
    corner: nonfinite
    reason: TVM subtracts an infinite maximum from itself, and gives NaN
    when: may_be(x, inf)
    example: >-
      (float[4] x) => (y) <float far = {3e38}> { a = Abs(x) b = Mul(a, far) c = Mul(b, far)
      y = ReduceLogSumExp(c) }
  argmax-of-masked-row:
    ops: ArgMax ArgMin Hardmax
    corner: extreme
    reason: TVM finds no place in a row that is all the end of its type, as a masked one is
    when: may_be(x, start(y, x)) and may_be_masked(x)
    example: >-
      (int32[4] x) => (y) <int32 least = {-2147483648}> { m = Min(x, least) y = ArgMax(m) }
  argmax-of-nonfinite:
    ops: ArgMax ArgMin Hardmax
    corner: nonfinite
    reason: TVM finds another place in a row with NaN, and none in one that is all infinite
    when: may_be_nan(x) or passes_start(y, x)
    example: (float[16] x) => (y) { a = Abs(x) n = Neg(a) r = Sqrt(n) y = ArgMax(r) }
  nms-negative-size:
    ops: NonMaxSuppression
    corner: extreme
    reason: TVM turns a box of negative size inside out, where it should overlap nothing
    when: center_point_box == 1
    example: >-
      (float[1,1,2] x) => (y)
      <float[1,2,4] boxes = {1, 1, 2, 2, 1, 1, -2, -2}, int64[1] most = {2}, float[1] iou = {0.4321},
      float[1] least = {0}> {
      scores = Abs(x) y = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, iou, least) }
  float16-sum:
    ops: >-
      AveragePool Conv ConvTranspose CumSum Einsum Gemm GlobalAveragePool GroupNormalization
      InstanceNormalization LayerNormalization LogSoftmax LpNormalization LRN MatMul
      MeanVarianceNormalization ReduceL1 ReduceMean ReduceProd ReduceSum ReduceSumSquare
      RMSNormalization Softmax Sum
    corner: rounding
    reason: TVM adds float16 up in float16, so a long sum drifts, and stops growing at 2,048 terms
    when: dtype(x) == 'float16' and (producer(y) != 'Sum' or len(inputs) > 2)
    example: (float16[8192] x) => (y) { a = Abs(x) y = ReduceSum(a) }
