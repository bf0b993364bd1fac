# Normal form: data is not moved twice in a row where once will do.
- name: merge-transposes
  doc: Two Transposes are one.
  match: y := Transpose(t := Transpose(x, **_), **_)
  replace: transpose(x, [permutation(t)[i] for i in permutation(y)])
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[2,3,4] x) => (y) { t = Transpose<perm = [2, 1, 0]>(x) y = Transpose<perm = [1, 0, 2]>(t) }']

- name: merge-reshapes
  doc: Ops in a row that only change the shape are one Reshape, where a constant can say that shape.
  match: y := Reshape|Flatten|Squeeze|Unsqueeze(middle := Reshape|Flatten|Squeeze|Unsqueeze(x, **_), **_)
  when:
    - shape(x) == shape(y) or single(middle) and not fact(y, 'symbolic') and not fact(x, 'symbolic') and is_constant_reshape(x, y)
  replace: reshape(x, shape(y))
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[n,6] x) => (y) <int64[1] a = {1}, int64[3] s = {-1, 2, 3}> { u = Unsqueeze(x, a) y = Reshape(u, s) }']

- name: skip-reshape-before-reshape
  doc: A Reshape whose computed shape says every dim does not care what shape its operand had.
  match: y := Reshape(middle := Reshape|Flatten|Squeeze|Unsqueeze(x, **_), to, **how)
  when: [not const(to), "not fact(x, 'symbolic')", single(middle), elements(to) == shape(y), size(x) == size(y)]
  replace: reshape(x, shape(y))
  exactness: exact
  stage: simplify
  examples:
    fires: ['(float[n,m] x, float[m,n] z) => (y) { f = Flatten<axis = 0>(x) s = Shape(z) y = Reshape(f, s) }']

- name: merge-slices
  doc: Constant Slices of different axes are one Slice.
  match: y := Slice(inner := Slice(x, **_), **_)
  when:
    - single(inner)
    - all(all(is_number(n) for n in s) for s in slices(y) + slices(inner))
    - not any(s[0] in [t[0] for t in slices(inner)] for s in slices(y))
  replace: |
    axes, starts, ends, steps = zip(*sorted(slices(inner) + slices(y)))
    Slice(x, starts, ends, axes, None if max(steps) == min(steps) == 1 else steps)
  exactness: exact
  stage: simplify
  examples:
    fires:
      - '(float[4,4] x) => (y) <int64[1] a = {1}, int64[1] b = {3}, int64[1] z = {0}> { s = Slice(x, a, b, z) y = Slice(s, a, b, a) }'

- name: merge-slices-of-one-axis
  doc: So are forward Slices of the same static axis.
  match: y := Slice(inner := Slice(x, **_), **_)
  when:
    - single(inner) and len(slices(y)) == len(slices(inner)) == 1
    - slices(y)[0][0] == slices(inner)[0][0] and static(x, slices(y)[0][0])
    - all(is_number(n) for n in slices(y)[0] + slices(inner)[0]) and slices(y)[0][3] == slices(inner)[0][3] == 1
  replace: |
    i, outer_start = slices(y)[0][:2]
    inner_start = slices(inner)[0][1]
    first = sum(max(n + dim(v, i), 0) if n < 0 else min(n, dim(v, i)) for n, v in [[inner_start, x], [outer_start, inner]])
    slice(x, i, first, first + dim(y, i))
  exactness: exact
  stage: simplify
  examples:
    fires:
      - '(float[8] x) => (y) <int64[1] a = {1}, int64[1] b = {-1}, int64[1] c = {-3}> { s = Slice(x, a, b) y = Slice(s, c, b) }'

- name: drop-empty-operands-of-concat
  doc: A tensor with no elements adds nothing to a Concat.
  match: y := Concat(*parts, axis=a)
  when: 0 < len([p for p in parts if not is_empty(p)]) < len(parts)
  replace: Concat(*[p for p in parts if not is_empty(p)], axis=a)
  exactness: exact
  stage: convert
  examples:
    fires: ['(float[3] x) => (y) <int64[1] a = {1}> { e = Slice(x, a, a) y = Concat<axis = 0>(e, x, x) }']

- name: fuse-matmul-and-bias
  doc: A product of matrices plus a constant row is a Gemm.
  match: Add(product := MatMul(a, const(b)), const(bias))
  when: single(product) and rank(a) == rank(b) == 2 and shape(bias) == [dim(b, 1)] and dtype(a) == 'float32'
  replace: Gemm(a, b, bias)
  exactness: close
  stage: simplify
  examples:
    fires: ['(float[n,1] x) => (y) <float[1,2] w = {1, 2}, float[2] b = {3, 4}> { m = MatMul(x, w) y = Add(m, b) }']
    stays: ['(float[2,1] x) => (y) <float[1,2] w = {1, 2}, float[2,1,1] b = {3, 4}> { m = MatMul(x, w) y = Add(m, b) }']

- order: merge-reshapes > skip-reshape-before-reshape
- order: merge-slices > merge-slices-of-one-axis
