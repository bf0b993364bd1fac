# Passes over the whole model, and those that bring hidden nodes into view.
- pass: inputs.freeze-weight-inputs
- pass: inputs.name-dims
- pass: inputs.densify-weights
- pass: cleanup.remove-dead-code
- pass: inlining.inline-functions
- pass: inlining.inline-decided-if
- pass: duplicates.merge-duplicate-weights
- pass: inlining.drop-unused-functions
- pass: cleanup.place-constants
