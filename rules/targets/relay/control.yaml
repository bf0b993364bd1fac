helpers:
  sizes_seen(v): '[d if is_number(d) and not erased(v) else -1 for d in shape(v)]'

ops:
  If:
    attrs: then_branch else_branch
    outputs: 1000000
    empty: true
    erases: any(erased(v) for v in results(then_branch) + results(else_branch))
    dynamic: all(sizes_seen(a) == sizes_seen(b) for a, b in zip(results(then_branch), results(else_branch)))

  Loop:
    since: 11
    attrs: body
    outputs: 1000000
    erases: len(outputs) > len(inputs) - 2 or any(erased(v) for v in inputs)
    dynamic: >
      all(shape(a) == shape(b) and not erased(a) and not erased(b)
          for a, b in zip(inputs[2:], results(body)[1:]))
  Scan:
    since: 9
    attrs: body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions
    outputs: 1000000

defects:
  if-compiles-both-branches:
    ops: If
    reason: the importer compiles both branches, and one cannot run with these shapes
    unless: not fails(then_branch) and not fails(else_branch)
    example: >-
      (float[2] x, float[3] z) => (y) {
      a = Abs(x) s = ReduceSum<keepdims = 0>(a) c = GreaterOrEqual(s, s) y = If(c)
      <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Add(x, z) }> }
  if-unequal-results:
    ops: If
    reason: the importer needs results of one shape from both branches
    unless: >-
      all(not static(a) or not static(b) or shape(a) == shape(b)
          for a, b in zip(results(then_branch), results(else_branch)))
    example: >-
      (float[2] x, float[3] z, bool c) => (y) {
      y = If(c) <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) {
      q = Neg(z) }> }
  if-scalar-result-fused:
    ops: If
    reason: the VM fails where it fuses a dynamic op with results that include a scalar
    unless: >-
      len(outputs) == 1 or all(rank(v) >= 1 for v in outputs)
      or all(not is_read(v) or stays_static(v) for v in outputs)
    example: >-
      (float[n] x, float v, bool c) => (y) {
      t = Abs(v) u = Relu(x) r, s = If(c) <then_branch = a () => (p, ps) { p = Neg(u)
      ps = Neg(t) }, else_branch = b () => (q, qs) { q = Exp(u) qs = Exp(t) }> y = Add(r, s) }
  loop-absent-operand:
    ops: Loop
    reason: the importer needs both a trip count and a condition, as scalars
    unless: M is not None and cond is not None and rank(M) == 0 and rank(cond) == 0
    example: >-
      (float[2] x, int64 trips) => (y) {
      y = Loop(trips, "", x) <body = step (int64 count, bool more, float[2] sum) => (again, next) {
      again = Identity(more) next = Neg(sum) }> }
  loop-vector-counter:
    ops: Loop
    reason: the importer needs a body whose counter and condition are scalars
    unless: all(rank(v) == 0 for v in parameters(body)[:2] + results(body)[:1])
    example: >-
      (float[2] x, int64 trips, bool go) => (y) { y = Loop(trips, go, x) <body = step (int64[1] count,
      bool[1] more, float[2] sum) => (again, next) { again = Not(more) c = Cast<to = 1>(count) both =
      Concat<axis = 0>(c, c) next = Add(sum, both) }> }
  loop-growing-value:
    ops: Loop
    reason: the importer needs every carried value to keep its shape
    unless: >-
      all(rank(a) == rank(b) and (not static(a) or shape(a) == shape(b))
          for a, b in zip(inputs[2:], results(body)[1:]))
    example: >-
      (float[2] x) => (y) <int64 trips = {2}, bool go = {1}> {
      y = Loop(trips, go, x) <body = step (int64 count, bool more, float[?] sum) => (again, next) {
      again = Identity(more) next = Concat<axis = 0>(sum, sum) }> }
  loop-dynamic-body:
    ops: Loop
    reason: the importer loses shapes in the body that unrolling would show
    unless: not const(M) or all(static(v) for v in tensors(body))
    example: >-
      (float[2] x) => (y) <int64 trips = {2}, bool go = {1}, int64[1] zero = {0}> {
      y = Loop(trips, go, x) <body = step (int64 count, bool more, float[2] sum) => (again, next) {
      again = Identity(more) end = Unsqueeze(count, zero) part = Slice(sum, zero, end)
      total = ReduceSum(part) next = Add(sum, total) }> }
  loop-scan-output-type:
    ops: Loop
    reason: the importer collects no scalars and no 64-bit numbers in a scan output
    unless: all(rank(v) >= 1 and bits(v) < 64 for v in results(body)[len(inputs) - 1:])
    example: >-
      (int64[2] x) => (y, all) <int64 trips = {2}, bool go = {1}> {
      y, all = Loop(trips, go, x)
      <body = step (int64 count, bool more, int64[2] sum) => (again, next, row) {
      again = Identity(more) next = Neg(sum) row = Abs(sum) }> }
  loop-scalar-in-row:
    ops: Loop
    reason: the VM fails where it fuses a scalar with the growth of a scan output
    when: risky_rows(y)
    example: >-
      (float[2] x) => (y, all) <int64 trips = {2}, bool go = {1}> {
      y, all = Loop(trips, go, x)
      <body = step (int64 count, bool more, float[2] sum) => (again, next, row) {
      again = Identity(more) next = Neg(sum) at = Cast<to = 1>(count) row = Add(sum, at) }> }
  loop-result-fused:
    ops: Loop
    reason: the VM fails where it fuses a dynamic op with the results of a Loop
    unless: all(has_barrier(v) or stays_static(v) for v in outputs)
    example: >-
      (float[2] x, float[n,2] z) => (y) <int64 trips = {2}, bool go = {1}> {
      last = Loop(trips, go, x)
      <body = step (int64 count, bool more, float[2] sum) => (again, next) { again = Identity(more)
      next = Neg(sum) }> y = Add(last, z) }
  loop-no-iteration:
    ops: Loop
    reason: the importer gets the shape of a scan output wrong after no iteration
    unless: >-
      all(not is_output(v) or prod(shape(v)[1:]) == 1 or trips(y) is not None and trips(y) >= 1
          for v in outputs[len(inputs) - 2:])
    example: >-
      (float[2] x, int64 n) => (y, all) <bool go = {1}> {
      trips = Sub(n, n) y, all = Loop(trips, go, x)
      <body = step (int64 count, bool more, float[2] sum) => (again, next, row) {
      again = Identity(more) next = Neg(sum) row = Relu(sum) }> }
  scan-single-output:
    ops: Scan
    reason: the importer needs a body with two outputs or more
    unless: len(outputs) >= 2
    example: >-
      (float[2] s, float[3,2] x) => (y) {
      y = Scan(s, x) <num_scan_inputs = 1, body = step (float[2] sum, float[2] row) => (next) {
      next = Add(sum, row) }> }
  scan-dynamic-body:
    ops: Scan
    reason: the importer loses shapes in the body that unrolling would show
    unless: all(static(v) for v in tensors(body))
    example: >-
      (float[2] s, float[3,2] x) => (y, all) {
      y, all = Scan(s, x) <num_scan_inputs = 1,
      body = step (float[2] sum, float[2] row) => (next, seen) { keep = Greater(row, sum)
      part = Compress(row, keep) total = ReduceSum(part) next = Add(sum, total)
      seen = Neg(row) }> }
  scan-scalar-state:
    ops: Scan
    reason: the compiler fails on a scalar state that is read afterwards
    unless: all(rank(v) >= 1 or not is_read(v) for v in outputs)
    example: >-
      (float s, float[3] x) => (y, all) {
      last, all = Scan(s, x) <num_scan_inputs = 1,
      body = step (float sum, float row) => (next, seen) { next = Add(sum, row) seen = Neg(row) }>
      y = Neg(last) }
  scan-result-fused:
    ops: Scan
    reason: the VM fails where it fuses a dynamic op with the results of a Scan
    unless: all(not is_read(v) or stays_static(v) for v in outputs)
    example: >-
      (float[2] s, float[3,2] x, float[n,2] z) => (y, all) {
      last, all = Scan(s, x) <num_scan_inputs = 1,
      body = step (float[2] sum, float[2] row) => (next, seen) { next = Add(sum, row)
      seen = Neg(row) }> y = Add(last, z) }
  input-first-read-in-subgraph:
    ops: If Loop Scan
    reason: the importer loses an input that is first read inside a subgraph
    when: loose_inputs(y)
    example: >-
      (float[2] x, bool c) => (y) {
      y = If(c) <then_branch = a () => (p) { p = Relu(x) }, else_branch = b () => (q) {
      q = Neg(x) }> }
