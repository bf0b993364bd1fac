version: 1
doc: A normalisation is first fused with a scale of ones, and then takes in the Mul and the Add after it.
import: ../helpers/arithmetic.yaml
helpers:
  are_last(axes, x): len(axes) >= 1 and axes == range(rank(x) - len(axes), rank(x))
  # Whether a statistic over these axes broadcasts back against x.
  is_kept(statistic, x, axes): shape(statistic) == [1 if i in axes else d for i, d in enumerate(shape(x))]
  # Whether a scale or a bias has one number for each place on the last `count` axes of x.
  spans(parameter, x, count): >
    count <= rank(parameter) <= rank(x)
    and shape(parameter) == [1] * (rank(parameter) - count) + shape(x)[-count:]
  as_parameter(given, x, count): |
    dims = shape(x)[-count:]
    assert all(is_number(d) for d in dims), 'a normalised dim is dynamic'
    reshape(given, dims) if given else constant(dims, 1, x)

patterns:
  average(x, axes):
    match: (mean := ReduceMean(x, **_)) | times(total := ReduceSum(x, **_), factor)
    let: axes = sorted(reduced(mean or total))
    when: are_last(axes, x) and (mean or is_near(factor * int(prod(shape(x)[axes[0]:])), 1, x))
  mean(x, axes):
    match: kept := reshaped(average(x, axes))
    when: is_kept(kept, x, axes)
  centred(x, axes): Sub(x, mean(x, axes))
  difference_of_squares(x, axes):
    match: Sub(first := average(squared(x), axes), second := squared(average(x, axes)))
    when: shape(first) == shape(second)
  variance(x, axes): >
    average(squared(centred(x, axes)), axes)
    | difference_of_squares(x, axes) | Max(difference_of_squares(x, axes), 0) | Relu(difference_of_squares(x, axes))
  root(statistic, epsilon): Sqrt(Add(reshaped(statistic), number(epsilon)))
  inverse_root(statistic, epsilon): >
    Reciprocal(root(statistic, epsilon)) | Div(1, root(statistic, epsilon))
    | Pow(Add(reshaped(statistic), number(epsilon)), -0.5)
  over_root(x, statistic, epsilon, divisor, scale):
    doc: x / sqrt(statistic + epsilon). Flax and Keras multiply the scale into the inverse first.
    match: >
      Div(x, divisor := root(statistic, epsilon))
      | Mul(x, divisor := inverse_root(statistic, epsilon))
      | Mul(x, Mul(divisor := inverse_root(statistic, epsilon), scale))

rules:
  - name: fuse-layer-norm
    doc: The distance from the mean over the last axes, divided by the deviation, is a LayerNormalization.
    stage: fuse
    match: over_root(centred(x, axes), variance(x, axes), epsilon, divisor, scale)
    when: is_fusable(x) and is_kept(divisor, x, axes) and (scale is None or spans(scale, x, len(axes)))
    replace: LayerNormalization(x, as_parameter(scale, x, len(axes)), axis=-len(axes), epsilon=epsilon)
    exactness: close
    examples:
      fires:
        - >
          opset 11 (float[n,3,4] x) => (y) <float two = {2}, float e = {1e-5}> {
            m = ReduceMean<axes = [-1]>(x) c = Sub(x, m) p = Pow(c, two) v = ReduceMean<axes = [-1]>(p)
            a = Add(v, e) d = Sqrt(a) y = Div(c, d) }
      stays:
        - >
          opset 17 (float[2,3,4] x) => (y) <float two = {2}, float e = {1e-5}> {
            m = ReduceMean<axes = [1]>(x) c = Sub(x, m) p = Pow(c, two) v = ReduceMean<axes = [1]>(p)
            a = Add(v, e) d = Sqrt(a) y = Div(c, d) }

  - name: fuse-layer-norm-as-factor-and-offset
    doc: The same as Keras writes it, x * factor + (bias - mean * factor).
    stage: fuse
    match: >
      Add(Mul(x, factor := Mul(divisor := inverse_root(variance(x, axes), epsilon), scale)),
          Sub(bias, Mul(mean(x, axes), factor)))
    when: is_fusable(x) and is_kept(divisor, x, axes) and spans(scale, x, len(axes)) and spans(bias, x, len(axes))
    replace: |
      parameters = [as_parameter(each, x, len(axes)) for each in (scale, bias)]
      LayerNormalization(x, *parameters, axis=-len(axes), epsilon=epsilon)
    exactness: close
    examples:
      fires:
        - >
          opset 13 (float[2,3] x) => (y) <float e = {0.001}, float[3] g = {1, 2, 3}, float[3] b = {4, 5, 6}> {
            m = ReduceMean<axes = [1]>(x) c = Sub(x, m) p = Mul(c, c) v = ReduceMean<axes = [1]>(p)
            a = Add(v, e) d = Sqrt(a) i = Reciprocal(d) f = Mul(i, g) s = Mul(x, f) t = Mul(m, f) o = Sub(b, t) y = Add(s, o) }

  - name: fuse-rms-norm
    doc: x divided by its root mean square over the last axes is an RMSNormalization.
    stage: fuse
    match: over_root(x, average(squared(x), axes), epsilon, divisor, scale)
    when: is_fusable(x) and is_kept(divisor, x, axes) and (scale is None or spans(scale, x, len(axes)))
    replace: RMSNormalization(x, as_parameter(scale, x, len(axes)), axis=-len(axes), epsilon=epsilon)
    exactness: close
    examples:
      fires:
        - >
          target relax (float[n,4] x) => (y) <float two = {2}, float e = {1e-5}, int64[1] last = {-1}> {
            p = Pow(x, two) v = ReduceMean(p, last) a = Add(v, e) d = Sqrt(a) i = Reciprocal(d) y = Mul(x, i) }
      stays:
        - >
          target relay (float[2,4] x) => (y) <float two = {2}, float e = {1e-5}, int64[1] last = {-1}> {
            p = Pow(x, two) v = ReduceMean(p, last) a = Add(v, e) d = Sqrt(a) i = Reciprocal(d) y = Mul(x, i) }

  - name: fuse-scale-into-norm
    doc: A normalisation whose scale is all ones can take the factor after it as its scale.
    stage: fuse
    match: Mul(norm := LayerNormalization|RMSNormalization(x, const(ones), axis=first, **_), scale)
    let: count = rank(x) - axis(x, first)
    when: single(norm) and len(outputs(norm)) == 1 and operand(norm, 2) is None and filled(ones, 1)
      and dtype(ones) == dtype(x) and spans(scale, x, count)
    replace: remake(norm, x, as_parameter(scale, x, count))
    exactness: close
    examples:
      fires:
        - >
          (float[2,3] x) => (y) <float[3] ones = {1, 1, 1}, float[1,3] g = {1, 2, 3}> {
            n = LayerNormalization(x, ones) y = Mul(g, n) }
      stays:
        - >
          (float[2,3] x) => (y) <float[3] ones = {1, 1, 1}, float[3] g = {1, 2, 3}> {
            n = LayerNormalization(x, ones, g) y = Mul(g, n) }

  - name: fuse-bias-into-layer-norm
    doc: A LayerNormalization with no bias can take what is added after it as its bias.
    stage: fuse
    match: Add(norm := LayerNormalization(x, scale, axis=first, **_), bias)
    let: count = rank(x) - axis(x, first)
    when: single(norm) and len(outputs(norm)) == 1 and operand(norm, 2) is None and spans(bias, x, count)
    replace: remake(norm, x, scale, as_parameter(bias, x, count))
    exactness: close
    examples:
      fires: ['(float[2,3] x) => (y) <float[3] g = {1, 2, 3}> { n = LayerNormalization(x, g) y = Add(n, g) }']
      stays: ['(float[2,3] x) => (y) <float[3] g = {1, 2, 3}> { n = LayerNormalization(x, g, g) y = Add(n, g) }']

  # What is centred is a LayerNormalization, though it is also the RMSNormalization of x - mean.
  - order: fuse-hard-swish > fuse-layer-norm > fuse-rms-norm > fuse-scale-into-norm > fuse-gelu
  - order: fuse-layer-norm-as-factor-and-offset > fuse-bias-into-layer-norm
