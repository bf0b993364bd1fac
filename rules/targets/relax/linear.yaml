ops:
  MatMul:
    dynamic: true
  Gemm:
    attrs: alpha beta transA transB
    dynamic: true
  Einsum:
    attrs: equation

defects:
  matmul-unequal-batches:
    ops: MatMul
    reason: the importer cannot broadcast dims that it cannot show to be equal
    unless: aligned(shape(A)[:-2], shape(B)[:-2])
    example: (float[n,2,3] x, float[m,3,2] z) => (y) { p = MatMul(x, z) y = Neg(p) }
  matmul-divided-batch:
    ops: MatMul
    reason: the importer cannot show two expressions for a dim to be equal
    unless: provably_equal(y)
    example: >-
      (float[n,2,2] x) => (y) <int64 two = {2}, int64 first = {0}, int64[1] zero = {0}> {
      t = Transpose(x) p = MaxPool<kernel_shape = [2], strides = [2]>(t) back = Transpose(p)
      s = Shape(x) n = Gather(s, first) half = Div(n, two) end = Unsqueeze(half, zero)
      front = Slice(x, zero, end, zero) m = MatMul(back, front) y = Neg(m) }
  gemm-not-a-matrix:
    ops: Gemm
    reason: the importer transposes matrices only
    unless: rank(A) == 2
    example: (float[2,3,3] a, float[3,4] b) => (y) { y = Gemm<transA = 1>(a, b) }
  gemm-integer-scales:
    ops: Gemm
    reason: the importer rounds alpha and beta to the integer type
    unless: is_float(x) or alpha == 1 and beta == 1
    example: (int32[2,3] a, int32[3,4] b) => (y) { y = Gemm<alpha = 2.5>(a, b) }
  gemm-unequal-bias:
    ops: Gemm
    reason: the importer cannot broadcast dims that it cannot show to be equal
    unless: aligned(y, C)
    example: (float[n,3] a, float[3,4] b, float[m,4] c) => (y) { g = Gemm(a, b, c) y = Neg(g) }
  gemm-nan-in-unused-bias:
    ops: Gemm
    reason: the importer lets a NaN in C through where beta is 0
    unless: C is None or beta != 0
    releases: none
    example: >-
      (float[2,3] a, float[3,4] b, float[2,4] c) => (y) {
      root = Sqrt(c) y = Gemm<beta = 0.0>(a, b, root) }
  einsum-scalar:
    ops: Einsum
    reason: the importer fails on a scalar
    unless: all(rank(v) >= 1 for v in inputs)
    releases: none
    example: (float a, float[3] b) => (y) { y = Einsum<equation = ",i->i">(a, b) }
