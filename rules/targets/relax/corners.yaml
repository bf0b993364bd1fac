# See also `../corners.yaml`, which has the helpers.
defects:
  finite-start-of-stack:
    ops: Min Max
    corner: nonfinite
    reason: TVM gives a finite number where all elements are infinite
    when: all(passes_start(y, v) for v in inputs)
    example: >-
      (float[4] x) => (y) <float far = {3e38}> { a = Abs(x) b = Mul(a, far) c = Mul(b, far)
      d = Add(c, a) y = Min(c, d) }
  reduce-nothing-unset:
    ops: >-
      MatMul ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMin ReduceProd ReduceSum
      ReduceSumSquare
    corner: extreme
    reason: TVM leaves the result unset where the axis turns out to be empty
    when: not static(x) and empty_sums(y) != [] and not is_chosen_by_dims(y)
    example: >-
      (float[n] x) => (y) <int64[1] a = {5}, int64[1] b = {9223372036854775807}> {
      s = Shape(x) to = Div(s, b) part = ConstantOfShape(to) y = ReduceProd(part) }
  region-ties:
    ops: MaxRoiPool
    corner: extreme
    reason: the importer rounds a negative coordinate that ends in a half up, not away from zero
    when: may_be(rois, -0.5 / spatial_scale) and (spatial_scale != 1 or not is_whole(rois))
    example: >-
      (float[1,1,8,8] x) => (y) <float[1,5] r = {0, -1.5, -1.5, 6, 6}> {
      y = MaxRoiPool<pooled_shape = [4, 4]>(x, r) }
helpers:
  is_whole(v): producer(v) == 'Cast' and is_int(operand(v, 0))
