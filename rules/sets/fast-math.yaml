version: 1
doc: >
  Opt in with `--rules default,fast-math`, where a vendor's patterns need the native ops. It gives up
  NaN, infinity, float32 sums of float16, and the rounding of exact ties.
rules:
  - pass: strict.fast_math.allow-fast-math
