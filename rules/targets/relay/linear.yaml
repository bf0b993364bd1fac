ops:
  MatMul:
    dynamic: min(rank(A), rank(B)) >= 3 or rank(A) >= 2 and rank(B) == 2 and static(B) and static(A, -1)
    erases: not (static(A) and static(B)) and max(rank(A), rank(B)) > 2
  Gemm:
    attrs: alpha beta transA transB
    dynamic: >
      static(B) and static(A, 0 if transA else 1) and static(C) and (C is None or rank(C) >= 1)
      and (dtype(x) != 'float16' or alpha == 1 and beta == 1)
  Einsum:
    attrs: equation

defects:
  matmul-vector-by-batch:
    ops: MatMul
    reason: the importer fails on a vector times a batch of matrices
    unless: min(rank(A), rank(B)) >= 2 or max(rank(A), rank(B)) <= 2
    example: (float[3] a, float[2,3,4] b) => (y) { y = MatMul(a, b) }
  matmul-to-empty:
    ops: MatMul
    reason: the VM gives 1 for a batch that turns out to be 0
    when: min(rank(A), rank(B)) >= 2 and stretched_to_nothing(y) != []
    example: >-
      (float[n,3,2] x) => (y) <int64[1] a = {3}, int64[1] b = {9223372036854775807}, float[2,2] w = {1, 2, 3, 4}> {
      part = Slice(x, a, b) y = MatMul(part, w) }
  matmul-of-empty-matrices:
    ops: MatMul
    reason: the VM fails to flatten several batch axes where the matrices turn out to be empty
    when: rank(y) > 3 and any(may_be_empty(d) for d in shape(A)[-2:] + shape(B)[-2:])
    example: >-
      (float[2,3,n,2] x) => (y) <int64[1] a = {3}, int64[1] b = {9223372036854775807}, int64[1] rows = {2}> {
      part = Slice(x, a, b, rows) t = Transpose<perm = [0, 1, 3, 2]>(part) y = MatMul(t, part) }
  matmul-batch-by-matrix:
    ops: MatMul
    reason: >-
      the importer multiplies a batch by one matrix only if that is constant and the batch has one
      axis
    unless: rank(B) != 2 or rank(A) <= 2 or rank(A) == 3 and const(B)
    example: (float[2,2,2,3] a, float[3,4] b) => (y) { y = MatMul(a, b) }
  gemm-not-a-matrix:
    ops: Gemm
    reason: the importer flattens an input that is no matrix
    unless: rank(A) == 2
    example: (float[2,3,3] a, float[3,4] b) => (y) { y = Gemm<transA = 1>(a, b) }
  gemm-integer-scales:
    ops: Gemm
    reason: the importer rounds alpha and beta to the integer type
    unless: is_float(x) or alpha == 1 and beta == 1
    example: (int32[2,3] a, int32[3,4] b) => (y) { y = Gemm<alpha = 2.5>(a, b) }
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
    example: (float a, float[n] b) => (y) { y = Einsum<equation = ",i->i">(a, b) }
