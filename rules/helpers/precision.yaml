version: 1
doc: The dtypes that lowerings compute in. Half precision is for storage, as its sums overflow and drift.
helpers:
  real_dtype(xs): >
    'float64' if any(dtype(x) == 'float64' for x in xs if x) else 'float32'
  widened(x): cast(x, real_dtype([x]))
  # All in one dtype. One that is absent stays so.
  all_widened(xs): >
    [x and cast(x, real_dtype(xs)) for x in xs]
  is_real(x): dtype(x) in ('float16', 'float32', 'float64')
  # Of the same kind, float or integer, and taken by all of TVM's arithmetic.
  wide_dtype(x): real_dtype([x]) if is_float(x) else 'int64'
  # What the ReduceLogSumExp that makes y gives. The shift is finite, so that infinity stays itself.
  log_sum_exp(x, y): |
    peak = ReduceMax(Where(x > -largest(x), x, -largest(x)), axes=reduced(y))
    shift = Where(peak < inf, peak, 0)
    reshape(Log(ReduceSum(Exp(x - shift), axes=reduced(y))) + shift, shape(y))
