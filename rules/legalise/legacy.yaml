version: 1
doc: >
  Ops that onnxruntime has in the standard domain, and ONNX has not at the model's opset: the
  experimental ones of before opset 10, and the normalisations that onnxruntime's optimiser writes.
  They mean what its kernels compute, even where a later opset has an op of the same name.
import: [../helpers/precision.yaml, ../helpers/statistics.yaml]
rules:
  - name: lower-early-layer-norm
    doc: ONNX has LayerNormalization from opset 17 on, and onnxruntime in every opset.
    stage: legalise
    legacy: true
    match: >
      LayerNormalization(x, scale, optional(bias), axis=optional(first, -1), epsilon=optional(epsilon, 1e-5),
                         stash_type=optional(stash, 1))
    replace: |
      y, mean, inverse = layer_norm(*all_widened([x, scale, bias]), first, epsilon)
      [cast(y, scale), cast(mean, stash), cast(inverse, stash)]
    exactness: close
    examples:
      fires: ['opset 14 (float[n,4] x, float[4] g) => (y) { y = LayerNormalization<epsilon = 1e-12>(x, g, g) }']
      stays: ['opset 17 (float[n,4] x, float[4] g) => (y) { y = LayerNormalization<axis = 0>(x, g) }']

  - name: lower-simplified-layer-norm
    doc: This is onnxruntime's RMS normalisation.
    stage: legalise
    legacy: true
    match: >
      SimplifiedLayerNormalization(given, scale, axis=optional(first, -1), epsilon=optional(epsilon, 1e-5),
                                   stash_type=optional(stash, 1))
    replace: |
      x = widened(given)
      inverse = inverse_root_mean_square(x, first, epsilon)
      [cast(x * inverse * cast(scale, x), scale), cast(inverse, stash)]
    exactness: close
    examples:
      fires: ['(float[n,4] x, float[4] g) => (y) { y = SimplifiedLayerNormalization(x, g) }']

  - name: lower-early-mean-variance-norm
    doc: Before opset 9 this op has two switches in the place of its axes, and no epsilon.
    stage: legalise
    legacy: true
    match: >
      MeanVarianceNormalization(x, across_channels=optional(across, 0), normalize_variance=optional(divides, 1))
    when: rank(x) == 4
    replace: |
      _, centred, variance = moments(widened(x), [0, 1, 2, 3] if across == 1 else [0, 2, 3])
      cast(centred / Sqrt(variance) if divides == 1 else centred, x)
    exactness: close
    examples:
      fires:
        - >
          opset 7 (float[2,3,2,2] x) => (y) {
            y = MeanVarianceNormalization<across_channels = 1, normalize_variance = 0>(x) }

  - name: lower-image-scaler
    doc: One scale for the image, and a bias for each channel.
    stage: legalise
    legacy: true
    match: ImageScaler(x, scale=optional(scale, 1.0), bias=optional(bias))
    when: is_real(x) and rank(x) == 4
    replace: x * scale + reshape(tensor(bias, x), [len(bias), 1, 1]) if bias else x * scale
    exactness: close
    examples:
      fires: ['opset 8 (float[n,3,2,2] x) => (y) { y = ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>(x) }']

  - name: lower-affine
    doc: alpha * x + beta.
    stage: legalise
    legacy: true
    match: Affine(x, alpha=optional(alpha, 1.0), beta=optional(beta, 0.0))
    when: is_real(x)
    replace: x * alpha + beta
    exactness: close
    examples:
      fires: ['opset 8 (float[n,3] x) => (y) { y = Affine<alpha = 0.5, beta = 2.0>(x) }']

  - name: lower-scale
    doc: scale * x.
    stage: legalise
    legacy: true
    match: Scale(x, scale=optional(scale, 1.0))
    when: is_real(x)
    replace: x * scale
    exactness: close
    examples:
      fires: ['opset 8 (float[n,3] x) => (y) { y = Scale<scale = 0.3>(x) }']

  - name: lower-scaled-tanh
    doc: alpha * tanh(beta * x).
    stage: legalise
    legacy: true
    match: ScaledTanh(x, alpha=alpha, beta=beta)
    when: is_real(x)
    replace: Tanh(x * beta) * alpha
    exactness: close
    examples:
      fires: ['opset 8 (float[n,3] x) => (y) { y = ScaledTanh<alpha = 1.7, beta = 0.6>(x) }']

  - name: lower-parametric-softplus
    doc: alpha * softplus(beta * x).
    stage: legalise
    legacy: true
    match: ParametricSoftplus(x, alpha=alpha, beta=beta)
    when: is_real(x)
    replace: cast(Softplus(widened(x) * beta) * alpha, x)
    exactness: close
    examples:
      fires: ['opset 8 (float[n,3] x) => (y) { y = ParametricSoftplus<alpha = 0.2, beta = 5.0>(x) }']

  - name: lower-early-thresholded-relu
    doc: ONNX has ThresholdedRelu from opset 10 on, and onnxruntime in every opset.
    stage: legalise
    legacy: true
    match: ThresholdedRelu(x, alpha=optional(alpha, 1.0))
    when: is_real(x)
    replace: Where(x > alpha, x, 0)
    exactness: exact
    examples:
      fires: ['opset 7 (float[n,3] x) => (y) { y = ThresholdedRelu<alpha = 0.2>(x) }']

  - name: lower-crop
    doc: The border is left, top, right and bottom. A scale is the height and the width to keep.
    stage: legalise
    legacy: true
    match: Crop(x, border=[left, top, right, bottom], scale=optional(kept))
    when: rank(x) == 4 and min(left, top, right, bottom) >= 0 and (kept is None or len(kept) == 2)
    replace: |
      ends = [top + kept[0], left + kept[1]] if kept else [-cut or highest('int64') for cut in (bottom, right)]
      Slice(x, [top, left], ends, [2, 3])
    exactness: exact
    examples:
      fires:
        - 'opset 8 (float[n,2,4,5] x) => (y) { y = Crop<border = [1, 0, 2, 0]>(x) }'
        - 'opset 8 (float[1,2,4,5] x) => (y) { y = Crop<border = [1, 2, 0, 0], scale = [2, 3]>(x) }'

  - name: lower-dynamic-slice
    doc: Slice took these operands over in opset 10.
    stage: legalise
    legacy: true
    match: DynamicSlice(x, starts, ends, optional(axes))
    when: is_int(starts) and is_int(ends) and rank(starts) == rank(ends) == 1 and rank(x) >= 1
    replace: Slice(x, starts, ends, axes)
    exactness: exact
    examples:
      fires: ['opset 9 (float[4,3] x, int64[1] a) => (y) <int64[1] b = {4}> { y = DynamicSlice(x, a, b) }']
