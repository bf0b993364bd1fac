version: 1
doc: Roundings that TVM has no op for, or gets wrong.
helpers:
  half_to_even(x): |
    low = Floor(x)
    rest = x - low
    Where((rest > 0.5) | (rest >= 0.5) & (low - Floor(low * 0.5) * 2 > 0), low + 1, low)
