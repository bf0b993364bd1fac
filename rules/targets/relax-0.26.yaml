version: 1
doc: What Apache TVM 0.26 gets right, as its differences from 0.27.
extends: relax
release: 0.26
without: CastLike
without_defects: fused-with-dims expand-to-data expand-one-way  # the last two are restated below

ops:
  Cast: {shapes: const(x) and symbolic(x) == 'shape'}
  Where: {shapes: symbolic(y) and all(shape(v) == shape(y) for v in inputs)}
  Gather: {shapes: symbolic(x) == 'shape' and not symbolic(indices)}
  Range: {erases: false}
  Trilu: {const: k}

defects:
  constant-operands:
    ops: Less LessOrEqual Greater GreaterOrEqual Mod Min Max Sum Mean
    reason: the importer miscalculates this op where all its operands are constant
    unless: not all(folded(v) for v in inputs)
    example: >-
      (float[2] x) => (y) <float[2] a = {1, 4}, float[2] b = {3, 2}> {
      m = Min(a, b) y = Add(x, m) }
    issue: https://github.com/apache/tvm/issues/20117
  divide-constants-as-floats:
    ops: Div
    reason: the importer divides constant integers in float64
    unless: is_float(x) or bits(x) < 64 or not all(folded(v) for v in inputs)
    example: >-
      (int64[1] x) => (y) <int64[1] a = {9007199254740993}, int64[1] b = {1}> {
      q = Div(a, b) y = Add(x, q) }
  reshape-constant-by-zero:
    ops: Reshape
    reason: the importer does not copy a dim for a 0 where the data is constant
    unless: not folded(x) or not const(shape) or 0 not in flat(shape)
    example: >-
      (float[2,2] x) => (y) <float[2,1,2] w = {1, 2, 3, 4}, int64[2] to = {0, 2}> {
      r = Reshape(w, to) y = Add(x, r) }
  variadic-dynamic-dims:
    ops: Min Max Sum Mean
    reason: the importer cannot compare dynamic dims to broadcast the operands
    unless: len(inputs) == 1 or all(static(v) for v in inputs)
    example: (float[n] x, float[n] z) => (y) { y = Max(x, z) }
  negative-indices:
    ops: GatherElements GatherND ScatterND OneHot
    reason: the importer reads a negative index as it stands
    unless: nonnegative(indices)
    example: >-
      (float[2,3] x) => (y) <int64[2,1] at = {-1, -2}> { y = GatherElements<axis = 1>(x, at) }
    issue: https://github.com/apache/tvm/issues/20217
  prelu-slope-shape:
    ops: PRelu
    reason: the importer takes a slope along one axis, as a vector or with the rank of the input
    unless: >-
      rank(slope) >= 1 and size(slope) == 1
      or rank(slope) in (1, rank(x)) and len([d for d in shape(slope) if not is_number(d) or d != 1]) == 1
    example: (float[1,3,2,2] x, float[3,1,1] slope) => (y) { y = PRelu(x, slope) }
    issue: https://github.com/apache/tvm/issues/20148
  pad-axes:
    ops: Pad
    reason: the importer ignores the axes
    unless: axes is None or version >= 19
    example: (float[2,3] x) => (y) <int64[2] p = {2, 1}, int64[1] a = {1}> { y = Pad(x, p, "", a) }
    issue: https://github.com/apache/tvm/issues/20150
  range-operands:
    ops: Range
    reason: the importer needs constant operands, or a count from 0 up to a dim
    unless: >-
      all(const(v) for v in inputs) and all(rank(v) == 0 for v in inputs)
      or filled(start, 0) and filled(delta, 1) and symbolic(limit) == 'dim' and nonnegative(limit)
    example: (int64 n) => (y) <int64 zero = {0}, int64 one = {1}> { y = Range(zero, n, one) }

  # An Expand of one number is the way to make a dim of data here, as a Range is in 0.27.
  expand-to-data:
    ops: Expand
    reason: the importer needs a constant shape, or one computed plainly from Shape nodes
    unless: const(shape) and static(x) or symbolic(shape) or shape(x) == [1] and shape(shape) == [1]
    example: >-
      (float[2] x, bool[1] c) => (y) <int64[2] a = {3, 1}, int64[2] b = {1, 1}> {
      to = Where(c, a, b) y = Expand(x, to) }
  expand-one-way:
    ops: Expand
    reason: the importer broadcasts one way only
    unless: >-
      shape(x) == [1] and shape(shape) == [1]
      or aligned(x, elements(shape)) and (const(shape) or elements(shape) == shape(y))
    example: (float[n,3] x, float[n,1] z) => (y) { to = Shape(z) y = Expand(x, to) }
    issue: https://github.com/apache/tvm/issues/17769
