version: 1
doc: Relay's VM has no shape function for these ops. With dynamic dims, say them in ops that have one.
import: ../helpers/rounding.yaml
rules:
- name: abs-by-where
  doc: Relay's VM cannot size the result of an Abs.
  match: Abs(x)
  replace: |
    wide = cast(x, 'int32') if dtype(x) == 'int16' else x  # onnxruntime has no Max of int16
    x if lowest(x) == 0 else cast(Max(wide, -wide), x) if is_int(x) else Where(x < 0, -x, x)
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[n] x) => (y) { y = Abs(x) }', '(int16[n] x) => (y) { y = Abs(x) }']
    stays: ['(float[3] x) => (y) { y = Abs(x) }']

- name: sign-by-comparing
  doc: Relay's VM cannot size the result of a Sign, and TVM's Sign needs a type that has -1.
  match: Sign(x)
  replace: |
    wide = x if bits(x) >= 32 else cast(x, 'float32' if is_float(x) else 'int32')
    cast(cast(x, 'bool') if lowest(x) == 0 else Where(wide > 0, 1, Where(wide < 0, -1, wide)), x)
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[n] x) => (y) { y = Sign(x) }', '(uint64[4] x) => (y) { y = Sign(x) }']

- name: erf-by-tanh
  doc: >
    Relay's VM cannot size the result of an Erf. The tanh of this polynomial, a minimax fit, is within
    6e-8 of it everywhere, which is below float32's own rounding. Near 0 it takes a series, as TVM's Tanh
    is a difference of exponentials.
  match: y := Erf(narrow)
  when: dtype(y) in ('float16', 'float32')
  replace: |
    x = cast(narrow, 'float32')
    s = x * x
    high = ((s * 1.58963189e-07 - 5.98573952e-06) * s + 8.97128665e-05) * s - 0.000625720259
    u = (((high * s - 0.000184382967) * s + 0.102765481) * s + 1.12837971) * x
    far = Tanh(u)
    t = far * far
    cast(Where(t < 1 / 32, ((t * -0.09093528 - 0.33330652) * t + 0.99999949) * u, far), y)
  exactness: close
  stage: legalise
  examples:
    fires: ['(float[n,9] x) => (y) { y = Erf(x) }']

- name: sine-by-tangent
  doc: Relay's VM cannot size the result of a Sin or a Cos, but can that of a Tan of half the angle.
  match: y := Sin|Cos(narrow)
  when: dtype(y) in ('float16', 'float32')
  replace: |
    x = cast(narrow, 'float32')
    t, whole = Tan(x * 0.5), Tan(x)
    # 1 - t * t would cancel near a zero of the cosine. Its sign is that of sin(x) / tan(x).
    cast((t + t) / (t * t + 1) if producer(y) == 'Sin' else Where(t * whole < 0, -1, tensor(1, x)) / Sqrt(whole * whole + 1), y)
  exactness: close
  stage: legalise
  examples:
    fires: ['(float[n,9] x) => (y, z) { y = Sin(x) z = Cos(x) }']

- name: is-nan-by-comparing
  doc: Relay's VM cannot size the result of an IsNaN or an IsInf.
  match: y := IsNaN|IsInf(x)
  replace: |
    # By sums, as TVM's simplifier rewrites an Or or a Not of comparisons as if there were no NaN.
    (Equal(cast(x < 1, 'int32') + cast(x > -1, 'int32'), 0) if producer(y) == 'IsNaN'
     else cast(x > largest(x), 'int32') + cast(x < -largest(x), 'int32') > 0)
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[n] x) => (y) { r = Sqrt(x) y = IsNaN(r) }']

- name: round-by-floor
  doc: Relay's VM cannot size the Abs in its Round.
  match: Round(x)
  replace: half_to_even(x)
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[n] x) => (y) <float h = {0.5}> { f = Floor(x) t = Add(f, h) y = Round(t) }']

- name: invert-by-xor
  doc: Relay's VM cannot size the result of a BitwiseNot.
  match: BitwiseNot(x)
  replace: BitwiseXor(x, [highest(x) if lowest(x) == 0 else -1])
  exactness: exact
  stage: legalise
  examples:
    fires: ['(uint8[n] x) => (y) { y = BitwiseNot(x) }']

- name: widen-around-scalars
  doc: Relay emits these ops with scalars, and its VM broadcasts none of float16 to a dynamic dim.
  match: y := Celu|Gelu|Mish|Reciprocal|Shrink(x, **_)
  when: dtype(x) == 'float16'
  replace: cast(remake(y, cast(x, 'float32')), x)
  exactness: close
  stage: legalise
  examples:
    fires: ['(float16[n] x) => (y) { y = Reciprocal(x) }']

- name: double-by-multiplying
  doc: Relay would do this itself, with a scalar that its VM cannot broadcast in a narrow dtype.
  match: Add|Sum(x, x, *rest)
  when: not static(x)
  replace: Sum(x * [2], *rest) if rest != [] else x * [2]
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float16[n] x) => (y) { y = Add(x, x) }']
