version: 1
doc: >
  The ops of onnxruntime's own domain. The importers ignore a node's domain and read only some of
  these, in part, so all are lowered. A rule declines an operand that it does not know.
import: [../helpers/precision.yaml, ../helpers/statistics.yaml]
helpers:
  # These give the result, the mean and the inverse of the deviation.
  last_axis_norm(x, g, c, epsilon): |
    scale, shift = cast(g, x), c and cast(c, x)
    mean = ReduceMean(x, [rank(x) - 1], keepdims=1)
    centred = x - mean
    inverse = inverse_root_mean_square(centred, -1, epsilon)
    # The opset cannot be raised yet: the nodes after this one have no types to be upgraded by.
    y = (LayerNormalization(x, scale, shift, axis=-1, epsilon=epsilon) if opset(x) >= 17
         else centred * inverse * scale + shift if shift else centred * inverse * scale)
    [y, mean, inverse]
  last_axis_rms_norm(x, scale, epsilon): |
    inverse = inverse_root_mean_square(x, -1, epsilon)
    [x * inverse * cast(scale, x), full(shape(inverse), 0, x), inverse]
  # An operand of a FusedMatMul, whose rows may be its first axis, and which may be transposed.
  as_factor(x, is_flipped, has_rows_first): |
    order = [*range(1, rank(x) - 1), 0, rank(x) - 1] if has_rows_first and rank(x) > 2 else range(rank(x))
    transpose(x, order[:-2] + reversed(order[-2:]) if is_flipped else order)

rules:
  - name: lower-microsoft-gelu
    doc: Lower Gelu to Erf, which every opset from 9 on has.
    stage: legalise
    match: com.microsoft.Gelu(x)
    replace: |
      wide = cast(x, 'float32') if bits(x) < 32 else x
      cast(wide * 0.5 * (Erf(wide * sqrt(0.5)) + 1), x)
    exactness: close
    examples:
      fires: ['(float[n,3] x) => (y) { y = com.microsoft.Gelu(x) }']

  - name: lower-bias-gelu
    doc: Add the bias first.
    stage: legalise
    match: com.microsoft.BiasGelu(x, bias)
    replace: com.microsoft.Gelu(x + bias)
    exactness: close
    examples:
      fires: ['(float[n,3] x, float[3] c) => (y) { y = com.microsoft.BiasGelu(x, c) }']

  - name: lower-fast-gelu
    doc: Emit the bias, and the approximation of Gelu by Tanh.
    stage: legalise
    match: com.microsoft.FastGelu(x, optional(bias))
    replace: |
      total = x if bias is None else x + bias
      wide = cast(total, 'float32') if bits(x) < 32 else total
      slope = wide * wide * (0.044715 * sqrt(2 / pi)) + sqrt(2 / pi)
      cast(wide * 0.5 * (Tanh(wide * slope) + 1), x)
    exactness: close
    examples:
      fires: ['(float[n,3] x, float[3] c) => (y) { y = com.microsoft.FastGelu(x, c) }']

  - name: lower-quick-gelu
    doc: Emit the approximation of Gelu by Sigmoid; with an alpha of 1 it is SiLU.
    stage: legalise
    match: com.microsoft.QuickGelu(x, alpha=optional(alpha, 1.702))
    replace: x * Sigmoid(x if alpha == 1 else x * alpha)
    exactness: close
    examples:
      fires: ['(float[n,3] x) => (y) { y = com.microsoft.QuickGelu(x) }']

  - name: lower-skip-layer-norm
    doc: Emit the sum with the residual and the bias, and its normalisation.
    stage: legalise
    match: >
      com.microsoft.SkipLayerNormalization(x, skip, scale, optional(shift), optional(bias), epsilon=optional(epsilon, 1e-12))
      | (rms := com.microsoft.SkipSimplifiedLayerNormalization(x, skip, scale, optional(bias), epsilon=optional(epsilon, 1e-12)))
    when: is_real(x) and rank(x) >= rank(skip)
    replace: |
      total = widened(x) + cast(skip, real_dtype([x]))
      total = total + cast(bias, total) if bias else total
      y, mean, inverse = last_axis_rms_norm(total, scale, epsilon) if rms else last_axis_norm(total, scale, shift, epsilon)
      [cast(y, x), cast(mean, 'float32'), cast(inverse, 'float32'), cast(total, x)]
    exactness: close
    examples:
      fires:
        - >
          opset 11 (float[n,2,4] x, float[n,2,4] s, float[4] g, float[4] c) => (y) {
            y = com.microsoft.SkipLayerNormalization(x, s, g, c, c) }
        - >
          (float[1,2,4] x, float[1,2,4] s, float[4] g) => (y, total) {
            y, mean, inverse, total = com.microsoft.SkipSimplifiedLayerNormalization(x, s, g) }

  - name: lower-embed-layer-norm
    doc: Emit the sum of the embeddings of word, position and segment, and its normalisation.
    stage: legalise
    match: >
      com.microsoft.EmbedLayerNormalization(
        ids, optional(segment_ids), words, positions, optional(segments), scale, shift, optional(mask),
        optional(position_ids), epsilon=optional(epsilon, 1e-12), mask_index_type=optional(_))
    when: rank(ids) == 2 and is_real(words) and (segments or not segment_ids)
    replace: |
      places, wide = position_ids or ramp(dim(ids, 1)), real_dtype([words])
      rows = [cast(Gather(table, at), wide) for table, at in [[words, ids], [positions, places], [segments, segment_ids]] if at]
      total = rows[0] + rows[1] + rows[2] if segment_ids else rows[0] + rows[1]
      y = last_axis_norm(total, scale, shift, epsilon)[0]
      lengths = ReduceSum(cast(Equal(mask, 1), 'int32'), [1], keepdims=0) if mask else full([dim(ids, 0)], 0, 'int32')
      [cast(y, words), lengths, cast(total, words)]
    exactness: close
    examples:
      fires:
        - >
          (int32[n,s] ids, float[3,4] w, float[6,4] p, float[4] g) => (y) {
            y, lengths = com.microsoft.EmbedLayerNormalization(ids, ids, w, p, w, g, g) }

  - name: lower-microsoft-trilu
    doc: ONNX took this op over in opset 14.
    stage: legalise
    match: com.microsoft.Trilu(x, optional(k), upper=optional(upper))
    when: rank(x) >= 2
    replace: Trilu(x, k, upper=upper)
    exactness: exact
    examples:
      fires: ['opset 12 (float[3,4] x) => (y) <int64 k = {1}> { y = com.microsoft.Trilu<upper = 0>(x, k) }']

  - name: lower-microsoft-grid-sample
    doc: ONNX took this op over in opset 16.
    stage: legalise
    match: >
      com.microsoft.GridSample(x, grid, mode=optional(mode, 'bilinear'), padding_mode=optional(padding),
                               align_corners=optional(corners))
    when: rank(x) == rank(grid) == 4 and mode in ('bilinear', 'nearest', 'bicubic')
    replace: GridSample(x, grid, mode=mode if mode == 'nearest' else mode[2:], padding_mode=padding, align_corners=corners)
    exactness: exact
    examples:
      fires: ['opset 12 (float[1,2,3,3] x, float[1,2,2,2] g) => (y) { y = com.microsoft.GridSample(x, g) }']

  - name: lower-fused-matmul
    doc: Take apart the Transposes and the scaling that were fused into a MatMul.
    stage: legalise
    match: >
      com.microsoft.FusedMatMul|com.microsoft.TransposeMatMul(
        a, b, alpha=optional(alpha, 1.0), transA=optional(flip_a), transB=optional(flip_b),
        transBatchA=optional(move_a), transBatchB=optional(move_b))
    when:
      - is_real(a) and is_number(alpha)
      - not (flip_a and rank(a) > rank(b) == 1)  # there onnxruntime does not transpose
    replace: |
      left, right = as_factor(a, flip_a, move_a), as_factor(b, flip_b, move_b)
      # The product may be past the range of float16 until it is scaled.
      left @ right if alpha == 1 else cast(widened(left) @ widened(right) * alpha, a)
    exactness: close
    examples:
      fires: ['(float[n,2,3] x, float[n,4,3] w) => (y) { y = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(x, w) }']

  - pass: microsoft.fused.lower-fused-conv
  - pass: microsoft.fused.lower-fused-gemm
  - pass: microsoft.attention.lower-microsoft-attention
  - pass: microsoft.attention.lower-quantised-attention
  - pass: microsoft.attention.lower-multi-head-attention
  - pass: microsoft.grouped_attention.lower-group-query-attention
  - pass: microsoft.experts.lower-mixture-of-experts
  - pass: microsoft.experts.lower-quantised-mixture-of-experts
  - pass: microsoft.recurrent.unroll-quantised-lstm
  - pass: microsoft.attention.lower-microsoft-rotary-embedding
  - pass: microsoft.blocks.lower-matmul-n-bits
  - pass: microsoft.blocks.lower-gather-block-quantised
  - pass: microsoft.qlinear.lower-matmul-to-float
  - pass: microsoft.qlinear.lower-q-gemm
  - pass: microsoft.qlinear.lower-microsoft-quantize
  - pass: microsoft.qlinear.lower-qlinear-op
  - pass: microsoft.qlinear.lower-qlinear-choice
  - pass: microsoft.qlinear.lower-qlinear-global-pool

  - name: lower-cdist
    doc: Sum the squared differences of each pair of rows.
    stage: legalise
    match: com.microsoft.CDist(a, b, metric=metric)
    when: metric in ['euclidean', 'sqeuclidean']
    replace: |
      gaps = Unsqueeze(a, [1]) - Unsqueeze(b, [0])
      squares = ReduceSum(gaps * gaps, [2], keepdims=0)
      Sqrt(squares) if metric == 'euclidean' else squares
    exactness: close
    examples:
      fires: ['(float[n,3] a, float[4,3] b) => (y) { y = com.microsoft.CDist<metric = "euclidean">(a, b) }']
