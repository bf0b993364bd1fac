# See also `../corners.yaml`.
defects:
  nan-as-false:
    ops: Cast
    corner: nonfinite
    reason: TVM casts NaN to false
    when: dtype(y) == 'bool' and may_be_nan(x)
    example: (float[16] x) => (y) { r = Sqrt(x) y = Cast<to = 9>(r) }
  round-by-adding:
    ops: Round
    corner: rounding
    reason: the importer adds 0.5, which is off just below a half and past 2^23, and makes NaN of infinity
    when: true
    example: >-
      (float[4] x) => (y) <float far = {3e38}> { a = Mul(x, far) b = Mul(a, far) y = Round(b) }
  quantize-ties:
    ops: QuantizeLinear
    corner: rounding
    reason: the importer rounds a tie away from zero, and not to even
    when: true
    example: >-
      (int64[8] x) => (y) <float half = {0.5}, float scale = {1}, uint8 zero = {0}> {
      whole = Cast<to = 1>(x) ties = Add(whole, half) y = QuantizeLinear(ties, scale, zero) }
