# `targets/relax/fusion.py` knows which groups these are.
defects:
  fused-with-dims:
    ops: >
      Add Sub Mul Div Mod Pow And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift Equal Less
      LessOrEqual Greater GreaterOrEqual Where Min Max Sum
    reason: with fusion, the compiler fails on a tensor of dims beside a dim such as 8 * n
    when: fuses_with_dims(y)
    corner: fusion
    example: >
      (float[n,8] x, float[m] z) => (y) <int64[1] flat = {-1}> {
      r = Reshape(x, flat) e = Softmax(r) s = Shape(z) i = Cast<to = 7>(s) f = Cast<to = 1>(i) y = Mul(e, f) }
    issue: https://github.com/apache/tvm/issues/20178
  indices-fused-with-dims:
    ops: Gather GatherND GatherElements
    reason: with fusion, the compiler fails on dynamic data where the indices have a dim such as 8 * n
    unless: wraps_indices_safely(x, indices)
    example: >
      (float[m] x, int64[n,8] i) => (y) <int64[1] flat = {-1}> { r = Reshape(i, flat) y = Gather(x, r) }
    issue: https://github.com/apache/tvm/issues/20178
  unsorted-sum:
    ops: Clip Pad Tile
    reason: with fusion, the compiler fails on this op where a Concat has made a dim such as 2 + n
    when: has_unsorted_sum(y)
    example: >
      (float[4,2] z, float[4,n] x) => (y) <int64[4] p = {1, 0, 0, 0}> {
      q = Concat<axis = 1>(z, x) e = Softmax(q) r = Pad(e, p) y = Neg(r) }
