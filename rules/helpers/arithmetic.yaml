version: 1
doc: The ways in which exporters write one piece of arithmetic.
helpers:
  # As a constant is after rounding to the dtype of `like`, or when written with seven digits.
  is_near(number, wanted, like): abs(number - wanted) <= abs(wanted) * (1e-3 if bits(like) == 16 else 1e-6)
  is_fusable(x): dtype(x) in ('float16', 'float32')

patterns:
  number(n):
    match: const(c)
    let: n = scalar(c)
  times(x, factor):
    match: Mul(x, number(by)) | Div(x, number(over))
    let: factor = 1 / over if by is None else by
  scaled(x, factor):
    match: times(x, by) | x
    let: factor = 1 if by is None else by
  squared(x): Pow(x, 2) | Mul(x, x)
  reshaped(x): Reshape|Unsqueeze(x, **_) | x
