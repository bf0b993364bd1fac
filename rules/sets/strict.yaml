version: 1
doc: >
  Part of `default`. Keep NaN, infinity, long float16 sums, ties and extremes as onnxruntime has them,
  where the target does not. `fast-math` gives most of that up.
import: [../helpers/precision.yaml, ../helpers/rounding.yaml]
helpers:
  # On a CPU, TVM's extreme keeps NaN in its last operand. Relay carries its layouts through that op,
  # and not through a Where. Relax stacks the operands, so there a Where is faster.
  by_order(y): has_corner(y, 'relay')
  at_least(low, x, y): Max(low, x) if by_order(y) else Where(x < low, low, x)
  at_most(high, x, y): Min(high, x) if by_order(y) else Where(x > high, high, x)

rules:
  - pass: strict.half_precision.sum-float16-in-float32
  - pass: strict.extremes.keep-nan-through-min-and-max
  - pass: strict.extremes.keep-infinite-extremes
  - pass: strict.extremes.find-extreme-by-comparing
  - pass: nn.suppression.give-boxes-by-corners
  - pass: dynamic.empty_parts.set-reduction-of-nothing
  - pass: strict.ties.quantise-ties-to-even

  - name: keep-nan-through-relu
    doc: TVM's Relu turns NaN into 0, and so hides it.
    stage: harden
    match: y := Relu(x)
    when: has_corner(y, 'nan-dropped')
    replace: at_least(0, x, y)
    exactness: exact
    examples:
      fires:
        - '(float[n] x) => (y) { r = Sqrt(x) y = Relu(r) }'
        - 'target relax (float[6] x) => (y) { r = Sqrt(x) y = Relu(r) }'
      stays: ['(int32[6] x) => (y) { f = Cast<to = 1>(x) y = Relu(f) }']

  - name: keep-nan-through-clip
    doc: TVM's Clip turns NaN into a bound.
    stage: harden
    match: y := Clip(x, min=optional(low), max=optional(high))
    when: has_corner(y, 'nan-dropped')
    replace: at_most(largest(x) if high is None else high, at_least(-largest(x) if low is None else low, x, y), y)
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) <float a = {0.5}, float b = {0.9}> { r = Sqrt(x) y = Clip(r, a, b) }']
      stays: ['(float[6] x) => (y) <float a = {0}, float b = {9}> { c = Clip(x, a, b) y = Cast<to = 2>(c) }']

  - name: keep-nan-through-hard-sigmoid
    doc: TVM clips here, and so turns NaN into 1.
    stage: harden
    match: y := HardSigmoid(x, alpha=alpha, beta=beta)
    when: has_corner(y, 'nan-dropped')
    replace: at_most(1, at_least(0, x * alpha + beta, y), y)
    exactness: close
    examples:
      fires: ['(float[6] x) => (y) { r = Sqrt(x) y = HardSigmoid(r) }']

  - name: keep-nan-through-elu
    doc: TVM builds Elu, Selu and Celu from Relus, and so turns NaN into 0.
    stage: harden
    match: y := Elu|Selu|Celu(x, alpha=alpha, gamma=optional(gamma, 1.0))
    when: has_corner(y, 'nan-dropped')
    replace: |
      below = at_most(0, x, y)
      (at_least(0, x, y) + (Exp(below / alpha if producer(y) == 'Celu' else below) - 1) * alpha) * gamma
    exactness: close
    examples:
      fires:
        - '(float[6] x) => (y) { r = Log(x) y = Selu(r) }'
        - 'target relay (float[6] x) => (y) { r = Log(x) y = Celu<alpha = 2.0>(r) }'

  - name: keep-nan-through-sign
    doc: TVM's Sign of NaN is 0.
    stage: harden
    match: y := Sign(x)
    when: has_corner(y, 'nan-dropped')
    replace: Where(x > 0, 1, Where(x < 0, -1, x))
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) { r = Log(x) y = Sign(r) }']

  - name: keep-nan-through-not
    doc: TVM turns `not a < b` into `a >= b`, which is false for NaN as well.
    stage: harden
    match: y := Not(test)
    when: has_corner(y, 'nan-dropped-by-not')
    replace: Equal(cast(test, 'int32'), 0)
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) { r = Sqrt(x) t = Less(r, x) y = Not(t) }']

  - name: keep-nan-true
    doc: Relay casts NaN to false.
    stage: harden
    match: y := Cast(x, **_)
    when: has_corner(y, 'nan-as-false')
    replace: Equal(cast(Equal(widened(x), 0), 'int32'), 0)
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) { r = Sqrt(x) y = Cast<to = 9>(r) }']

  - name: shift-log-sum-exp-finitely
    doc: TVM subtracts the maximum from each element, which is NaN where that is infinite.
    stage: harden
    match: y := ReduceLogSumExp(x, **_)
    when: has_corner(y, 'infinite-log-sum-exp')
    replace: log_sum_exp(x, y)
    exactness: close
    examples:
      fires: ['(float[2,3] x) => (y) <int64[1] a = {1}> { y = ReduceLogSumExp<keepdims = 0>(x, a) }']

  - name: round-exactly
    doc: Relay's Round adds 0.5, which is off just below a half and past 2^23, and makes NaN of infinity.
    stage: harden
    match: y := Round(x)
    when: has_corner(y, 'round-by-adding')
    replace: half_to_even(x)
    exactness: exact
    examples:
      fires: ['(float[6] x) => (y) <float h = {0.5}> { f = Floor(x) t = Add(f, h) y = Round(t) }']

  - name: round-regions-first
    doc: Relax rounds a region's negative coordinate the other way on a tie. Give it whole numbers.
    stage: harden
    match: y := MaxRoiPool(x, regions, spatial_scale=scale, **_)
    when: has_corner(y, 'region-ties')
    replace: |
      scaled = regions * tensor([1, scale, scale, scale, scale], regions)
      whole = cast(scaled, 'int32')
      rest = scaled - cast(whole, regions)
      remake(y, x, cast(whole + cast(rest + rest, 'int32'), regions), spatial_scale=1.0)
    exactness: exact
    examples:
      fires:
        - >
          target relax (float[1,1,8,8] x, float[1,1] z) => (y) <float[1,5] r = {0, -3, -3, 12, 12}> {
          s = Sign(z) one = Mul(s, s) rois = Mul(r, one)
          y = MaxRoiPool<pooled_shape = [4, 4], spatial_scale = 0.5>(x, rois) }

  - order: sum-float16-in-float32 > keep-infinite-extremes shift-log-sum-exp-finitely > set-reduction-of-nothing
  - order: sum-float16-in-float32 > ...
