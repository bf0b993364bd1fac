version: 1
import: ../helpers/precision.yaml
helpers:
  cosh(x): |
    root = Exp(Abs(x) * 0.5)
    root * 0.5 * root + 0.5 / root / root
  # 2 atanh(x / (x + 2)), which never rounds 1 + x. It is right for float32 up to 1, and for float64 up to 1/8.
  log1p_series(x): |
    t = x / (x + 2)
    s = t * t
    x / (x * 0.5 + 1) * ((((((s / 13 + 1 / 11) * s + 1 / 9) * s + 1 / 7) * s + 1 / 5) * s + 1 / 3) * s + 1)
  log1p(x): |
    series = log1p_series(x)
    Where(Abs(x) < 0.125, series, Log(x + 1))

rules:
  - pass: general.widening.store-bfloat16-as-float32

  - name: cast-to-half-through-float
    doc: Relay's cast from float64 to float16 gives garbage. onnxruntime goes through float32 too.
    match: y := Cast(x, **_)
    when: dtype(x) == 'float64' and dtype(y) == 'float16'
    replace: Cast(Cast(x, to='float32'), to='float16')
    exactness: close
    stage: legalise
    examples:
      fires: ['(double[3] x) => (y) { y = Cast<to = 10>(x) }']

  - name: multiply-by-infinity
    doc: TVM refuses to compile a division by a constant 0, which for floats has a result.
    match: Div(x, const(zero))
    when: is_float(x) and filled(zero, 0)
    replace: x * Reciprocal(zero)
    exactness: exact
    stage: legalise
    examples:
      fires: ['(float[3] x) => (y) <float z = {0}> { y = Div(x, z) }']

  - name: cosh-in-halves
    doc: Relay computes exp(x) / 2, which overflows while cosh(x) is still finite.
    match: Cosh(x)
    replace: cast(cosh(widened(x)), x)
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[3] x) => (y) { y = Cosh(x) }']

  - name: tanh-by-series-near-zero
    doc: TVM's Tanh and Atanh lose a tiny number. Where a later op would show that, take the series.
    match: y := Tanh|Atanh(narrow)
    when: has_defect(y, 'tanh-near-zero')
    replace: |
      x = widened(narrow)
      s = x * x
      rest = (s * (2 / 15) - 1 / 3 if producer(y) == 'Tanh' else s / 5 + 1 / 3) * s
      cast(Where(s < 1 / 4096, (rest + 1) * x, remake(y, x)), narrow)
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[3] x) => (y) { t = Tanh(x) y = Div(t, x) }']
      stays: ['(float[3] x) => (y) <float c = {0.5}> { t = Tanh(x) y = Less(t, c) }']

  - name: sinh-by-tanh
    doc: The same for sinh. Near 0 it takes a series, as TVM's Tanh is a difference of exponentials.
    match: Sinh(narrow)
    replace: |
      x = widened(narrow)
      s = x * x
      series = (((((s / 110 + 1) * s / 72 + 1) * s / 42 + 1) * s / 20 + 1) * s / 6 + 1) * x
      cast(Where(s < 1 / 16, series, Tanh(x) * cosh(x)), narrow)
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[3] x) => (y) { y = Sinh(x) }']

  - name: softplus-without-overflow
    doc: >
      Relay computes log(exp(x) + 1), which is infinite from x = 89 on, and both importers give 0 from
      x = -17 down, where the sum has rounded to 1.
    match: Softplus(narrow)
    replace: |
      x = widened(narrow)
      small = Exp(-Abs(x))
      cast(Relu(x) + (log1p(small) if bits(x) == 64 else log1p_series(small)), narrow)
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[3] x) => (y) { y = Softplus(x) }']

  - name: mish-by-one-exp
    doc: The same for the Softplus in Mish. With u = exp(x), its tanh is u (u + 2) / (u (u + 2) + 2).
    match: Mish(narrow)
    replace: |
      x = widened(narrow)
      u = Exp(Min(x, 30))
      rise = u * (u + 2)
      cast(x * (rise / (rise + 2)), narrow)
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[3] x) => (y) { y = Mish(x) }']

  - name: expm1-by-exp
    doc: Neither importer has Expm1. The error of exp(x) - 1 cancels against that of log(exp(x)).
    match: y := Expm1(narrow)
    replace: |
      x = widened(narrow)
      u = Exp(x)
      near_zero = Where(Equal(u, 1), x, (u - 1) * (x / Log(u)))
      cast(Where(Abs(x) < 1, near_zero, u - 1), y)
    exactness: close
    stage: legalise
    examples:
      fires: ['opset 29 (float[3] x) => (y) { y = Expm1(x) }']

  - name: log1p-by-log
    doc: Neither importer has Log1p.
    match: Log1p(x)
    replace: cast(log1p(widened(x)), x)
    exactness: close
    stage: legalise
    examples:
      fires: ['opset 29 (float[3] x) => (y) { a = Abs(x) y = Log1p(a) }']

  - name: threshold-by-where
    doc: Both importers multiply by a float32 mask, which makes NaN of -inf.
    match: ThresholdedRelu(x, alpha=alpha)
    replace: Where(x > alpha, x, 0)
    exactness: exact
    stage: legalise
    examples:
      fires: ['(float[5] x) => (y) { y = ThresholdedRelu<alpha = 0.2>(x) }']

  - name: prelu-by-where
    doc: Relay takes the slope to lie along axis 1, whatever its shape.
    match: PRelu(x, slope)
    replace: Where(x < 0, x * slope, x)
    exactness: exact
    stage: legalise
    examples:
      fires: ['(float[1,3,3] x) => (y) <float[3] s = {0.1, 0.5, 2}> { y = PRelu(x, s) }']
      stays: ['(float[1,3,3] x) => (y) <float[3,1] s = {0.1, 0.5, 2}> { y = PRelu(x, s) }']

  - name: shrink-by-where
    doc: The importers add up both branches of a Shrink, which overlap where its threshold is negative.
    match: y := Shrink(x, lambd=threshold, bias=bias)
    when: is_float(x) and has_defect(y, 'shrink-negative-threshold')
    replace: Where(x < -threshold, x + bias, Where(x > threshold, x - bias, 0))
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[5] x) => (y) { y = Shrink<lambd = -1.0, bias = 0.5>(x) }']

  - name: shrink-integers
    doc: The importers round the bias and the threshold of an integer Shrink.
    match: y := Shrink(x, **how)
    when: is_int(x)
    replace: cast(Shrink(cast(x, 'float32' if bits(x) < 32 else 'float64'), **how), y)
    exactness: close
    stage: legalise
    examples:
      fires: ['(int32[5] x) => (y) { y = Shrink<bias = 0.5, lambd = 1.5>(x) }']

  - name: give-clip-both-bounds
    doc: Apache's Relay drops a constant bound unless there are two.
    match: y := Clip(x, optional(const(low)), optional(const(high)))
    when: version(y) >= 11 and (low is None or high is None) and dtype(x) not in ('int64', 'uint64')
    replace: |
      least = -largest(x) if is_float(x) else lowest(x)
      Clip(x, least if low is None else low, largest(x) if high is None else high)
    exactness: exact
    stage: legalise
    examples:
      fires: ['(float[5] x) => (y) <float low = {0}> { y = Clip(x, low) }']

  - name: clip-by-min-and-max
    doc: Relay needs the bounds of a Clip to be constants that a double holds.
    match: Clip(x, min=optional(low), max=optional(high))
    replace: |
      raised = x if low is None else Max(x, low if is_number(low) else reshape(low, []))
      raised if high is None else Min(raised, high if is_number(high) else reshape(high, []))
    exactness: exact
    stage: legalise
    examples:
      fires:
        - '(float[5] x, float low) => (y) { y = Clip(x, low) }'
        - 'opset 6 (float[5] x) => (y) { y = Clip<min = 0.5>(x) }'

  - name: mean-by-sum
    doc: Relay's Mean joins its operands along their first axis.
    match: Mean(*parts)
    replace: cast(Sum(*all_widened(parts)) / len(parts), parts[0])
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[2,3] a, float[3] b) => (y) { y = Mean(a, b) }']

  - name: is-inf-of-one-sign
    doc: Relax ignores which infinities are asked for.
    match: IsInf(x, detect_negative=negative, detect_positive=positive)
    when: not (negative and positive)
    replace: |
      # By way of a number, or TVM would turn a Not of this into `<=`, which is false for NaN.
      cast(x > largest(x) if positive else x < -largest(x) if negative else x < -inf, 'int32') > 0
    exactness: exact
    stage: legalise
    examples:
      fires: ['(float[3] x) => (y) <float z = {0}> { d = Div(x, z) y = IsInf<detect_negative = 0>(d) }']

  - name: float-mod-by-fmod
    doc: The importers compute x - floor(x / y) * y, which is NaN where y is infinite.
    match: Mod(x, y)
    when: is_float(x)
    replace: |
      rest = Mod(x, y, fmod=1)
      Where((rest < 0) & (y > 0) | (rest > 0) & (y < 0), rest + y, rest)
    exactness: close
    stage: legalise
    examples:
      fires: ['opset 28 (float[4] x, float[4] z) => (y) { y = Mod(x, z) }']

  - name: unsigned-mod-by-fmod
    doc: Relay fails on some floored remainders of uint64. With no sign, the truncated one is the same.
    match: y := Mod(a, b)
    when: has_defect(y, 'mod-of-unsigned-difference')
    replace: Mod(a, b, fmod=1)
    exactness: exact
    stage: legalise
    examples:
      fires: ['(uint64[4] x) => (y) <uint64 a = {3}, uint64 b = {5}> { s = Sub(x, a) y = Mod(s, b) }']
      stays: ['(uint32[4] x) => (y) <uint32 b = {5}> { y = Mod(x, b) }']

  - order: float-mod-by-fmod > unsigned-mod-by-fmod

  - name: multiply-out-integer-power
    doc: The importers have no integer Pow, and floats do not hold all of int64.
    match: y := Pow(x, const(e))
    when: is_int(x) and shape(x) == shape(y) and scalar(e) in (2, 3)
    replace: x * x if scalar(e) == 2 else x * x * x
    exactness: exact
    stage: legalise
    examples:
      fires: ['(int64[3] x) => (y) <int64 e = {2}> { y = Pow(x, e) }']

  - name: pow-in-one-float-type
    doc: The importers need base and exponent of one float type.
    match: y := Pow(x, e)
    when: not is_float(x) or dtype(x) != dtype(e)
    replace: |
      both = 'float64' if is_int(x) or 'float64' in (dtype(x), dtype(e)) else 'float32'
      cast(Pow(cast(x, both), cast(e, both)), y)
    exactness: close
    stage: legalise
    examples:
      fires: ['(float[3] x, int32[3] e) => (y) { y = Pow(x, e) }']

  - name: shift-in-64-bits
    doc: In TVM a shift by the type's width or more is undefined, and Relay shifts no signed types.
    match: y := BitShift(x, by, direction=direction)
    replace: |
      n = cast(by, 'int64')
      wide = cast(x, 'int64')
      flip = wide < 0 if direction == 'RIGHT' and lowest(x) < 0 else None
      word = cast(wide if flip is None else Where(flip, -1 - wide, wide), 'uint64')
      moved = cast(BitShift(word, Mod(cast(by, 'uint64'), 64), direction=direction), 'int64')
      kept = Where((n > -1) & (n < bits(x)), moved, 0)
      cast(kept if flip is None else Where(flip, -1 - kept, kept), y)
    when: not (dtype(by) == 'uint64' and is_below(by, 64))
    exactness: exact
    stage: legalise
    examples:
      fires: ['(uint8[4] x, uint8[4] n) => (y) { y = BitShift<direction = "LEFT">(x, n) }']

  # The exact or the cheaper way first.
  - order: store-bfloat16-as-float32 > cast-to-half-through-float
  - order: shrink-integers > shrink-by-where
  - order: give-clip-both-bounds > clip-by-min-and-max
  - order: multiply-out-integer-power > pow-in-one-float-type
