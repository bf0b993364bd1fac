ops:
  MatMul:
    dynamic: true
    needs:
      the importer cannot broadcast dims that it cannot show to be equal: aligned(shape(A)[:-2], shape(B)[:-2])
      the importer cannot show two expressions for a dim to be equal: provably_equal(y)
  Gemm:
    attrs: alpha beta transA transB
    dynamic: true
    needs:
      the importer transposes matrices only: rank(A) == 2
      the importer rounds alpha and beta to the integer type: is_float(x) or alpha == 1 and beta == 1
      the importer cannot broadcast dims that it cannot show to be equal: aligned(y, C)
      the importer lets a NaN in C through where beta is 0: C is None or beta != 0
  Einsum:
    attrs: equation
    needs:
      the importer fails on a scalar: all(rank(v) >= 1 for v in inputs)
