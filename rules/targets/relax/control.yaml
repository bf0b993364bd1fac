helpers:
  same_shapes(these, those, outputs): >
    all(shape(a) == shape(b) or not is_read(v) for a, b, v in zip(these, those, outputs))
  # Whether each dynamic tensor in the branches has the shape of a result.
  keeps_dims(first, second): >
    all(static(v) or shape(v) in [shape(r) for r in results(first)] for v in tensors(first) + tensors(second))

ops:
  # The importer puts all but the last op of each branch ahead of the If, so both branches run.
  If:
    attrs: then_branch else_branch
    outputs: 1000000
    empty: true
    dynamic: >
      same_shapes(results(then_branch), results(else_branch), outputs)
      and (not from_dims(cond) or keeps_dims(then_branch, else_branch))

defects:
  if-runs-both-branches:
    ops: If
    reason: >-
      the importer runs both branches, and one may fail on an index or divisor meant for the other
    unless: not needs_guard(then_branch, cond) and not needs_guard(else_branch, cond)
    example: >-
      (int64[2] x) => (y) <int64 zero = {0}, int64 first = {0}> {
      d = Gather(x, first) none = Sub(d, d) c = Equal(none, zero) y = If(c)
      <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { t = Div(x, none)
      q = Neg(t) }> }
  if-runs-on-other-sizes:
    ops: If
    reason: the importer runs both branches, and one may fail on dims that are meant for the other
    when: refuses_sizes(then_branch) or refuses_sizes(else_branch)
    example: >-
      (float[n] x) => (y) <int64[2] front = {0, 1}> { s = ReduceSum<keepdims = 0>(x) c = Less(s, s) y =
      If(c) <then_branch = a () => (p) { u = Unsqueeze(x, front) w = MaxPool<kernel_shape = [9]>(u) p =
      ReduceMax<keepdims = 0>(w) }, else_branch = b () => (q) { q = Neg(s) }> }
  window-in-branch:
    ops: AveragePool Conv LpPool MaxPool
    reason: the importer also runs a branch that is not taken, where this window may not fit
    when: is_in_branch(y) and any(may_be_negative(d) for d in shape(y))
    example: >-
      (float[1,1,n] x) => (y) { s = ReduceSum<keepdims = 0>(x) c = Less(s, s) y = If(c)
      <then_branch = a () => (p) { w = MaxPool<kernel_shape = [9]>(x) p = GlobalMaxPool(w) },
      else_branch = b () => (q) { q = GlobalAveragePool(x) }> }
  if-compiles-both-branches:
    ops: If
    reason: the importer compiles both branches, and one cannot run with these shapes
    unless: not fails(then_branch) and not fails(else_branch)
    example: >-
      (float[2] x, float[3] z) => (y) {
      a = Abs(x) s = ReduceSum<keepdims = 0>(a) c = GreaterOrEqual(s, s) y = If(c)
      <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Add(x, z) }> }
  part-folded-in-branch:
    ops: Split TopK
    reason: inside a branch, the importer takes a result of this op for a constant, and fails to fold its reader
    unless: not is_nested(y) or not any(is_taken_for_constant(v) for v in outputs)
    example: >-
      (float[4] x, float[2] z, bool c) => (y) {
      y = If(c) <then_branch = a () => (p) { u, v = Split<num_outputs = 2>(x) p = Mul(u, v) },
      else_branch = b () => (q) { q = Neg(z) }> }
  tuple-result-in-branch:
    ops: BatchNormalization LayerNormalization Dropout
    reason: the importer takes a tuple for the result of this op inside a branch
    when: is_nested(y)
    example: >-
      (float[2,4] x, float[4] g, bool c) => (y) {
      y = If(c) <then_branch = a () => (p) { p = LayerNormalization(x, g) },
      else_branch = b () => (q) { q = Neg(x) }> }
