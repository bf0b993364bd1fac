# The last lowering to be tried: an op's own rules know better than its definition does.
- pass: general.functions.expand-function-body
