- pass: dynamic.slicing.clamp-slice
- pass: dynamic.slicing.split-by-slices
- pass: dynamic.copies.gather-leading-axes

- name: wrap-negative-indices
  doc: Relay's Gather may read a negative index as 0. Count it from the front beforehand.
  match: y := Gather(x, i, axis=a)
  when: not nonnegative(i)
  replace: Gather(x, Where(i < 0, i + dim(x, a), i), axis=a)
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[4,2] x, int64[3] i) => (y) { n = Neg(i) y = Gather(x, n) }']
    stays: ['(float[4,2] x) => (y) <int64[2] i = {3, 0}> { y = Gather(x, i) }']

- name: slice-shape
  doc: Relay ignores the start and end of a Shape where a dim is dynamic.
  match: y := Shape(x, start=start, end=optional(end))
  when: size(y) != rank(x)
  replace: slice(Shape(x), 0, start, rank(x) if end is None else end)
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[2,n] x) => (y) { y = Shape<start = 1>(x) }']

- name: transpose-with-second-dynamic-dim
  doc: Relax fails to compile some Transposes with one dynamic dim, but none with two. Add a 1 in disguise.
  match: y := Transpose(x, **_)
  when: has_defect(y, 'transpose-offset-dim')
  replace: |
    one = [d for d in shape(x) if not is_number(d)][0] // 2147483648 + 1
    reshape(transpose(Reshape(x, [one, *shape(x)]), [0, *[i + 1 for i in permutation(y)]]), shape(y))
  exactness: exact
  stage: legalise
  examples:
    fires:
      - '(float[3,n,5] x, float[3,2,5] z) => (y) { c = Concat<axis = 1>(x, z) t = Transpose<perm = [0, 2, 1]>(c) y = Neg(t) }'

- name: unsqueeze-from-the-front
  doc: Relay counts the negative axes of an Unsqueeze from the wrong end.
  match: y := Unsqueeze(x, axes=axes)
  when: const(axes) and min(flat(axes)) < 0
  replace: Unsqueeze(x, sorted(axis(y, i) for i in flat(axes)))
  exactness: exact
  stage: legalise
  examples:
    fires: ['opset 11 (float[2,3] x) => (y) { y = Unsqueeze<axes = [-1, 0]>(x) }']

- name: name-squeezed-axes
  doc: Relay needs a Squeeze to say its axes.
  match: Squeeze(x, axes=optional(axes))
  when: axes is None or axes == []
  replace: Squeeze(x, [i for i, d in enumerate(shape(x)) if d == 1])
  exactness: exact
  stage: legalise
  examples:
    fires: ['opset 11 (float[1,3,1] x) => (y) { y = Squeeze(x) }']

- name: reshape-scalar-by-constant
  doc: All dims of a reshaped scalar are 1, whatever computes them.
  match: y := Reshape(x, to, **_)
  when: rank(x) == 0 and not const(to)
  replace: reshape(x, [1] * rank(y))
  exactness: exact
  stage: convert
  examples:
    fires: ['(float x, bool[1] c) => (y) <int64[1] a = {1}, int64[1] b = {-1}> { s = Where(c, a, b) y = Reshape(x, s) }']

- name: squeeze-by-reshape
  doc: The importers squeeze only dims that they know to be 1, and Relay flattens only in the middle.
  match: y := Squeeze|Flatten(x, **_)
  replace: reshape(x, shape(y))
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[n,3] x) => (y) { y = Flatten<axis = 0>(x) }']

- name: tile-by-expand
  doc: Relax loses the dims of a Tile whose repeats are computed. Expand an axis of 1 before each dim.
  match: y := Tile(x, repeats)
  when: not const(repeats)
  replace: |
    spread = Unsqueeze(x, range(0, 2 * rank(x), 2))
    wide = [elements(repeats)[i // 2] if i % 2 == 0 else dim(x, i // 2) for i in range(2 * rank(x))]
    reshape(Expand(spread, wide), shape(y))
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[2] x, float[n] z) => (y) { r = Shape(z) y = Tile(x, r) }']

- name: fill-explicitly
  doc: Relay's ConstantOfShape needs its value stated.
  match: y := ConstantOfShape(to)
  replace: ConstantOfShape(to, value=tensor([0], y))
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[n] x) => (y) { s = Shape(x) y = ConstantOfShape(s) }']

- name: range-of-scalars
  doc: Exporters hand Range vectors of one element, which the importers do not take.
  match: Range(start, limit, delta, **how)
  when: max(rank(start), rank(limit), rank(delta)) > 0
  replace: Range(*[reshape(v, []) for v in (start, limit, delta)], **how)
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[n] x) => (y) <int64 a = {0}, int64 d = {1}> { s = Shape(x) y = Range(a, s, d) }']

- order: gather-leading-axes > name-squeezed-axes unsqueeze-from-the-front reshape-scalar-by-constant
- order: name-squeezed-axes > squeeze-by-reshape
