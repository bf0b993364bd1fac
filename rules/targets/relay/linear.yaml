ops:
  MatMul:
    dynamic: min(rank(A), rank(B)) >= 3 or rank(A) >= 2 and rank(B) == 2 and static(B) and static(A, -1)
    erases: not (static(A) and static(B)) and max(rank(A), rank(B)) > 2
    needs:
      the importer fails on a vector times a batch of matrices: min(rank(A), rank(B)) >= 2 or max(rank(A), rank(B)) <= 2
      the importer multiplies a batch by one matrix only if that is constant and the batch has one axis: >
        rank(B) != 2 or rank(A) <= 2 or rank(A) == 3 and const(B)
  Gemm:
    attrs: alpha beta transA transB
    dynamic: >
      static(B) and static(A, 0 if transA else 1) and static(C) and (C is None or rank(C) >= 1)
      and (dtype(x) != 'float16' or alpha == 1 and beta == 1)
    needs:
      the importer flattens an input that is no matrix: rank(A) == 2
      the importer rounds alpha and beta to the integer type: is_float(x) or alpha == 1 and beta == 1
      the importer lets a NaN in C through where beta is 0: C is None or beta != 0
  Einsum:
    attrs: equation
    needs:
      the importer fails on a scalar: all(rank(v) >= 1 for v in inputs)
