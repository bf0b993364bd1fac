# Normal form: every node does something. The engine refuses a replacement of another shape or dtype.
- name: remove-identity
  doc: An Identity does nothing, unless an output needs it for its name, or Relay to hand an input to a subgraph.
  match: y := Identity(x)
  when: not is_anchor(y)
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[2] x) => (y) { i = Identity(x) y = Relu(i) }']
    stays: ['(float[2] x) => (y) { y = Identity(x) }']

- name: cast-to-known-type
  doc: CastLike only needs the dtype of its second operand, which is known.
  match: CastLike(x, like, **how)
  replace: Cast(x, to=dtype(like), **how)
  exactness: exact
  stage: convert
  examples:
    fires: ['(float[2] x, int32[2] z) => (y) { y = CastLike(x, z) }']

- name: remove-idle-cast
  doc: A Cast to the dtype that its operand has does nothing.
  match: y := Cast(x, **_)
  when: dtype(x) == dtype(y)
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[2] x) => (y) { c = Cast<to = 1>(x) y = Relu(c) }']

- name: skip-lossless-cast
  doc: A Cast that loses nothing need not come before another. One through an integer truncates, and stays.
  match: y := Cast(middle := Cast(x, to=_), to=_)
  when: >
    dtype(y) in ('bool', 'float32', 'float64', 'int32', 'int64', dtype(x)) and (
      dtype(x) == 'bool' and dtype(middle) in ('float16', 'float32', 'float64', 'int32', 'int64', 'uint8')
      or dtype(x) in ('float16', 'float32') and dtype(middle) in ('float32', 'float64')
      or is_int(x) and is_int(middle) and bits(x) >= 8 and lowest(middle) <= lowest(x) and highest(x) <= highest(middle))
  replace: cast(x, y)
  exactness: exact
  stage: simplify
  examples:
    fires: ['(int32[2] x) => (y) { w = Cast<to = 7>(x) y = Cast<to = 1>(w) }']
    stays: ['(float[2] x) => (y) { i = Cast<to = 6>(x) y = Cast<to = 1>(i) }']

- name: remove-adding-zero
  doc: Adding or subtracting exactly 0 does nothing, nor does Or with false. A tiny epsilon is not 0.
  match: y := Add|Sub|Or(x, const(zero))
  when: filled(zero, 0) and shape(x) == shape(y)
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[2] x) => (y) <float z = {0}> { a = Add(z, x) y = Relu(a) }']
    stays:
      - '(float[2] x) => (y) <float z = {1e-9}> { y = Add(x, z) }'
      - '(float[2] x) => (y) <float[2,2] z = {0, 0, 0, 0}> { y = Add(x, z) }'

- name: remove-scaling-by-one
  doc: Multiplying, dividing or raising by exactly 1 does nothing, nor does And with true.
  match: y := Mul|Div|Pow|And(x, const(one))
  when: filled(one, 1) and shape(x) == shape(y)
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[2] x) => (y) <float o = {1}> { a = Div(x, o) y = Relu(a) }']
    stays: ['(float[2] x) => (y) <float o = {1}> { y = Div(o, x) }']

- name: remove-idle-abs
  doc: An unsigned number is its own magnitude.
  match: Abs(x)
  when: dtype(x) in ('uint8', 'uint16', 'uint32', 'uint64')
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(uint8[2] x) => (y) { a = Abs(x) y = Add(a, x) }']
    stays: ['(int8[2] x) => (y) { a = Abs(x) y = Add(a, x) }']

- name: remove-double-negation
  doc: Two Nots cancel.
  match: Not(Not(x))
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(bool[2] x) => (y) { a = Not(x) y = Not(a) }']

- name: swap-branches-of-where
  doc: A Where on a negated condition is the Where with its branches swapped.
  match: Where(n := Not(condition), a, b)
  when: single(n)
  replace: Where(condition, b, a)
  exactness: exact
  stage: simplify
  examples:
    fires: ['(bool[2] c, float[2] a, float[2] b) => (y) { n = Not(c) y = Where(n, a, b) }']

- name: choose-decided-where
  doc: A Where whose condition is the same everywhere is one of its branches.
  match: y := Where(const(condition), a, b)
  when: filled(condition, 1) and shape(a) == shape(y) or filled(condition, 0) and shape(b) == shape(y)
  replace: a if filled(condition, 1) else b
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[2] a, float[2] b) => (y) <bool c = {0}> { w = Where(c, a, b) y = Neg(w) }']

- name: remove-repeated-op
  doc: A Relu of a Relu is that Relu.
  match: Relu(y := Relu(_))
  replace: y
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[2] x) => (y) { a = Relu(x) y = Relu(a) }']

- name: remove-lone-operand
  doc: Joining, splitting or combining a single tensor gives that tensor.
  match: y := Concat|Sum|Mean|Min|Max|Split(x, **_)
  when: shape(x) == shape(y) and (producer(y) != 'Split' or len(outputs(y)) == 1)
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[2] x) => (y) { y = Max(x) }']

- name: remove-idle-reshape
  doc: An op that only rearranges, and gives its operand's own shape, does nothing.
  match: y := Reshape|Expand|Tile|Flatten|Squeeze(x, **_)
  when: shape(x) == shape(y)
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[n,3] x) => (y) <int64[2] s = {1, 3}> { e = Expand(x, s) y = Relu(e) }']

- name: remove-idle-slice
  doc: A Slice that runs forward and keeps every dim does nothing.
  match: y := Slice(x, **_)
  when: shape(x) == shape(y) and all(s[3] == 1 for s in slices(y))
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[n] x) => (y) <int64[1] a = {0}, int64[1] b = {9223372036854775807}> { s = Slice(x, a, b) y = Relu(s) }']
    stays: ['(float[n] x) => (y) <int64[1] a = {0}, int64[1] b = {5}> { y = Slice(x, a, b) }']

- name: remove-idle-transpose
  doc: A Transpose that leaves the axes in order does nothing.
  match: y := Transpose(x, **_)
  when: permutation(y) == range(rank(x))
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[2,3] x) => (y) { t = Transpose<perm = [0, 1]>(x) y = Relu(t) }']

- name: remove-idle-clip
  doc: A Clip of integers to their whole range does nothing.
  match: Clip(x, optional(const(low)), optional(const(high)))
  when:
    - dtype(x) in ('int8', 'int16', 'int32', 'int64', 'uint8', 'uint16', 'uint32', 'uint64')
    - (low is None or filled(low, lowest(x))) and (high is None or filled(high, highest(x)))
  replace: x
  exactness: exact
  stage: simplify
  examples:
    fires: ['(uint8[4] x) => (y) <uint8 low = {0}> { c = Clip(x, low) y = Add(c, x) }']
    stays:
      - '(int8[4] x) => (y) <int8 low = {0}> { c = Clip(x, low) y = Add(c, x) }'
      - '(int64[4] x) => (y) <int64 low = {-9223372036854775807}> { c = Clip(x, low) y = Neg(c) }'

- order: remove-idle-cast > skip-lossless-cast
