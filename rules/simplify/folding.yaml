# Normal form: nothing is computed twice, and nothing at run time that is known beforehand.
- pass: general.folding.fold-shapes
- pass: general.folding.fold-constants
- pass: general.duplicates.merge-duplicate-nodes
