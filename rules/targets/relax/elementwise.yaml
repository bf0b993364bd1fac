ops:
  ? Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
    HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Shrink
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh Cast CastLike Clip PRelu
  : {dynamic: true}
  ? Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
    LessOrEqual Greater GreaterOrEqual Where Min Max Sum Mean PRelu
  : dynamic: true
    needs:
      the importer cannot broadcast dims that it cannot show to be equal: aligned(*inputs)
      the importer cannot show two expressions for a dim to be equal: provably_equal(y)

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
    needs:
      the importer gives float32 where the bounds are attributes: version >= 11 or dtype(x) == 'float32'
      the importer takes scalar bounds only: version < 11 or all(rank(v) == 0 for v in inputs[1:])
  PRelu:
    dynamic: static(slope) and (size(slope) != 1 or static(x, -1))
    needs:
      the importer needs an input with an axis: rank(x) >= 1
  Mod:
    attrs: fmod
    needs:
      the importer gets the remainder wrong where a float is infinite: is_int(x) or fmod == 1
  Pow:
    needs:
      the importer needs base and exponent of one float type: is_float(x) and dtype(x) == dtype(Y)
  BitShift:
    attrs: direction
    needs:
      the importer's result is undefined for a shift outside the type's width: is_below(Y, bits(x))
  Mean: {dtypes: floats}
  Sign: {dtypes: floats signed}
  Acos Acosh Asin Asinh Atan Atanh Cosh Sinh: {dtypes: float32 float64}
  Div:
    needs:
      the compiler refuses to divide by a constant 0: not filled(B, 0)
