# What the simplifier of kernels gets wrong. `targets/arithmetic.py` knows where it strikes.
defects:
  tanh-near-zero:
    ops: Tanh Atanh
    reason: TVM's formula makes 0 of a tiny number, and a later op tells the two apart
    when: is_magnified(y)
    example: '(float[16] x) => (y) <float c = {1e-12}> { s = Mul(x, c) t = Tanh(s) y = Sign(t) }'
  times-zero:
    ops: Mul Div
    reason: the simplifier takes this for 0, also where the other operand makes it NaN
    unless: misused_scalar(y) != 'zero'
    example: '(float[16] x) => (y) <float c = {0}> { r = Sqrt(x) y = Mul(r, c) }'
  cancelled:
    ops: Sub Equal
    reason: the simplifier cancels equal terms in a fused kernel, also where they round or are NaN
    when: cancels(y)
    example: '(float[16] x) => (y) { r = Sqrt(x) y = Equal(r, r) }'
