# The model as a whole, and what hides nodes from the other rules. Each pass names its own stage.
- pass: general.inputs.freeze-weight-inputs
- pass: general.inputs.name-dims
- pass: general.inputs.densify-weights
- pass: general.cleanup.remove-dead-code
- pass: general.inlining.inline-functions
- pass: general.inlining.inline-decided-if
- pass: general.signatures.flatten-list-operands

- name: remove-idle-dropout
  doc: Outside training, or with a ratio of 0, Dropout passes its input on.
  match: y := Dropout(x, **_)
  let: ratio, training = operand(y, 1), operand(y, 2)
  when: training is None or is_false(training) or flat(ratio) == [0]
  replace: |
    mask = outputs(y)[1] if len(outputs(y)) > 1 else None
    # Before opset 12 the mask is not defined outside training, and onnxruntime clears it.
    [x, full(shape(x), version(y) >= 12, mask)] if used(mask) else x
  exactness: exact
  examples:
    fires:
      - '(float[n,3] x) => (y, mask) { y, mask = Dropout(x) }'
      - 'opset 10 (float[3] x) => (y) { y = Dropout<ratio = 0.2>(x) }'
      - '(float[3] x, bool t) => (y) <float r = {0}> { y = Dropout(x, r, t) }'
    stays: ['(float[3] x) => (y) <float r = {0.5}, bool t = {1}> { y = Dropout(x, r, t) }']

- pass: general.duplicates.merge-duplicate-weights
- pass: general.shared_dims.check-shared-dims
- pass: general.inlining.drop-unused-functions
- pass: general.cleanup.place-constants
