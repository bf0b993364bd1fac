version: 1
doc: Normalisations as reductions and arithmetic, computed in float32 at least.
import: [../helpers/precision.yaml, ../helpers/statistics.yaml]
helpers:
  by_channel(x, scale, bias): x * per_channel(scale, x) + per_channel(bias, x)

rules:
  - name: expand-batch-norm
    doc: For training mode, mixed dtypes, and statistics that are not constant.
    stage: legalise
    match: >
      y := BatchNormalization(given, g, c, m, v, epsilon=epsilon, momentum=kept, spatial=optional(spatial, 1),
                              training_mode=optional(training), is_test=optional(is_test, 1), **_)
    # ONNX does not say what the older versions compute in training.
    when: version(y) >= 14 or len(outputs(y)) == 1 and is_test
    replace: |
      x, gain, offset, old_mean, old_variance = all_widened([given, g, c, m, v])
      parameters = [gain, offset, old_mean, old_variance]
      scale, bias, mean, variance = [per_channel(p, x) if spatial else reshape(p, shape(x)[1:]) for p in parameters]
      mean, centred, variance = moments(x, [0, *range(2, rank(x))]) if training else [mean, x - mean, variance]
      running = [cast(old * kept + reshape(new, shape(old)) * (1 - kept), m)
                 for old, new in [[old_mean, mean], [old_variance, variance]] if training]
      [cast(centred * (scale / Sqrt(variance + epsilon)) + bias, given), *running]
    exactness: close
    examples:
      fires:
        - '(float[2,3,2] x, float[3] s, float[3] m) => (y) { v = Abs(m) y = BatchNormalization(x, s, s, m, v) }'
        - >
          (float[2,3,2] x, float[3] s, float[3] m) => (y, mean, var) {
            y, mean, var = BatchNormalization<training_mode = 1>(x, s, s, m, m) }

  - name: expand-instance-norm
    doc: TVM overflows in the variance of float16, and Relay takes no dynamic spatial dims.
    stage: legalise
    match: InstanceNormalization(given, g, c, epsilon=epsilon, **_)
    replace: |
      x, scale, bias = all_widened([given, g, c])
      cast(by_channel(standardised(x, 2, epsilon), scale, bias), given)
    exactness: close
    examples:
      fires: ['(float16[1,2,4] x, float16[2] s) => (y) { y = InstanceNormalization(x, s, s) }']

  - name: expand-group-norm
    doc: Relay has no GroupNormalization. Before opset 21 it has a scale for each group, and not for each channel.
    stage: legalise
    match: y := GroupNormalization(given, g, c, num_groups=groups, epsilon=epsilon, **_)
    replace: |
      x, scale, bias = all_widened([given, g, c])
      grouped = standardised(reshape(x, [dim(x, 0), groups, dim(x, 1) // groups, *shape(x)[2:]]), 2, epsilon)
      cast(reshape(by_channel(grouped, scale, bias), shape(x)) if version(y) < 21
           else by_channel(reshape(grouped, shape(x)), scale, bias), given)
    exactness: close
    examples:
      fires: ['opset 21 (float[1,4,3] x, float[4] s) => (y) { y = GroupNormalization<num_groups = 2>(x, s, s) }']

  - name: expand-layer-norm
    doc: Relax gives zeros for the statistics and takes the axes from the rank of the scale; Relay overflows in float16.
    stage: legalise
    match: LayerNormalization(x, scale, optional(bias), axis=first, epsilon=epsilon, stash_type=stash)
    replace: |
      y, mean, inverse = layer_norm(*all_widened([x, scale, bias]), first, epsilon)
      [cast(y, x), cast(mean, stash), cast(inverse, stash)]
    exactness: close
    examples:
      fires:
        - '(float[2,3,4] x, float[4] s) => (y) { y = LayerNormalization<axis = 1>(x, s) }'
        - '(float[2,4] x, float[4] s) => (y, m, i) { y, m, i = LayerNormalization(x, s, s) }'

  - name: expand-rms-norm
    doc: Relay has no RMSNormalization, and Relax does not broadcast its scale.
    stage: legalise
    match: RMSNormalization(given, g, axis=first, epsilon=epsilon, **_)
    replace: |
      x, scale = all_widened([given, g])
      cast(x / Sqrt(ReduceMean(x * x, axes=axes_from(x, first)) + epsilon) * scale, g)
    exactness: close
    examples:
      fires: ['opset 23 (float[2,4] x, float[4] s) => (y) { y = RMSNormalization(x, s) }']

  - name: expand-mean-variance-norm
    doc: The importers leave out the epsilon, and give NaN where the variance is zero.
    stage: legalise
    match: MeanVarianceNormalization(x, axes=axes, epsilon=optional(epsilon, 1e-9))
    replace: |
      _, centred, variance = moments(widened(x), axes or range(rank(x)))
      cast(centred / (Sqrt(variance) + epsilon), x)
    exactness: close
    examples:
      fires: ['(float[2,2,2,2] x) => (y) { y = MeanVarianceNormalization(x) }']

  - name: expand-lp-norm
    doc: Neither importer has LpNormalization. Where the norm is zero, so is the result.
    stage: legalise
    match: LpNormalization(given, p=p, axis=along)
    when: p in (1, 2)
    replace: |
      x, axes = widened(given), [axis(given, along)]
      norm = ReduceSum(Abs(x), axes=axes) if p == 1 else Sqrt(ReduceSum(x * x, axes=axes))
      cast(x / Where(Equal(norm, 0), inf, norm), given)
    exactness: close
    examples:
      fires: ['(float[2,3] x) => (y) { y = LpNormalization<p = 1, axis = 0>(x) }']

  - name: expand-lrn
    doc: For the ranks, sizes and dtypes that TVM lacks, add up the squares of nearby channels.
    stage: legalise
    match: LRN(given, size=count, alpha=alpha, beta=beta, bias=bias)
    replace: |
      x, others = widened(given), [0] * (rank(given) - 2)
      squares = Pad(x * x, pads=[0, (count - 1) // 2, *others, 0, count // 2, *others]) if count > 1 else x * x
      nearby = Gather(squares, Unsqueeze(ramp(dim(x, 1)), [1]) + range(count), axis=1)
      cast(x / Pow(ReduceSum(nearby, axes=[2], keepdims=0) * (alpha / count) + bias, beta), given)
    exactness: close
    examples:
      fires: ['(float[n,4,2,1] x) => (y) { y = LRN<size = 3, alpha = 0.5>(x) }']
