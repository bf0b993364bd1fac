# Passes over the whole model, and those that bring hidden nodes into view.
- pass: general.inputs.freeze-weight-inputs
- pass: general.inputs.name-dims
- pass: general.inputs.densify-weights
- pass: general.cleanup.remove-dead-code
- pass: general.inlining.inline-functions
- pass: general.inlining.inline-decided-if
- pass: general.duplicates.merge-duplicate-weights
- pass: general.inlining.drop-unused-functions
- pass: general.cleanup.place-constants
