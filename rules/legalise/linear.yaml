- pass: tensors.einsum.einsum-by-matmul

- name: multiply-nothing
  doc: A product over an empty inner dim is all zeros.
  match: y := MatMul(a, b)
  when: is_empty(a) or is_empty(b)
  replace: full(shape(y), 0, y)
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[n,2] x) => (y) <int64[1] a = {1}, float[0,3] w = {}> { p = Slice(x, a, a, a) y = MatMul(p, w) }']

- name: vector-as-matrix
  doc: Relay fails on a vector times a batch of matrices.
  match: y := MatMul(a, b)
  when: min(rank(a), rank(b)) == 1
  replace: |
    product = (Unsqueeze(a, [0]) if rank(a) == 1 else a) @ (Unsqueeze(b, [1]) if rank(b) == 1 else b)
    reshape(product, shape(y))
  exactness: close
  stage: legalise
  examples:
    fires: ['(float[3] a, float[2,3,4] b) => (y) { y = MatMul(a, b) }']

- name: multiply-as-one-batch
  doc: Relay fails on a batch times a single matrix, and on matrices with a dynamic inner dim.
  match: y := MatMul(a, b)
  when: min(rank(a), rank(b)) == 2
  replace: |
    rows = prod(shape(a)[:-1])
    (Unsqueeze(a, [0]) @ b if rank(b) > 2
     else Squeeze(Unsqueeze(a, [0]) @ Unsqueeze(b, [0]), [0]) if rank(a) == rank(b) == 2
     else reshape(reshape(a, [rows, dim(a, -1)]) @ b, shape(y)) if rank(a) > 2 and static(b) and static(a, -1)
     else reshape(reshape(a, [1, rows, dim(a, -1)]) @ Unsqueeze(b, [0]), shape(y)))
  exactness: close
  stage: legalise
  examples:
    fires:
      - '(float[2,2,2,3] a, float[3,4] b) => (y) { y = MatMul(a, b) }'
      - '(float[2,k] a, float[k,4] b) => (y) { y = MatMul(a, b) }'

- name: gemm-by-matmul
  doc: The importers' Gemm is for matrices of floats, with a C that plainly fits.
  match: y := Gemm(a, b, optional(c), alpha=alpha, beta=beta, transA=flip_a, transB=flip_b)
  replace: |
    # The product may be past the range of float16 until it is scaled.
    a, b = [cast(m, 'float32') if dtype(m) == 'float16' and alpha != 1 else m for m in (a, b)]
    left = transpose(a, range(rank(a) - 2) + [rank(a) - 1, rank(a) - 2]) if flip_a and rank(a) > 1 else a
    product = left @ (transpose(b, [1, 0]) if flip_b else b)
    wide = product if is_float(y) or alpha == int(alpha) and beta == int(beta) else 'float64'
    scaled = cast(product, wide) * alpha
    cast(scaled if c is None or beta == 0 else scaled + cast(c, wide) * beta, y)
  exactness: close
  stage: legalise
  examples:
    fires: ['(float[2,3] a, float[4,3] b, float[4] c) => (y) { y = Gemm<transB = 1, beta = 0.0>(a, b, c) }',
            '(float[2,3] a, float[3,4] b, float[4] c) => (y) { y = Gemm<alpha = 0.01, beta = 0.0>(a, b, c) }']

- order: multiply-nothing > vector-as-matrix multiply-as-one-batch
