version: 1
import: ../helpers/arithmetic.yaml
patterns:
  shifted(x): Clip(Add(x, 3), min=0, max=6)
  sixth(x):
    match: times(x, factor)
    when: is_near(factor, 1 / 6, x)

rules:
  - name: fuse-hard-swish
    doc: x * Clip(x + 3, 0, 6) / 6 is a HardSwish, which needs no division.
    stage: fuse
    match: sixth(Mul(x, shifted(x))) | Mul(x, sixth(shifted(x)))
    when: is_fusable(x)
    replace: HardSwish(x)
    exactness: close
    examples:
      fires:
        - >
          target relax opset 11 (float[n,5] x) => (y) <float t = {3}, float z = {0}, float s = {6}> {
            a = Add(x, t) c = Clip(a, z, s) m = Mul(x, c) y = Div(m, s) }
      stays:
        - >
          target relax opset 14 (float[n,5] x) => (y) <float t = {3}, float z = {0}, float s = {5}> {
            a = Add(x, t) c = Clip(a, z, s) m = Mul(x, c) y = Div(m, s) }
