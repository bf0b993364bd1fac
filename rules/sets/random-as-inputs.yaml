version: 1
doc: Each random op reads a new input, which the caller fills. Add it to `default`.
rules:
  - pass: interface.randomness.read-random-from-inputs
