# Dynamic dims, said in the ways that the importers can follow.
- pass: general.empties.replace-empty-result
- pass: general.simplifier_barriers.separate-by-identity
- pass: general.simplifier_barriers.hide-scalar
- pass: dynamic.shapes.restate-dims
- pass: dynamic.shapes.make-tensor-of-shape
- pass: dynamic.shapes.spell-out-reshape
- pass: dynamic.broadcasting.expand-to-full-shape
- pass: dynamic.shapes.read-shape-from-data
- pass: dynamic.broadcasting.align-broadcast
- pass: dynamic.fusion_barriers.end-fused-group
- pass: dynamic.broadcasting.align-concat
- pass: dynamic.broadcasting.align-spellings
- pass: dynamic.broadcasting.repeat-by-joining
- pass: dynamic.made_up_dims.size-range-by-inputs
- pass: dynamic.made_up_dims.bind-dims-first
- pass: general.simplifier_barriers.avoid-cancelling

- name: shrink-by-where
  doc: The importers add up both sides of a Shrink, which overlap where the threshold is negative.
  match: y := Shrink(x, lambd=threshold, bias=bias)
  when: is_float(x) and threshold < 0
  replace: Where(x < -threshold, x + bias, x - bias)
  exactness: exact
  stage: legalise
  examples:
    fires: ['(float[9] x) => (y) { y = Shrink<lambd = -1.0, bias = 0.5>(x) }']
    stays: ['(float[9] x) => (y) { y = Shrink<lambd = 1.0, bias = 0.5>(x) }']
