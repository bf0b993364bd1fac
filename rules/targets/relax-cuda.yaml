version: 1
doc: Relax of Apache TVM 0.27 on an NVIDIA GPU, where `tvm.compile` fuses, and schedules with dlight.
extends: relax
device: cuda
# dlight fails on TOPI's kernels for these, or on some that they make.
without: Einsum NonMaxSuppression RoiAlign

defects:
  cuda-epilogue:
    ops: >-
      Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
      LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor PRelu Elu LeakyRelu Selu Shrink Sign
      Softplus Trilu Expand Pad Slice
    reason: TVM fails on a GPU where it fuses this op with the product or convolution before it
    unless: is_fit_epilogue(y)
    corner: fusion
    example: >-
      (float[4,8] a, float[8,4] w, bool[4,1] keep, float fill) => (y) {
      p = MatMul(a, w) y = Where(keep, fill, p) }
  cuda-outer-product:
    ops: MatMul
    reason: TVM fails on a GPU on a batch of products with nothing to sum
    unless: not static(A, -1) or dim(A, -1) != 1 or rank(y) <= 2
    example: (float[3,1,1] a, float[3,1,16] b) => (y) { y = MatMul(a, b) }
  cuda-batched-column:
    ops: MatMul
    reason: TVM fails on a GPU on a batch of matrices times one column
    unless: >-
      rank(B) > 1 and (not static(B, -1) or dim(B, -1) != 1)
      or len([d for d in shape(y) if not is_number(d) or d != 1]) <= 1
    example: (float[4,5,5] a, float[4,5,1] b) => (y) { y = MatMul(a, b) }
  cuda-convolution:
    ops: Conv ConvTranspose
    reason: TVM's schedules for a GPU fail on a convolution of this shape
    unless: is_fit_convolution(y)
    example: (float[2,16,7] x, float[4,8,3] w) => (y) { y = Conv<group = 2>(x, w) }
  cuda-sum-of-broadcast:
    ops: ReduceSum ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare
    reason: TVM fails on a GPU where it fuses a broadcast into this sum
    unless: reads_plainly(x)
    example: >-
      (float[3,2,2] x, float[3,1,2] m) => (y) <int64[1] a = {1}> { d = Sub(x, m) y = ReduceSum(d, a) }
  cuda-log-sum-exp:
    ops: ReduceLogSumExp
    reason: TVM fails on a GPU on the sum inside this op
    unless: false
    example: (float[3,2,2] x) => (y) <int64[1] a = {1}> { y = ReduceLogSumExp(x, a) }
  cuda-scalar-mean:
    ops: ReduceMean
    reason: TVM fails on a GPU on a mean that is a scalar
    unless: rank(y) > 0
    example: (float[3,2] x) => (y) { y = ReduceMean<keepdims = 0>(x) }
  cuda-half-remainder:
    ops: Mod
    reason: TVM has no remainder of float16 on a GPU
    unless: dtype(x) != 'float16'
    example: (float16[3] a, float16[3] b) => (y) { y = Mod<fmod = 1>(a, b) }
  cuda-empty-and-dynamic:
    ops: ConstantOfShape
    reason: TVM fails on a GPU on a tensor with no elements and a dynamic dim
    unless: static(y) or not any(is_number(d) and d == 0 for d in shape(y))
    example: >-
      (float[n] x) => (y) <int64[1] zero = {0}> {
      n = Shape(x) dims = Concat<axis = 0>(n, zero, n) y = ConstantOfShape(dims) }

  # TVM compiles its kernels with --use_fast_math.
  cuda-power:
    ops: Pow
    reason: on a GPU, TVM's power is exp2(y * log2(x)), which is NaN for a negative x
    unless: >-
      dtype(x) == 'float64'
      or const(Y) and size(Y) == 1 and abs(scalar(Y)) < 2 ** 23 and scalar(Y) != int(scalar(Y))
      or const(X) and size(X) == 1 and scalar(X) > 0
    example: (float[8] x) => (y) <float two = {2}> { y = Pow(x, two) }
  cuda-rounded-quotient:
    ops: Floor Ceil Cast
    reason: on a GPU, TVM's quotient is not exact, so a whole one can be rounded the wrong way
    unless: dtype(x) != 'float32' or producer(x) != 'Div' or producer(y) == 'Cast' and not is_int(y)
    example: >-
      (float[8] x) => (y) <float prime = {41}> {
      s = Sign(x) a = Mul(s, prime) b = Abs(a) q = Div(a, b) y = Floor(q) }
  cuda-tanh:
    ops: Tanh Mish
    reason: on a GPU, TVM's tanh of float32 has 11 good bits
    unless: dtype(x) != 'float32'
    example: >-
      (float[8] x) => (y) <float much = {10000}> { t = Tanh(x) u = Mul(t, much) y = Sin(u) }
  cuda-tanh-in-gelu:
    ops: Gelu
    reason: on a GPU, TVM's tanh of float32 has 11 good bits
    unless: dtype(x) != 'float32' or approximate != 'tanh'
    example: >-
      opset 20 (float[8] x) => (y) <float much = {10000}> {
      t = Gelu<approximate = "tanh">(x) u = Mul(t, much) y = Sin(u) }
  nan-dropped-on-gpu:
    ops: Min Max
    corner: nonfinite
    reason: TVM turns NaN into a number
    when: shows_nan(y, inputs)
    example: (float[16] x) => (y) { r = Sqrt(x) y = Max(x, r) }

hints:
  NonMaxSuppression: >-
    on a GPU it is unrolled, so pin the number of boxes and lower max_output_boxes_per_class, or cut
    the model before it with --outputs
  RoiAlign: export the model with a sampling_ratio above 0
