# What the passes after the importer get wrong. `targets/relay/simplifier.py` and
# `targets/arithmetic.py` know where each of them strikes.
helpers:
  # Whether a Clip stops an infinity, with bounds that seem to do nothing.
  spans_finite(x, low, high, version): |
    stops_infinity = -inf < scalar(low) <= -largest(x) or largest(x) <= scalar(high) < inf
    seems_idle = version < 11 or scalar(low) <= -largest(x) and scalar(high) >= largest(x)
    stops_infinity and seems_idle

defects:
  cast-of-cast:
    ops: Cast ConvInteger DequantizeLinear Gather GatherElements MatMulInteger Pow QLinearConv QLinearMatMul
    reason: the simplifier skips the Cast before this op, though that wraps or rounds
    unless: "'cast-of-cast' not in unsound_rewrites(y)"
    example: (int8[16] x) => (y) { n = Neg(x) u = Cast<to = 2>(n) y = Cast<to = 6>(u) }
  cast-of-clip:
    ops: Cast
    reason: the simplifier skips a Cast of clipped values, though it rounds, and fails on uint64
    unless: "'cast-of-clip' not in unsound_rewrites(y)"
    example: >
      (float[16] x) => (y) <float low = {0}, float high = {255}>
      { c = Clip(x, low, high) b = Cast<to = 2>(c) y = Cast<to = 1>(b) }
  clip-to-finite:
    ops: Clip
    reason: the simplifier drops a Clip to the finite numbers, so infinity gets through
    when: is_float(x) and min is not None and max is not None and spans_finite(x, min, max, version)
    example: >
      (float[16] x) => (y) <float big = {3.4028235e38}, float low = {-3.4028235e38}>
      { m = Mul(x, big) y = Clip(m, low, big) }
  merged-constants:
    ops: Add Mul Sum
    reason: the simplifier merges this op's constant with the one before, which rounds otherwise
    unless: "'merged-constants' not in unsound_rewrites(y)"
    example: >
      (float[16] x) => (y) <float up = {12582912}, float down = {-12582912}>
      { big = Add(x, up) y = Add(big, down) }
    issue: https://github.com/apache/tvm/issues/16211
  merged-terms:
    ops: Sum
    reason: the simplifier adds up the constants first, which rounds otherwise
    unless: not is_float(x) or len(inputs) < 3 or len([v for v in inputs if const(v)]) < 2
    example: >
      (float[16] x) => (y) <float up = {12582912}, float down = {-12582912}> { y = Sum(x, up, down) }
  quadratic:
    ops: Add Sum
    reason: the simplifier factors this quadratic form wrongly
    unless: "'quadratic' not in unsound_rewrites(y)"
    example: >
      (int32[16] x, int32[16] z) => (y) <int32 c = {3}>
      { xx = Mul(x, x) xz = Mul(x, z) zz = Mul(z, z) m = Mul(xz, c) s = Add(xx, m) y = Add(s, zz) }
  reciprocal-root:
    ops: Div
    reason: the simplifier multiplies by the root's reciprocal, and the result is rounded or compared
    unless: "'reciprocal-root' not in unsound_rewrites(y)"
    releases: none
    example: >
      (float[256] x) => (y) { a = Abs(x) s = Mul(a, a) r = Sqrt(s) q = Div(a, r) y = Floor(q) }
    issue: https://github.com/apache/tvm/issues/16211
  reciprocal:
    ops: Div
    reason: the simplifier multiplies by the divisor's reciprocal, which overflows or is rounded on
    unless: misused_scalar(y) != 'divisor'
    example: >
      (float[16] x) => (y) <float c = {41}>
      { s = Sign(x) m = Mul(s, c) q = Div(m, c) y = Floor(q) }
  tanh-near-zero:
    ops: Tanh
    reason: TVM's formula makes 0 of a tiny number, and a later op tells the two apart
    when: is_magnified(y)
    example: '(float[16] x) => (y) <float c = {1e-12}> { s = Mul(x, c) t = Tanh(s) y = Sign(t) }'
  times-zero:
    ops: Mul Div
    reason: the simplifier takes this for 0, also where the other operand makes it NaN
    unless: misused_scalar(y) != 'zero'
    example: '(float[16] x) => (y) <float c = {0}> { r = Sqrt(x) y = Mul(r, c) }'
  folded-scale:
    ops: Conv Gemm MatMul
    reason: relay.build divides by the scale that comes before this op, which may be 0 or an integer
    unless: "'folded-scale' not in unsound_rewrites(y)"
    example: >
      (float[3,2] x) => (y) <float[2] s = {0, 2}, float[2] c = {1, 3}, float[2,2] w = {1, 2, 3, 4}>
      { m = Mul(x, s) a = Add(m, c) y = MatMul(a, w) }
  cancelled:
    ops: Sub Equal
    reason: the simplifier cancels equal terms, also where they round or are NaN
    when: cancels(y)
    example: (float[16] x) => (y) { r = Sqrt(x) y = Sub(r, r) }
  doubled:
    ops: Add Sum
    reason: the simplifier turns this into a product, and may lose an input of the model on the way
    unless: "'doubled' not in unsound_rewrites(y)"
    example: '(float[1,4,4,8] x, float[4,4,1,1] w) => (y) { c = Conv(x, w) y = Add(c, c) }'
