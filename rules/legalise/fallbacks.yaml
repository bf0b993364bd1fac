# Tried last, on a node that no rule for its op has legalised.
- pass: general.widening.compute-in-wider-dtype
- pass: general.functions.expand-function-body
- pass: general.signatures.use-later-version
