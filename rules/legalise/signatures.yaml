# Tried first: these keep the op, and so keep schedules and vendors' patterns matching it.
- pass: general.signatures.respell-constant
- pass: general.signatures.drop-unused-outputs
- pass: general.signatures.drop-default-attributes
- pass: nn.softmax.flatten-old-softmax
