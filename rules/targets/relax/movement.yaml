# A computed shape stays symbolic through the ops that say so under `shapes`.
ops:
  Constant: {attrs: value, empty: "0 not in shape(y)[1:]"}
  Shape: {attrs: start end, dynamic: true, shapes: "symbolic(x) == 'shape'"}
  Size: {dynamic: true}
  Reshape:
    attrs: allowzero
    reads: shape
    dynamic: true
    shapes: symbolic(x) != 'dim' and (not symbolic(x) or symbolic(y) or const(shape))
    erases: erased(x) and not symbolic(shape) and not (const(shape) and all(n > 0 for n in flat(shape)))
  Flatten: {attrs: axis, dynamic: true}
  Transpose:
    attrs: perm
    dynamic: true
  Squeeze:
    attrs: axes
    const: axes
    dynamic: true
    shapes: symbolic(y)
  Unsqueeze: {attrs: axes, const: axes, dynamic: true, shapes: symbolic(y)}
  Concat:
    attrs: axis
    dynamic: true
    shapes: symbolic(y)
  Split:
    attrs: axis split num_outputs
    const: split
    outputs: 1000000
    dynamic: static(x, axis)
  Slice:
    since: 10
    reads: starts ends
    const: axes steps
    dynamic: true
    shapes: symbolic(y) or not symbolic(x) and not any(symbolic(v) == 'dim' for v in inputs)
  Gather:
    attrs: axis
    dynamic: true
    shapes: not any(symbolic(v) == 'dim' for v in inputs)
  Expand:
    reads: shape
    dynamic: true
    shapes: not symbolic(x)
  ConstantOfShape:
    attrs: value
    reads: input
    empty: true
    dynamic: true
    shapes: symbolic(x) == 'shape'
  Tile: {const: repeats, dynamic: true}
  Range:
    reads: start limit delta
    dynamic: true
    shapes: all(symbolic(v) != 'shape' and (const(v) or rank(v) == 0) for v in inputs)
    erases: not all(const(v) for v in inputs) and not has_own_dim(y)

defects:
  reshape-to-data:
    ops: Reshape
    reason: the importer needs a constant shape, or one computed plainly from Shape nodes
    unless: const(shape) or symbolic(shape)
    example: >-
      (float[2,3] x, bool[1] c) => (y) <int64[2] a = {3, 2}, int64[2] b = {1, 6}> {
      to = Where(c, a, b) r = Reshape(x, to) y = Transpose(r) }
    issue: https://github.com/apache/tvm/issues/20174
  reshape-computed-placeholders:
    ops: Reshape
    reason: the importer may lose track of what 0 and -1 stand for in a computed shape
    unless: >-
      const(shape) or elements(shape) == shape(y)
      or not allowzero and known(shape) and all(is_number(d) or is_symbol(d) for d in shape(x) + elements(shape))
    releases: none
    example: >-
      (float[n,2] x) => (y) <int64[1] rest = {-1}> {
      d = Concat<axis = 0>(x, x) s = Shape<end = 1>(x) to = Concat<axis = 0>(s, rest)
      r = Reshape(d, to) y = Neg(r) }
  transpose-offset-dim:
    ops: Transpose
    reason: the compiler fails on a Transpose to dims such as [2, 3, n + 2]
    unless: is_fit_copy(y)
    example: >-
      (float[2,n,4] x, float[2,2,4] z) => (y) {
      c = Concat<axis = 1>(x, z) t = Transpose<perm = [0, 2, 1]>(c) y = Neg(t) }
  copy-with-summed-dim:
    ops: >
      Reshape Squeeze Unsqueeze Slice Split Expand Tile Pad Min Max Sum Mean DepthToSpace SpaceToDepth
    reason: the compiler fails on a copy with dims such as [2, 3, n + 2]
    unless: mode == 'constant' or all(is_fit_copy(v) for v in outputs)
    example: >-
      (float[6,n] x) => (y) <int64[4] p = {0, 1, 0, 1}, int64[3] s = {2, 3, -1}> {
      q = Pad(x, p) r = Reshape(q, s) y = Neg(r) }
  squeeze-dynamic-dim:
    ops: Squeeze
    reason: the importer squeezes only dims that it knows to be 1
    unless: >-
      static(x, *flat(axes)) if axes is not None and len(flat(axes)) else axes is None and static(x)
    example: (float[n,1] x) => (y) { s = Squeeze(x) y = Neg(s) }
  concat-unequal-dims:
    ops: Concat
    reason: the importer cannot join tensors whose other dims it cannot show to be equal
    unless: joins_alike(y)
    example: (float[n,2] x, float[m,3] z) => (y) { c = Concat<axis = 1>(x, z) y = Neg(c) }
  concat-divided-dim:
    ops: Concat
    reason: the importer cannot show two expressions for a dim to be equal
    unless: provably_equal(y)
    example: >-
      (float[1,1,n] x) => (y) <int64 two = {2}, int64[1] last = {2}, int64[1] zero = {0}> {
      p = MaxPool<kernel_shape = [2], strides = [2]>(x) s = Shape(x) n = Gather(s, two)
      half = Div(n, two) end = Unsqueeze(half, zero) front = Slice(x, zero, end, last)
      t = Concat<axis = 1>(p, front) y = Neg(t) }
  split-single-part:
    ops: Split
    reason: the importer fails on a single part
    unless: len(outputs) >= 2
    releases: none
    example: (float[4] x) => (y) { s = Split<num_outputs = 1>(x) y = Neg(s) }
  slice-bounds-from-data:
    ops: Slice
    reason: the importer needs bounds that are constant, or computed plainly from Shape nodes
    unless: all(const(v) or symbolic(v) for v in (starts, ends))
    example: >-
      (float[4,2] x, int64[1] a) => (y) <int64[1] b = {4}> { s = Slice(x, a, b) y = Concat<axis = 0>(s,
      x) }
  slice-dynamic-dim:
    ops: Slice
    reason: the importer loses the length of a slice of a dynamic dim
    unless: >-
      not (const(starts) and const(ends)) or static(x, *[s[0] for s in slices(y)])
      or not is_read(y) and all(min(s[1], s[2]) > -2147483648 for s in slices(y))
    example: >-
      (float[n] x) => (y) <int64[1] a = {1}, int64[1] b = {-1}, int64[1] c = {2}, int64[1] e =
      {9223372036854775807}> { s = Slice(x, a, b) t = Slice(x, c, e) u = Add(s, t) y = Softmax(u) }
  slice-crossed-bounds:
    ops: Slice
    reason: the importer takes a length below 0 where the bounds cross, and runs out of memory
    when: crosses_bounds(y)
    example: (float[n] x) => (y) <int64[1] a = {2}, int64[1] b = {-2}> { y = Slice(x, a, b) }
  slice-unclamped-bounds:
    ops: Slice
    reason: the importer takes computed bounds to lie within the tensor
    let: >-
      are_within = known(starts) and known(ends) and all(
      step > 0 and start >= 0 and dim(y, i) == (end - start + step - 1) // step
      for i, start, end, step in slices(y))
    unless: const(starts) and const(ends) or are_within
    example: (float[2] x, float[n] z) => (y) <int64[1] a = {0}> { b = Shape(z) y = Slice(x, a, b) }
  expand-to-data:
    ops: Expand
    reason: the importer needs a constant shape, or one computed plainly from Shape nodes
    unless: const(shape) and static(x) or symbolic(shape)
    example: >-
      (float[2,1] x, int64[2] n) => (y) <int64[2] low = {1, 2}, int64[2] high = {1, 3}> { m = Max(n,
      low) to = Min(m, high) y = Expand(x, to) }
  expand-one-way:
    ops: Expand
    reason: the importer broadcasts one way only
    unless: aligned(x, elements(shape)) and (const(shape) or elements(shape) == shape(y))
    example: (float[1,3,1,2] x, float[3,1,1] z) => (y) { to = Shape(z) y = Expand(x, to) }
    issue: https://github.com/apache/tvm/issues/17769
  fill-shape-from-data:
    ops: ConstantOfShape
    reason: the importer needs a constant shape, or one computed plainly from Shape nodes
    unless: const(x) or symbolic(x)
    example: >-
      (int64[2] s) => (y) <int64 one = {1}> {
      to = Add(s, one) y = ConstantOfShape<value = float[1] {2}>(to) }
  fill-scalar:
    ops: ConstantOfShape
    reason: the importer cannot fill a scalar
    unless: rank(y) >= 1
    example: >-
      (float x) => (y) <int64[0] none = {}> {
      c = ConstantOfShape<value = float[1] {2}>(none) y = Add(x, c) }
