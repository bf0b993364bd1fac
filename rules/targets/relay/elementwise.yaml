ops:
  # Its VM has no shape function for these, so they take no dynamic dims.
  Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cos Erf Gelu IsInf IsNaN Round Sign Sin Softsign: {}
  ? Ceil Celu Elu Exp Floor HardSigmoid HardSwish Identity LeakyRelu Log Mish Neg Not
    Reciprocal Relu Selu Shrink Sigmoid Sqrt Tan Tanh Cast CastLike Clip
  : {dynamic: true}
  ? Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
    LessOrEqual Greater GreaterOrEqual Where Min Max Sum
  : dynamic: true

  # The importer computes these with scalars, and the VM broadcasts none of float16 to a dynamic dim.
  Celu Mish Reciprocal Shrink: {dynamic: dtype(x) != 'float16'}
  # Nor a narrow integer, and it makes `x * 2` of `x + x`.
  Add Sum:
    dynamic: len(inputs) < 2 or x is not inputs[1] or dtype(x) in ('float32', 'float64', 'int32', 'int64')

  Sinh Cosh Softplus: {}
  Cast: {attrs: to}
  Elu Selu HardSigmoid HardSwish Softsign: {dtypes: float32}
  Elu Celu LeakyRelu: {attrs: alpha}
  Selu: {attrs: alpha gamma}
  HardSigmoid: {attrs: alpha beta}
  Erf Shrink: {dtypes: floats}
  Shrink: {attrs: bias lambd}
  IsInf: {attrs: detect_negative detect_positive}
  Clip:
    attrs: min max
    const: min max
    dtypes: plain -int64 -uint64
  PRelu:
    dtypes: floats
  Mod:
    attrs: fmod
  Pow:
    dynamic: dtype(x) == dtype(Y)
  BitShift:
    attrs: direction
    dtypes: unsigned
  Sign: {dtypes: floats signed}
  Acos Acosh Asin Asinh Atan Atanh: {dtypes: float32 float64}

defects:
  broadcast-unequal-dims:
    ops: >-
      Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
      LessOrEqual Greater GreaterOrEqual Where Min Max Sum
    reason: the VM takes dynamic dims in fused ops to be equal
    unless: aligned(*inputs)
    example: >-
      (float[n] x, float[m] z) => (y) <int64[1] a = {0}, int64[1] b = {1}> {
      one = Slice(z, a, b) s = Add(x, one) y = Neg(s) }
  exponential-overflows:
    ops: Sinh Cosh Softplus
    reason: the importer overflows to infinity on large inputs whose result is finite
    unless: false
    example: (float[4] x) => (y) <float far = {200}> { a = Add(x, far) y = Softplus(a) }
  cast-double-to-half:
    ops: Cast CastLike
    reason: the importer's cast from float64 to float16 gives garbage
    unless: not (dtype(x) == 'float64' and dtype(y) == 'float16')
    example: (double[4] x) => (y) { y = Cast<to = 10>(x) }
  clip-one-bound:
    ops: Clip
    reason: the importer drops a bound unless it has both
    unless: version < 11 or len(inputs) == 3
    example: (float[8] x) => (y) <float high = {0}> { y = Clip(x, , high) }
    releases: '0.19'
  clip-crossed-bounds:
    ops: Clip
    reason: the importer gives the lower bound where that is above the upper one
    unless: min is None or max is None or not scalar(min) > scalar(max)
    example: (float[8] x) => (y) <float low = {2}, float high = {1}> { y = Clip(x, low, high) }
  prelu-slope-axis:
    ops: PRelu
    reason: the importer takes the slope to be along axis 1
    let: |
      padded = [1] * (rank(x) - rank(slope)) + shape(slope)
      is_by_channel = rank(x) >= 2 and padded == [1, dim(x, 1)] + [1] * (rank(x) - 2)
    unless: rank(x) >= 1 and rank(slope) >= 1 and (size(slope) == 1 or is_by_channel)
    example: (float[2,3,3] x, float[3] slope) => (y) { y = PRelu(x, slope) }
  softplus-underflows:
    ops: Mish
    reason: the importer rounds 1 + exp(x), and gives 0 for a small result
    unless: false
    example: >-
      (float[4] x) => (y) <float far = {-30}> { a = Add(x, far) m = Mish(a) n = Neg(m) y = Log(n) }
  shrink-negative-threshold:
    ops: Shrink
    reason: the importer adds up both branches where the threshold is negative
    unless: lambd >= 0
    example: (float[8] x) => (y) { y = Shrink<lambd = -1.0, bias = 0.5>(x) }
  mod-infinite-float:
    ops: Mod
    reason: the importer gets the remainder wrong where a float is infinite
    unless: is_int(x) or fmod == 1
    example: >-
      opset 28 (float[4] x) => (y) <float zero = {0}, float one = {1}> {
      far = Div(one, zero) y = Mod(x, far) }
  mod-of-unsigned-difference:
    ops: Mod
    reason: the compiler fails on the floored remainder of a uint64 that it has fused with a difference
    when: dtype(x) == 'uint64' and fmod == 0
    example: '(uint64[4] x) => (y) <uint64 a = {3}, uint64 b = {2}> { s = Sub(x, a) y = Mod(s, b) }'
  pow-integer:
    ops: Pow
    reason: the importer computes integer powers in float32
    unless: is_float(x)
    example: >-
      (int64[4] x) => (y) <int64 big = {4097}, int64 two = {2}> { a = Add(x, big) y = Pow(a, two) }
  shift-past-width:
    ops: BitShift
    reason: the importer's result is undefined for a shift outside the type's width
    unless: is_below(Y, bits(x))
    example: >-
      (uint32[4] x, uint32[4] n) => (y) <uint32 far = {32}> {
      by = Add(n, far) y = BitShift<direction = "LEFT">(x, by) }
  variadic-single-operand:
    ops: Min Max Sum
    reason: the importer fails on a single operand
    unless: len(inputs) >= 2
    example: (float[4] x) => (y) { y = Max(x) }
  divide-by-constant-zero:
    ops: Div
    reason: the compiler refuses to divide by a constant 0
    unless: not filled(B, 0)
    example: (float[4] x) => (y) <float zero = {0}> { y = Div(x, zero) }
