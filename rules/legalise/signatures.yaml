# Tried first: these keep the op, and so keep schedules and vendors' patterns matching it.
- pass: signatures.respell-constant
- pass: signatures.drop-unused-outputs
- pass: signatures.drop-default-attributes
- pass: softmax.flatten-old-softmax
