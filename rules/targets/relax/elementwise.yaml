ops:
  ? Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
    HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Shrink
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh Cast CastLike Clip PRelu
  : {dynamic: true}
  ? Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
    LessOrEqual Greater GreaterOrEqual Where Min Max Sum Mean PRelu
  : dynamic: true

  Add Sub Mul Div Neg Identity: {shapes: symbolic(y)}
  Equal:
    dtypes: plain -bool
    shapes: "const(y) and all(rank(v) == 1 and shape(v) == shape(y) for v in inputs)"
  Where: {shapes: "symbolic(y) or not any(symbolic(v) == 'dim' for v in inputs)"}
  Cast CastLike: {shapes: "all(symbolic(v) != 'dim' for v in inputs)"}
  Cast: {attrs: to}

  Elu Selu: {dtypes: float32, attrs: alpha gamma}
  HardSigmoid LeakyRelu: {attrs: alpha beta}
  Erf Shrink PRelu: {dtypes: floats}
  Shrink: {attrs: bias lambd}
  Gelu: {attrs: approximate}
  Clip:
    attrs: min max
  PRelu:
    dynamic: static(slope) and (size(slope) != 1 or static(x, -1))
  Mod:
    attrs: fmod
  BitShift:
    attrs: direction
  Mean: {dtypes: floats -float16}  # whose sum can overflow
  Sign: {dtypes: floats signed}
  Acos Acosh Asin Asinh Atan Atanh Cosh Sinh: {dtypes: float32 float64}

defects:
  broadcast-unequal-dims:
    ops: >-
      Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
      LessOrEqual Greater GreaterOrEqual Where Min Max Sum Mean PRelu
    reason: the importer cannot broadcast dims that it cannot show to be equal
    unless: aligned(*inputs)
    example: (float[n] x, float[m] z) => (y) { s = Add(x, z) y = Neg(s) }
  broadcast-divided-dim:
    ops: >-
      Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
      LessOrEqual Greater GreaterOrEqual Where Min Max Sum Mean PRelu
    reason: the importer cannot show two expressions for a dim to be equal
    unless: provably_equal(y)
    example: >-
      (float[1,1,n] x) => (y) <int64 two = {2}, int64[1] last = {2}, int64[1] zero = {0}> {
      p = MaxPool<kernel_shape = [2], strides = [2]>(x) s = Shape(x) n = Gather(s, two)
      half = Div(n, two) end = Unsqueeze(half, zero) front = Slice(x, zero, end, last)
      t = Add(p, front) y = Neg(t) }
  variadic-compound-dims:
    ops: Min Max Sum Mean
    reason: the importer takes two spellings of a dim such as 2 * n + 4 for different dims
    unless: len([v for v in inputs if not has_plain_dims(v)]) < 2
    example: >-
      (float[n] x) => (y) <float[2] c = {1, 2}> {
      a = Concat<axis = 0>(x, c) b = Concat<axis = 0>(c, x) y = Max(a, b) }
  clip-attribute-bounds:
    ops: Clip
    reason: the importer gives float32 where the bounds are attributes
    unless: version >= 11 or dtype(x) == 'float32'
    example: opset 10 (float16[4] x) => (y) { y = Clip<min = -0.5, max = 0.5>(x) }
  clip-vector-bounds:
    ops: Clip
    reason: the importer takes scalar bounds only
    unless: version < 11 or all(rank(v) == 0 for v in inputs[1:])
    example: (float x, float[1] low, float[1] high) => (y) { y = Clip(x, low, high) }
  prelu-scalar:
    ops: PRelu
    reason: the importer needs an input with an axis
    unless: rank(x) >= 1
    example: (float x, float slope) => (y) { y = PRelu(x, slope) }
  softplus-underflows:
    ops: Softplus Mish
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
  pow-mixed-types:
    ops: Pow
    reason: the importer needs base and exponent of one float type
    unless: is_float(x) and dtype(x) == dtype(Y)
    example: (float[4] x, int64[4] p) => (y) { y = Pow(x, p) }
  shift-past-width:
    ops: BitShift
    reason: the importer's result is undefined for a shift outside the type's width
    unless: is_below(Y, bits(x))
    example: >-
      (uint32[4] x, uint32[4] n) => (y) <uint32 far = {32}> {
      by = Add(n, far) y = BitShift<direction = "LEFT">(x, by) }
  divide-by-constant-zero:
    ops: Div
    reason: the compiler refuses to divide by a constant 0
    unless: not filled(B, 0)
    example: (float[4] x) => (y) <float zero = {0}> { y = Div(x, zero) }
