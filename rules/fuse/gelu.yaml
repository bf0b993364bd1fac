version: 1
import: ../helpers/arithmetic.yaml
patterns:
  halved(x):
    match: times(x, factor)
    when: factor == 0.5
  quadratic(x, k): times(squared(x), k) | Mul(times(x, k), x)
  cubic(x, k): times(Pow(x, 3) | Mul(squared(x), x), k) | Mul(quadratic(x, k), x) | Mul(times(x, k), squared(x))
  tanh_argument(x):
    doc: sqrt(2 / pi) * (x + 0.044715 x^3)
    match: >
      times(Add(x, cubic(x, k)), slope)
      | Mul(times(x, slope), Add(quadratic(x, k), 1))
      | Mul(x, Add(quadratic(x, product), number(slope)))
    when:
      - is_near(slope, sqrt(2 / pi), x)
      - is_near(product / slope if k is None else k, 0.044715, x)
  erf_argument(x):
    match: times(x, factor)
    when: is_near(factor, sqrt(0.5), x)
  curve(x, approximate):
    doc: From -1 to 1.
    match: Erf(erf_argument(x)) | (by_tanh := Tanh(tanh_argument(x)))
    let: approximate = 'tanh' if by_tanh else None
  gate(x, approximate):
    doc: From 0 to 2. JAX writes it as erfc(-x).
    match: Add(curve(x, approximate), 1) | Sub(1, Erf(erf_argument(Neg(x))))

rules:
  - name: fuse-gelu
    doc: x times the normal distribution function of x, by Erf or by its usual Tanh approximation, is a Gelu.
    stage: fuse
    match: >
      halved(Mul(x, gate(x, approximate)))
      | Mul(halved(x), gate(x, approximate))
      | Mul(x, halved(gate(x, approximate)) | Add(halved(curve(x, approximate)), 0.5))
    when: is_fusable(x)
    replace: Gelu(x, approximate=approximate)
    exactness: close
    examples:
      fires:
        - >
          opset 14 (float[2,5] x) => (y) <float r = {1.4142135}, float o = {1}, float h = {0.5}> {
            d = Div(x, r) e = Erf(d) g = Add(e, o) m = Mul(x, g) y = Mul(m, h) }
        - >
          target relax opset 20 (float[n,5] x) => (y)
          <float c = {3}, float k = {0.044715}, float s = {0.7978846}, float o = {1}, float h = {0.5}> {
            p = Pow(x, c) q = Mul(p, k) a = Add(x, q) b = Mul(a, s) t = Tanh(b) g = Add(t, o) m = Mul(x, h) y = Mul(m, g) }
      stays:
        - >
          opset 20 (float[2,5] x) => (y) <float r = {1.41}, float o = {1}, float h = {0.5}> {
            d = Div(x, r) e = Erf(d) g = Add(e, o) m = Mul(x, g) y = Mul(m, h) }
        - >
          target relay opset 20 (float[n,5] x) => (y) <float r = {1.4142135}, float o = {1}, float h = {0.5}> {
            d = Div(x, r) e = Erf(d) g = Add(e, o) m = Mul(x, g) y = Mul(m, h) }
