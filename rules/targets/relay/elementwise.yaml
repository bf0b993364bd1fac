ops:
  # Its VM has no shape function for these, so they take no dynamic dims.
  Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cos Erf Gelu IsInf IsNaN Round Sign Sin Softsign: {}
  ? Ceil Celu Elu Exp Floor HardSigmoid HardSwish Identity LeakyRelu Log Mish Neg Not
    Reciprocal Relu Selu Shrink Sigmoid Sqrt Tan Tanh Cast CastLike Clip
  : {dynamic: true}
  ? Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
    LessOrEqual Greater GreaterOrEqual Where Min Max Sum
  : dynamic: true
    needs:
      the VM takes dynamic dims in fused ops to be equal: aligned(*inputs)

  # The importer spells these with scalars, and the VM broadcasts none of float16 to a dynamic dim.
  Celu Mish Reciprocal Shrink: {dynamic: dtype(x) != 'float16'}
  # Nor a narrow integer, and it makes `x * 2` of `x + x`.
  Add Sum:
    dynamic: len(inputs) < 2 or x is not inputs[1] or dtype(x) in ('float32', 'float64', 'int32', 'int64')

  Sinh Cosh Softplus:
    needs:
      the importer overflows to infinity on large inputs whose result is finite: false
  Cast: {attrs: to}
  Cast CastLike:
    needs:
      the importer's cast from float64 to float16 gives garbage: not (dtype(x) == 'float64' and dtype(y) == 'float16')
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
    needs:
      the importer drops a bound unless it has both: version < 11 or len(inputs) == 3
  PRelu:
    dtypes: floats
    needs:
      the importer takes the slope to be along axis 1: >
        rank(x) >= 1 and rank(slope) >= 1 and (
          size(slope) == 1
          or rank(x) >= 2 and [1] * (rank(x) - rank(slope)) + shape(slope) == [1, dim(x, 1)] + [1] * (rank(x) - 2))
  Mod:
    attrs: fmod
    needs:
      the importer gets the remainder wrong where a float is infinite: is_int(x) or fmod == 1
  Pow:
    dynamic: dtype(x) == dtype(Y)
    needs:
      the importer computes integer powers in float32: is_float(x)
  BitShift:
    attrs: direction
    dtypes: unsigned
    needs:
      the importer's result is undefined for a shift outside the type's width: is_below(Y, bits(x))
  Min Max Sum:
    needs:
      the importer fails on a single operand: len(inputs) >= 2
  Sign: {dtypes: floats signed}
  Acos Acosh Asin Asinh Atan Atanh: {dtypes: float32 float64}
  Div:
    needs:
      the compiler refuses to divide by a constant 0: not filled(B, 0)
