version: 1
doc: The parts that normalisations share.
helpers:
  axes_from(x, first): range(axis(x, first), rank(x))
  # The mean, the distance from it, and the variance.
  moments(x, axes): |
    assert axes, 'there is no axis to normalise'
    mean = ReduceMean(x, axes=axes)
    centred = x - mean
    [mean, centred, ReduceMean(centred * centred, axes=axes)]
  standardised(x, first, epsilon): |
    _, centred, variance = moments(x, range(first, rank(x)))
    centred / Sqrt(variance + epsilon)
  inverse_root_mean_square(x, first, epsilon): >
    Reciprocal(Sqrt(ReduceMean(x * x, axes_from(x, first), keepdims=1) + epsilon))
  # The result, the mean and the inverse of the deviation.
  layer_norm(x, scale, bias, first, epsilon): |
    mean, centred, variance = moments(x, axes_from(x, first))
    deviation = Sqrt(variance + epsilon)
    scaled = centred / deviation * scale
    [scaled + bias if bias else scaled, mean, 1 / deviation]
  # A vector that broadcasts along the channels of x.
  per_channel(vector, x): Unsqueeze(vector, range(1, rank(x) - 1)) if rank(x) > 2 else vector
